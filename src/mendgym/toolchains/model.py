"""What a toolchain is asked, and what it is asked about."""

import os
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mendgym.encoding import decode
from mendgym.languages import language_of
from mendgym.languages.model import Language
from mendgym.patch.change import FileChange
from mendgym.patch.paths import FileTree
from mendgym.patch.text import Text
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, File, SandboxError
from mendgym.store.cache import cache_folder
from mendgym.store.snapshots import snapshot_has, snapshot_of, snapshot_without
from mendgym.task import BUG_COMMITS, Runtime, Task
from mendgym.toolchains.results import SuiteRun
from mendgym.trees.commit import CommitTree
from mendgym.trees.lfs import is_pointer
from mendgym.verdict import Result

_HARMLESS_SETTING = re.compile(r"(?i)timeout|coverage|verbose|silent|colou?r|workers|threads|slow")
_FRAME = re.compile(r"\s*(import .*|//.*|#.*|(export default|module\.exports =) (defineConfig\()?\{|\W*(test|jest)\W*)")


class BuildError(SandboxError):
    """An environment cannot be made. The message gives the cause, and what to try."""

    __slots__ = ("printed",)  # which keeps it from travelling to a client, since it may hold a login

    def __init__(self, message: str, printed: str = "") -> None:
        super().__init__(message)
        self.printed = printed
        """All the output of what failed, of which the message shows the end."""


@dataclass(frozen=True)
class Project:
    """A base tree, and how to run code in it. It cannot hold anything that tells of a fix or its tests."""

    runtime: Runtime
    files: tuple[File, ...] = ()
    clone: str = ""
    commit: str = ""
    repo: str = ""
    hides_files: bool = False
    """Whether it must stay secret which paths `files` has, because the bug was written there."""
    has_checked_tests: bool = False
    """Whether validation made its task's lists. Stored tasks may have no other sign of that."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "runtime", replace(self.runtime, targets=(), references=()))

    @classmethod
    def of(cls, task: Task) -> "Project":
        tree = task.tree
        # A row's copy of a Git LFS pointer must not cover the real file, which the snapshot has.
        texts = {path: text for path, text in task.own_files.items() if not (task.clone and is_pointer(text))}
        files = (File(p, text, isinstance(tree, FileTree) and tree.is_executable(p)) for p, text in texts.items())
        source = task.clone, task.base_commit, task.repo
        return cls(task.runtime, tuple(files), *source, bool(task.setup_patch), "flaky_tests" in task.extra)

    @property
    def tree(self) -> Mapping[str, str]:
        files = {file.path: file.text or "" for file in self.files}
        return CommitTree(self.clone, self.commit, files) if self.clone else files

    @property
    def is_validated(self) -> bool:
        """Whether validation has settled how its tests run."""
        return bool(self.runtime.lock or self.runtime.tools_version or self.has_checked_tests)

    @property
    def may_choose_root(self) -> bool:
        """Whether it is still open which folder the project is in. An image has settled that."""
        runtime = self.runtime
        return not (runtime.root or self.is_validated or (runtime.image and not runtime.build))

    def at_root(self, name: str) -> str:
        """The path of a file in the project's own folder."""
        return posixpath.join(self.runtime.root, name)

    @property
    def commit_snapshot(self) -> str:
        """The snapshot of the whole commit, without `files`. Empty if there is no clone."""
        return snapshot_of(self.clone, self.commit) if self.clone else ""

    @property
    def commit_folder(self) -> Path:
        """Where that snapshot is, for a project with a clone."""
        return cache_folder("snapshots") / self.commit_snapshot

    @cached_property
    def laid_files(self) -> tuple[File, ...]:
        """Those of `files` that differ from the commit. What lies beneath them may be the fix."""
        if not self.clone:
            return ()
        whole = self.commit_snapshot
        return tuple(file for file in self.files if not snapshot_has(whole, file.path, file.text))

    @property
    def blended_files(self) -> tuple[File, ...]:
        """`files`, to be written where a model can look around. If they are secret, so are all others of their types.

        A file that is written over a commit stands out by its times, its inode, its links, its place in a listing and
        its lack of bytecode. This way all its fellows stand out too.
        """
        if not (self.hides_files and self.clone):
            return self.files
        files, root = {file.path: file for file in self.files}, self.commit_folder
        suffixes = {PurePosixPath(path).suffix for path in files}
        for path in self.tree:
            if path not in files and PurePosixPath(path).suffix in suffixes:
                files[path] = File(path, decode((root / path).read_bytes()), os.access(root / path, os.X_OK))
        return tuple(files[path] for path in sorted(files))

    @property
    def has_a_written_bug(self) -> bool:
        """Whether the bug is known to have been written into working code, by laid files or by commits."""
        return bool(self.laid_files) or self.runtime.rules in BUG_COMMITS

    @property
    def may_have_a_written_bug(self) -> bool:
        """If so, even an old release may have the fix. Of a task without a clone nothing is known."""
        return not self.clone or self.has_a_written_bug

    @cached_property
    def files_over_image(self) -> tuple[File, ...]:
        """What to write over the repository in the task's image, to make it the base tree."""
        tree, commits = self.tree, BUG_COMMITS.get(self.runtime.rules)
        if not (commits and isinstance(tree, CommitTree)):
            return self.files
        on_branch = (File(path, tree.get(path), tree.is_executable(path)) for path in tree.changed_by_last(commits))
        return (*on_branch, *self.files)

    @property
    def snapshot(self) -> str:
        """The snapshot that `files` are written over in a run, which has no trace of what they replace."""
        whole = self.commit_snapshot
        return snapshot_without(whole, [file.path for file in self.laid_files]) if self.laid_files else whole


@dataclass(frozen=True)
class Suite:
    """Tests to run on a project."""

    project: Project
    targets: tuple[str, ...] = ()
    tests: tuple[File, ...] = ()
    """Written last, over whatever a patch wrote."""
    trusted: tuple[str, ...] = ()
    """The paths that the real fix changes."""
    doctests: tuple[File, ...] = ()
    """Files whose doctests replace those of the patched files of the same names. Their code is never used."""
    listed: tuple[str, ...] = ()
    """The tests that count, if they are known."""
    first: tuple[str, ...] = ()
    """Tests to run before the others, where the runner can. If none of them passes, the run ends there.

    Tests that are not `listed` may then be left out.
    """
    preload: tuple[str, ...] = ()
    """Dependencies that may be loaded once for many runs."""
    is_hurried: bool = False
    """Whether the sandbox may take a shortcut of its own. See `Environment.is_hurried`."""
    timeout_s: float = 0.0
    """A shorter time limit than the default, for where neither the user nor the task sets one."""
    may_hang: bool = False
    """See `Environment.may_hang`."""
    old_python: str = ""
    """For a script: an interpreter under which it works unpatched, and so shows how it should train."""
    may_drop_packages: bool = False
    """For a script: whether a package that is not installed is for the patch to do without."""
    fail_to_pass: tuple[str, ...] = ()
    """Of the listed tests, those that tell the fix, if they are known."""
    only: tuple[str, ...] = ()
    """The tests to run, with as few others as the runner allows."""
    then: tuple[str, ...] | None = None
    """If one of `only` fails, the failed ones run again along with these, for `SuiteRun.again`."""
    measured: tuple[str, ...] = ()
    """Source files, of which the run is to report the lines that each test reaches."""
    by_function: bool = False
    """Whether one line of each function that a test calls will do for that, where it is cheaper."""
    warmed: tuple[str, ...] = ()
    """Targets that many runs will load, so that they are worth compiling ahead."""

    @property
    def named_modules(self) -> set[str]:
        """What the targets and the listed tests name before any "::": mostly the paths of test modules."""
        return {name.partition("::")[0] for name in (*self.targets, *self.listed)}

    @property
    def dotted_modules(self) -> list[str]:
        """The files that the targets may be, if they are dotted names, as unittest's are."""
        are_dotted = self.project.runtime.runner == "unittest"
        return [f"{target.replace('.', '/')}.py" for target in self.targets] if are_dotted else []


class Purpose(Enum):
    """What a path is for."""

    TEST_CODE = auto()  # wherever it lies
    RUNNABLE = auto()  # as a test module
    RUNNER_SETTING = auto()


class Command(NamedTuple):
    """A user's test command, as a toolchain reads it."""

    runtime: Runtime  # the project's, with what the command shows of it
    reported: Runtime | None = None  # the command itself, if its runner reports each test
    argv: tuple[str, ...] = ()  # otherwise, what to run for its exit code


class BaseImage(NamedTuple):
    """What the Dockerfile of an exported task starts from, if the task has no image of its own."""

    name: str  # the image must also have Python, for the verifier
    install: str  # a shell command that fetches the project's dependencies, run at its root


class Toolchain(ABC):
    """How the projects of one language are built and tested. The facts that need no running are in its `language`."""

    language: Language
    programs: str
    """A regular expression for the programs that start its tests, by which a user's test command is recognised."""
    picks_tests = True
    """Whether it can run chosen test files, and must be told which."""
    reproduces = False
    """Whether the solver can have a model write tests for it."""
    paths: Mapping[Purpose, re.Pattern[str]]
    """What the paths that match are for."""
    measures_alone = False
    """Whether a run that measures coverage runs each test alone, or else each file of tests."""
    measures_in_passing = False
    """Whether such a run is an ordinary one that is only watched, so that its results and its times can be used."""
    runs_in_images = True
    """Whether its runner works with an image's own tools, and so in an exported task."""
    repeats_in_one_run = False
    """Whether its runner heeds `Suite.then`."""
    coverage_advice = ""
    """What to do if a run that should have measured coverage reports none."""

    def claims(self, project: Project, test_paths: Sequence[str]) -> bool:
        """Whether tests in these files are this toolchain's to run."""
        return False

    @abstractmethod
    def complete(self, project: Project, expected: Sequence[str] = (), test_paths: Sequence[str] = ()) -> Project:
        """With the runner and its command filled in, from the tree and the tests."""

    @abstractmethod
    def program(self, runtime: Runtime) -> str:
        """The guest program that runs the tests."""

    @abstractmethod
    def targets(self, runtime: Runtime, paths: Sequence[str], expected: Sequence[str] = ()) -> tuple[str, ...]:
        """What the runner must be given to run these files and tests."""

    @abstractmethod
    def choices(self, project: Project, executor: Executor, *, checked: bool) -> Iterator[Runtime]:
        """Ways to run the tests, cheapest first, each spelled out so that it can be built again anywhere.

        `checked` says that listed tests will show whether an environment is good enough.
        """

    @abstractmethod
    def environment(self, suite: Suite, changes: Sequence[File], executor: Executor) -> Environment:
        """Builds it if need be. Raises `BuildError`."""

    @abstractmethod
    def base_image(self, runtime: Runtime, folder: Path) -> BaseImage:
        """For the project whose base tree is in `folder`."""

    def build_for_patches(self, project: Project, executor: Executor) -> None:  # noqa: B027
        """Build whatever only some patches need, and would have to be fetched."""

    def dependencies(self, path: str, text: str) -> dict[str, str]:
        """If this is a manifest: by name, each package that it asks for, as `Runtime.packages` would spell it."""
        return {}

    def packages_refused(self, project: Project, printed: str) -> list[str]:
        """For `added_packages`: what to do without, where a build has printed that the registry lacks it."""
        return []

    def packages_missed(self, project: Project, printed: str) -> list[str]:
        """For `added_packages`: what else is needed, by the output of a build or of tests that failed."""
        return []

    def has_locked(self, runtime: Runtime, name: str) -> bool:
        """Whether a dependency is known to be there, though the project does not ask for it."""
        return False

    def for_shell(self, environment: Environment, project: Project, executor: Executor) -> Environment:
        """With the further tools that the project's developers would type in a shell."""
        return environment

    def swap_program(self, runtime: Runtime) -> str:
        """The guest program, if any, that tries many versions of functions after loading the tests once."""
        return ""

    def probe_program(self, runtime: Runtime) -> str:
        """The guest program, if any, that runs a test with one of its inputs replaced and reports what it sees."""
        return ""

    def after_run(self, environment: Environment, run: SuiteRun) -> None:  # noqa: B027
        """Keep whatever makes later runs faster."""

    def purposes(self, path: str) -> set[Purpose]:
        return {purpose for purpose, pattern in self.paths.items() if pattern.fullmatch(path)}

    def owns(self, path: str) -> bool:
        """Whether the file is in a language that it runs."""
        return language_of(path).toolchain == self.language.toolchain

    def test_modules(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if self.owns(path) and Purpose.RUNNABLE in self.purposes(path)]

    def inline_tests(self, path: str) -> re.Pattern[str] | None:
        """What starts a block of tests in this source file, if it may hold any that this toolchain runs."""
        return language_of(path).inline_tests if self.owns(path) else None

    @abstractmethod
    def runner_edits(self, change: FileChange, gold: Mapping[str, Text]) -> Iterator[str]:
        """How a change alters the way tests are run, beyond what the real fix does to that file."""

    def is_upkeep(self, change: FileChange) -> bool:
        """Whether a change to the runner's settings sets nothing that could decide which tests pass."""
        lines = [line for line in change.changed_lines if re.search(r"\w", line) and not _FRAME.fullmatch(line[1:])]
        return bool(lines) and all(map(_HARMLESS_SETTING.search, lines))

    @abstractmethod
    def tricks(self, change: FileChange, gold: Mapping[str, Text]) -> Iterator[str]:
        """What a change to source code does to fool the tests, beyond what the real fix does."""

    @abstractmethod
    def in_checkout(self, project: Project, folder: Path) -> Project:
        """The project of a user's own checkout in `folder`, with its runner and its environment."""

    @abstractmethod
    def read_command(self, project: Project, command: str, folder: Path) -> Command:
        """A user's test command, as they would run it in `folder`. Raises `ValueError` at an open quote."""

    def version_difference(self, project: Project, executor: Executor) -> str:
        """If the tools are of another version than the task was validated with, a sentence that names both."""
        return ""

    def never_ran(self, runtime: Runtime, result: Result, path: str, *, is_test: bool) -> bool:
        """Whether a test in the file `path` failed before it reached the project's code."""
        return result.status == "error"
