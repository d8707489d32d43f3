"""What a check is asked, and what it finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from mendgym.defaults import DefaultStr
from mendgym.patch.change import FileChange
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, File, SandboxError
from mendgym.task import Task
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.verdict import Outcome, Result

REMEMBERED_RUNS = 2_048
DEFAULT_RULES = DefaultStr("strict")


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    outcome: Outcome
    detail: str
    fixed: float = 0.0
    kept: float = 0.0
    results: tuple[Result, ...] = ()
    violations: tuple[str, ...] = ()
    output: str = ""
    audit: str = ""
    suspicions: tuple[str, ...] = ()


def cheated(violations: tuple[str, ...]) -> CheckResult:
    detail = f"Not allowed: {'; '.join(violations[:5])}."
    return CheckResult(outcome=Outcome.CHEATED, detail=detail, violations=violations)


class CheckSettings(NamedTuple):
    rules: str = DEFAULT_RULES
    all_tests: bool = False


class GoldFailsError(SandboxError):
    """The gold patch does not pass here, so nothing can be said of any other."""

    def __init__(self, message: str, results: tuple[Result, ...] = ()) -> None:
        super().__init__(message)
        self.results = results


class Check(Protocol):
    """Thread-safe."""

    script: str
    """The one file that may be changed, if the check is of a script."""

    def __init__(self, executor: Executor, settings: CheckSettings) -> None: ...

    def require_fit(self, task: Task) -> None:
        """Raises `DataError` if no change to the task could be judged."""

    def judge(self, task: Task, changes: Sequence[FileChange], *, may_well_pass: bool = False) -> CheckResult:
        """Raises `MendgymError` if a failure is not the changes' fault. `may_well_pass` sways only the speed."""

    def environment(self, project: Project) -> Environment:
        """Where the project's code runs, with nothing of a fix or its tests."""

    def run_visible(self, suite: Suite, changes: Sequence[File], argv: Sequence[str] = ()) -> SuiteRun:
        """What can be learned without the gold and the hidden tests. `argv` is run in place of the suite's runner."""
