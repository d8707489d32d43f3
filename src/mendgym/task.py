"""A repair task: what is wrong, the files, and the patch that really fixed it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mendgym.trees.commit import CommitTree

# Each runner, with the folder under toolchains/ that knows how to start it.
RUNNERS = {"pytest": "python", "unittest": "python", "junit": "junit", "training": "python"}


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """How a task's tests are run. Whatever is left empty is worked out from the test ids and the tree."""

    runner: str = ""
    command: tuple[str, ...] = ()
    """pytest: further options. unittest: a runner script and its options. junit: the whole command."""
    targets: tuple[str, ...] = ()
    """What to run, in the runner's own terms. It is appended to the command."""
    report: str = ""
    """junit: a glob for the XML files, unless the command takes their path as `{report}`."""
    protected: tuple[str, ...] = ()
    """Globs for further files that a patch may not change."""
    references: tuple[str, ...] = ()
    """training: other repaired scripts that are as right as the gold's, though they train differently."""
    python: str = ""
    build: bool = False
    """Build an environment with uv wherever `python` does not exist."""
    image: str = ""
    workdir: str = ""
    """Where the image holds the repository at its base commit, if it does."""

    def __post_init__(self) -> None:
        if self.runner not in ("", *RUNNERS):
            raise ValueError(f"unknown runner {self.runner!r}; choose from {', '.join(RUNNERS)}")
        if self.runner == "junit" and not (self.report or any("{report}" in part for part in self.command)):
            raise ValueError("a JUnit command needs {report} where its XML file's path goes, or a report glob")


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
    test_patch: str = field(default="", repr=False)
    fail_to_pass: tuple[str, ...] = field(default=(), repr=False)
    pass_to_pass: tuple[str, ...] = field(default=(), repr=False)
    runtime: Runtime = field(default=Runtime(), repr=False)
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The row's other columns, kept as they were."""

    def __hash__(self) -> int:
        return hash((self.id, self.gold))

    @property
    def tree(self) -> Mapping[str, str]:
        """Every base file that is known."""
        return CommitTree(self.clone, self.base_commit, self.files) if self.clone else self.files
