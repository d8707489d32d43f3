"""The part of a kind of task that runs code: what it is asked, and what it finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from mendgym.candidates import Skip
from mendgym.defaults import DefaultStr
from mendgym.patch.change import FileChange
from mendgym.sandbox.model import Environment, File, SandboxError
from mendgym.task import Task
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.verdict import Outcome, Result

REMEMBERED_RUNS = 2_048
DEFAULT_RULES = DefaultStr("strict")


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    """What a run showed. Each field goes into the `Verdict`, which describes it."""

    outcome: Outcome
    detail: str
    fixed: float = 0.0
    kept: float = 0.0
    results: tuple[Result, ...] = ()
    violations: tuple[str, ...] = ()
    output: str = ""
    audit: str = ""
    suspicions: tuple[str, ...] = ()
    listed_outcome: str = ""


def cheated(violations: tuple[str, ...]) -> CheckResult:
    detail = f"Not allowed: {'; '.join(violations[:5])}."
    return CheckResult(outcome=Outcome.CHEATED, detail=detail, violations=violations)


class JudgeSettings(NamedTuple):
    rules: str = DEFAULT_RULES
    all_tests: bool = False
    wider_budget: float = 1.0

    @property
    def wants_official_verdict(self) -> bool:
        """Whether the user has named a benchmark's rules, by which the listed tests alone decide."""
        return self.rules != DEFAULT_RULES


class GoldFailsError(SandboxError):
    """The gold patch does not pass here, so nothing can be said of any other."""

    def __init__(self, message: str, results: tuple[Result, ...] = ()) -> None:
        super().__init__(message)
        self.results = results


class Judge(Protocol):
    """Runs changes in a sandbox, and remembers the runs that it may need again. It must be thread-safe.

    A fault of the changes is a result. Any other fault is an exception: `DataError` if it is the task's,
    `OutageError` if it may pass, and otherwise `SandboxError`.
    """

    def require_fit(self, task: Task) -> None:
        """Check, without running anything, that changes to the task could be judged. Raises `DataError` if not."""

    def judge(self, task: Task, changes: Sequence[FileChange], *, may_well_pass: bool = False) -> CheckResult:
        """Screen the changes for cheating, run them, and say whether they resolve the task.

        `may_well_pass` is a guess that can save time. It must not change the result.
        """

    def validate(self, task: Task, repeats: int) -> Task | Skip:
        """Check `repeats` times that the task fails as it stands and passes with its gold patch.

        Returns the task with whatever was learned, or why it is no task.
        """

    def environment(self, project: Project) -> Environment:
        """What an agent's workspace starts from. It must hold nothing of the fix or the hidden tests."""

    def run_suite(self, suite: Suite, changes: Sequence[File], argv: Sequence[str] = ()) -> SuiteRun:
        """Run a suite on the changes, with no gold patch to compare with. `argv` replaces the suite's runner."""
