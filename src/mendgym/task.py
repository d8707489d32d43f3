"""A repair task: what is wrong, the files, and the patch that really fixed it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from mendgym.errors import DataError
from mendgym.languages import LANGUAGES
from mendgym.patch.apply import apply_patch
from mendgym.patch.model import PatchError
from mendgym.patch.parse import parse_diff
from mendgym.trees.commit import CommitTree

# Each runner, with the folder under toolchains/ that knows how to start it. A JUnit command may test any language.
RUNNERS = {runner: language.toolchain for language in LANGUAGES for runner in language.runners} | {"junit": "junit"}
# The statuses that count for a FAIL_TO_PASS test, and for a PASS_TO_PASS test.
RULES = {
    "strict": ({"passed"}, {"passed"}),
    "swe-bench": ({"passed", "xfailed"}, {"passed", "xfailed", "skipped"}),
    "swe-smith": ({"passed", "xfailed"}, {"passed", "xfailed"}),
    "swe-bench-live": ({"passed"}, {"passed", "xfailed", "skipped", "missing"}),
}
# By a set's rules, which are all that a stored task says of its set: how many of the last commits turn working code
# into the task. SWE-smith's two write the bug and delete the target tests. Its images hold the code from before them.
BUG_COMMITS = {"swe-smith": 2}

_CONDA_SPEC = re.compile(r"[a-z\d_][\w.+-]*(=\d[\w.]*)?")


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """How a task's tests are run. Whatever is left empty is worked out from the test ids and the tree."""

    runner: str = ""
    command: tuple[str, ...] = ()
    """The runner's further options. junit: the whole command. unittest and training: a script and its options."""
    targets: tuple[str, ...] = ()
    """What to run, in the runner's own terms. It is appended to the command."""
    report: str = ""
    """junit: a glob for the XML files, unless the command takes their path as `{report}`."""
    protected: tuple[str, ...] = ()
    """Globs for further files that a patch may not change."""
    references: tuple[str, ...] = ()
    """training: other repaired scripts that are as right as the gold's, though they train differently."""
    root: str = ""
    """The project's folder, if it is not the repository's own. Paths and test ids stay relative to the repository."""
    siblings: tuple[str, ...] = ()
    """Python: the folders of the repository's other projects that this one imports."""
    python: str = ""
    """An interpreter's path or, with `build`, a version such as "3.9"."""
    build: bool = False
    """Build an environment, unless `python` is a path that exists."""
    image: str = ""
    workdir: str = ""
    """Where the image holds the repository at its base commit, if it does."""
    as_of: str = ""
    """The date, such as "2021-03-31", whose packages a build takes. Without it, today's."""
    packages: tuple[str, ...] = ()
    """Further packages for a build to install."""
    added_packages: tuple[str, ...] = ()
    """Those that the real fix adds, or that tests have missed. They are installed if they can be, for any patch."""
    tools: tuple[str, ...] = ()
    """Programs from conda-forge that builds and runs find on PATH, such as "nodejs=22"."""
    native_libraries: tuple[str, ...] = ()
    """Libraries from conda-forge that builds compile against and runs load, such as "freetype=2.6.1"."""
    setup: tuple[str, ...] = ()
    """Shell commands that a build runs in the sandbox, before the project's own build."""
    version: str = ""
    """The project's version, for builds that would ask git."""
    lock: tuple[str, ...] = ()
    """The exact packages that the tests were validated with."""
    build_lock: tuple[str, ...] = ()
    """And those that the project was built with."""
    tools_version: str = ""
    """The Node, Go, Rust or Java that the tests were validated with, such as "go1.22.3"."""
    max_examples: int = 0
    """pytest: each Hypothesis test tries no more examples than this, and always the same ones."""
    before: tuple[str, ...] = ()
    """Shell commands to run on the patched tree, before its tests."""
    env: tuple[str, ...] = ()
    """Variables, as NAME=VALUE."""
    mounts: tuple[str, ...] = ()
    timeout_s: int = 0
    """This and the next three replace the default limit. A limit that the user sets outranks them."""
    memory_mb: int = 0
    disk_mb: int = 0
    processes: int = 0
    rules: str = ""
    """What counts as a pass in the set that the task comes from, if that differs from the default."""
    release: tuple[str, ...] = ()
    """training: how the libraries differ from those installed, each change as JSON."""
    steps: int = 0
    """training: end it after this many optimizer steps."""
    beside: tuple[str, ...] = ()
    """training: files and folders of this machine that the script finds in its own folder."""
    supplies: tuple[str, ...] = ()
    """The folders of a bundle that hold what would otherwise be fetched or built."""

    def __post_init__(self) -> None:
        if self.runner not in ("", *RUNNERS):
            raise ValueError(f"unknown runner {self.runner!r}; choose from {', '.join(RUNNERS)}")
        if self.rules not in ("", *RULES):
            raise ValueError(f"unknown rules {self.rules!r}; choose from {', '.join(RULES)}")
        if self.runner == "junit" and not (self.report or self.takes_report_path):
            raise ValueError("a JUnit command needs {report} where its XML file's path goes, or a report glob")
        if self.as_of and not re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])", self.as_of):
            raise ValueError(f"as_of must be a date such as 2021-03-31, not {self.as_of!r}")
        if unset := [entry for entry in self.env if not re.match(r"\w+=", entry)]:
            raise ValueError(f"env must hold NAME=VALUE, not {unset[0]!r}")
        if odd := [spec for spec in (*self.tools, *self.native_libraries) if not _CONDA_SPEC.fullmatch(spec)]:
            raise ValueError(f"tools and native_libraries must hold NAME or NAME=VERSION, not {odd[0]!r}")
        for folder in (*filter(None, [self.root]), *(folder for folder in self.siblings if folder != ".")):
            if {"", ".", ".."} & set(folder.split("/")):
                raise ValueError(f"root and siblings must be folders such as packages/core, not {folder!r}")
        if min(self.timeout_s, self.memory_mb, self.disk_mb, self.processes, self.steps, self.max_examples) < 0:
            raise ValueError("a limit cannot be below 0")

    @property
    def folders(self) -> dict[str, tuple[str, ...]]:
        """The fields that name files and folders of this machine for a run to read."""
        return {"mounts": self.mounts, "beside": self.beside}

    @property
    def takes_report_path(self) -> bool:
        """Whether the command has `{report}` where it is told the path for its JUnit XML."""
        return any("{report}" in word for word in self.command)


@dataclass(frozen=True, kw_only=True)
class Task:
    id: str
    statement: str = field(default="", repr=False)
    gold: str = field(repr=False)
    """The real fix, as a unified diff."""
    files: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The base files that a prompt shows, by path."""
    repo: str = ""
    base_commit: str = ""
    clone: str = ""
    """A local clone that holds `base_commit`. It supplies every file that `files` does not."""
    setup_patch: str = field(default="", repr=False)
    """A diff that turns `base_commit` into the code to repair, as an injected bug does. No model is shown its place."""
    test_patch: str = field(default="", repr=False)
    fail_to_pass: tuple[str, ...] = field(default=(), repr=False)
    pass_to_pass: tuple[str, ...] = field(default=(), repr=False)
    wider_tests: str = field(default="", repr=False)
    """Which of the project's other tests reach which code, in the compact form that validation writes."""
    runtime: Runtime = field(default=Runtime(), repr=False)
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The row's other columns, kept as they were."""
    passing_patches: tuple[str, ...] = field(default=(), repr=False)
    """Other diffs that are known to resolve it. Likeness to one of them earns half of what it would to the gold."""
    missing_clone: str = field(default="", repr=False, compare=False)
    """The clone that the task's row names, if that folder is not on this machine."""

    def __hash__(self) -> int:
        return hash((self.id, self.gold))

    @property
    def has_no_fix(self) -> bool:
        """Whether a library has dropped what the script needs, so that the right answer is the empty diff."""
        return bool(self.runtime.release) and not self.gold.strip()

    @property
    def own_files(self) -> Mapping[str, str]:
        """`files`, and those that `setup_patch` writes. Raises `DataError` if that patch does not apply."""
        if not (self.setup_patch and self.clone):
            return self.files
        return {**_set_up_files(self), **self.files}

    @property
    def tree(self) -> Mapping[str, str]:
        """Every base file that is known."""
        return CommitTree(self.clone, self.base_commit, self.own_files) if self.clone else self.files


@lru_cache(maxsize=64)
def _set_up_files(task: Task) -> dict[str, str]:
    try:
        changes, _ = apply_patch(CommitTree(task.clone, task.base_commit, {}), parse_diff(task.setup_patch))
    except PatchError as error:
        raise DataError(f"task {task.id}: its setup_patch does not apply. {error}") from error
    if gone := next((change for change in changes if change.source not in (None, change.target)), None):
        raise DataError(f"task {task.id}: its setup_patch may only change or add files, but takes away {gone.path}.")
    return {change.path: change.after.joined for change in changes}
