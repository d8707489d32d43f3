"""What a toolchain is asked, and what it is asked about."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, Protocol

from mendgym.patch.change import FileChange
from mendgym.patch.paths import FileTree
from mendgym.patch.text import Text
from mendgym.sandbox.executor import SandboxSettings
from mendgym.sandbox.model import Environment, File, SandboxError
from mendgym.task import Runtime, Task
from mendgym.trees.commit import CommitTree
from mendgym.verdict import Result


class BuildError(SandboxError):
    """The project's dependencies cannot be installed."""


@dataclass(frozen=True)
class Project:
    """A base tree, and how to run code in it. It cannot hold anything that tells of a fix or its tests."""

    runtime: Runtime
    files: tuple[File, ...] = ()
    clone: str = ""
    commit: str = ""
    repo: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "runtime", replace(self.runtime, targets=(), references=()))

    @classmethod
    def of(cls, task: Task) -> "Project":
        tree = task.tree
        files = (File(p, text, isinstance(tree, FileTree) and tree.is_executable(p)) for p, text in task.files.items())
        return cls(task.runtime, tuple(files), task.clone, task.base_commit, task.repo)

    @property
    def tree(self) -> Mapping[str, str]:
        files = {file.path: file.text or "" for file in self.files}
        return CommitTree(self.clone, self.commit, files) if self.clone else files


@dataclass(frozen=True)
class Suite:
    """Tests to run on a project."""

    project: Project
    targets: tuple[str, ...] = ()
    tests: tuple[File, ...] = ()
    """Written last, over whatever a patch wrote."""
    trusted: tuple[str, ...] = ()
    """The paths that the real fix changes."""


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


class Toolchain(Protocol):
    picks_tests: bool
    """Whether it can run chosen test files, and must be told which."""

    def complete(self, project: Project, expected: Sequence[str] = ()) -> Project:
        """With the runner and its command filled in, from the tree and the ids of the expected tests."""

    def in_checkout(self, project: Project, folder: Path) -> Project:
        """With the environment that the user keeps in their own checkout, if any."""

    def read_command(self, runtime: Runtime, command: str, folder: Path) -> Command: ...

    def targets(self, runtime: Runtime, paths: Sequence[str], expected: Sequence[str] = ()) -> tuple[str, ...]:
        """What the runner must be given to run these files and tests."""

    def environment(self, suite: Suite, settings: SandboxSettings) -> Environment:
        """Builds it if need be. Its files are those that a build wrote."""

    def purposes(self, path: str) -> set[Purpose]: ...

    def runner_edits(self, change: FileChange, gold: Mapping[str, Text]) -> Iterator[str]:
        """How a change alters the way tests are run, beyond what the real fix does to that file."""

    def tricks(self, change: FileChange, gold: Mapping[str, Text]) -> Iterator[str]:
        """What a change to source code does to fool the tests, beyond what the real fix does."""

    def never_ran(self, runtime: Runtime, result: Result, path: str, *, is_test: bool) -> bool:
        """Whether a test in the file `path` failed before it reached the project's code."""
