"""What a model may see. A `Problem` has no field for a gold patch or hidden tests, so neither can leak."""

import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from mendgym.errors import DataError
from mendgym.formats.digests import problem_digest
from mendgym.patch.change import FileChange
from mendgym.policy.model import Message
from mendgym.prompts.attempts import Attempt
from mendgym.prompts.memory import shown_message
from mendgym.sandbox.executor import JobRunner
from mendgym.task import Runtime
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.evidence import Evidence
from mendgym.toolchains.model import Project, Purpose, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.verdict import Result

_FAILURES_SHOWN = 2


class Screened(NamedTuple):
    kept: list[FileChange]
    """The changes that are to be run."""
    violations: list[str]
    """Why they may not be."""
    litter: set[str]
    """Paths that no run can load, and whose syntax does not matter."""


@dataclass(frozen=True, kw_only=True)
class Problem(ABC):
    """It comes from a task, or from a user's own checkout or script. Each kind of task has a subclass."""

    id: str
    statement: str
    project: Project
    pinned: tuple[str, ...] = ()
    """Files that are always shown."""
    own_tests: Runtime | None = None
    """The user's test command, if its runner reports each test."""
    command: tuple[str, ...] = ()
    """Otherwise a command that must come to exit with 0."""
    evidence: Evidence | None = None
    needs_several_turns: bool = False
    """Whether the statement shows only the first of several faults."""

    needs_locating: ClassVar[bool] = True
    """Whether the fault must be searched for. If so, the model is told where to start, and may ask to see more."""
    uses_related_tests: ClassVar[bool] = True
    """Whether tests near the fault help to judge a patch: those of the project, and those that a model writes."""

    @property
    def digest(self) -> str:
        """Run logs hold it, so that a resumed run notices a changed problem."""
        files = ((file.path, file.text, file.executable) for file in self.project.files)
        return problem_digest(self.statement, self.project.commit, files)

    @cached_property
    def tree(self) -> Mapping[str, str]:
        return self.project.tree

    @property
    def instruction(self) -> str:
        """The first sentences of an agent's prompt."""
        return "Fix this issue."

    @property
    def notes(self) -> list[str]:
        """What a prompt adds to the statement."""
        return [self.evidence.text] if self.evidence and self.evidence.text else []

    @property
    def may_give_up(self) -> bool:
        """Whether changing nothing may be the right answer."""
        return False

    @abstractmethod
    def screen(self, changes: Sequence[FileChange], test_paths: frozenset[str]) -> Screened:
        """Find cheating without knowing the gold patch. `test_paths` are the files of the visible tests."""

    @abstractmethod
    def without_scratch(self, changes: Sequence[FileChange]) -> list[FileChange]:
        """An agent's changes, less the files that it made only for its own use."""

    def own_suite(self) -> Suite | None:
        """What shows the fault as the tree stands, if anything is known to. It is run with `command`."""
        return self._suite_of_own_tests() if self.own_tests or self.command else None

    def installed(self, runner: JobRunner) -> str:
        """A sentence that names the libraries' versions, if they bear on the repair."""
        return ""

    def with_failures(self, failing: Sequence[Result], run: SuiteRun, installed: str = "") -> Self:
        """Add what the own suite showed on the unpatched tree. Raises `DataError` if nothing is known to be wrong."""
        if not (failing or self.statement):
            raise DataError(f"{self._checked_by} does not fail here, so there is nothing to repair.")
        told = [f"{result.id} fails today:\n{shown_message(result.message)}" for result in failing[:_FAILURES_SHOWN]]
        statement = "\n\n".join([self.statement, *told, installed])
        return replace(self, statement=statement.strip(), evidence=run.evidence)

    def compact_prompt(self, attempts: Sequence[Attempt], memory: str, budget: int) -> list[Message] | None:
        """The next attempt's prompt for a small model, or None if the kind has no shorter prompt than the usual."""
        return None

    def what_was_checked(self, solved: Attempt) -> str | None:
        """What the user should know of the check that the attempt passed, if they did not write that check."""
        return None

    def with_files(self, paths: Sequence[str]) -> Self:
        """Always show these files. Raises `DataError` at one that is not there."""
        paths = [os.path.normpath(path) for path in paths]
        if absent := [path for path in paths if path not in self.tree]:
            raise DataError(f"{absent[0]} is not a file of {self.id}. Give it relative to the repository's root.")
        return replace(self, pinned=tuple(dict.fromkeys([*paths, *self.pinned])))

    def with_test_command(self, command: str, folder: Path) -> Self:
        """Let a user's command, as they would run it in `folder`, say whether a patch works."""
        toolchain, runtime = toolchain_for(self.project.runtime), self._runtime_for_a_command()
        try:
            named = [path for path in map(os.path.normpath, shlex.split(command)) if path in self.tree]
        except ValueError as error:
            raise DataError(f"--test-command: {error}.") from error
        # A checking script is no place for the fix, unless the user has named it as the one to repair.
        checking = (p for p in named if p not in self.pinned and Purpose.RUNNABLE not in toolchain.purposes(p))
        runtime = replace(runtime, protected=(*runtime.protected, *checking))
        read = toolchain.read_command(replace(self.project, runtime=runtime), command, folder)
        project = replace(self.project, runtime=read.runtime)
        return replace(self, project=project, own_tests=read.reported, command=read.argv or self.command)

    @property
    def _checked_by(self) -> str:
        return "The test command"

    def _runtime_for_a_command(self) -> Runtime:
        return self.project.runtime

    def _suite_of_own_tests(self) -> Suite:
        runtime = self.own_tests or self.project.runtime
        return Suite(replace(self.project, runtime=runtime), runtime.targets)
