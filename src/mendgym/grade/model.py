"""The one interface through which episodes, commands and adapters reach a reward or a sandbox."""

from collections.abc import Sequence
from typing import Protocol, Self

from mendgym.candidates import Skip
from mendgym.grade.settings import Settings
from mendgym.sandbox.executor import JobRunner
from mendgym.sandbox.model import File
from mendgym.task import Task
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.verdict import Verdict
from mendgym.workspace.model import Workspace
from mendgym.workspace.programs import Program


class Grading(JobRunner, Protocol):
    """Each method is a whole piece of work, so it can be done here or on another machine.

    It must be thread-safe, and a pickled copy must work in another process.
    `grade` never raises. The other methods raise `DataError` at a fault of the task, and `SandboxError` at one of the
    sandbox. Where a method takes a task, it applies `settings.prepared` itself.
    """

    @property
    def settings(self) -> Settings: ...

    @property
    def parallelism(self) -> int:
        """How many calls at a time keep it busy."""

    def grade(self, task: Task, reply: str, *, cut_off: bool = False) -> Verdict:
        """Judge a model's whole reply. If the task or the sandbox is at fault, the verdict's `reward` is None."""

    def workspace(self, task: Task, program: Program | None = None) -> Workspace:
        """Open the task's base tree for commands, with the program installed beside it. The caller closes it."""

    def ungraded_workspace(self, project: Project, program: Program | None = None) -> Workspace:
        """The same for a project that has no task to be graded by."""

    def run_suite(self, suite: Suite, changes: Sequence[File] = (), argv: Sequence[str] = ()) -> SuiteRun:
        """Run a suite on the changes, and report each test. `argv` replaces the suite's runner."""

    def validate(self, task: Task, repeats: int) -> Task | Skip:
        """Run the task before and after its gold patch. Returns it with the tests that were found, or why it is unfit.

        Of a task's faults, only a clone that is gone raises an error.
        """

    def require_sandbox(self) -> None:
        """Check that code can be run at all. The error gives the remedy. Once it has passed, it is free."""

    def require_fit(self, task: Task) -> None:
        """Check, without running anything, that the task has what running it needs."""

    def close(self) -> None:
        """Release whatever it holds. Calls that are under way fail, and a later call starts afresh."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
