"""The checks that a patch must still pass after its listed tests: the audit, its neighbours and the wider tests."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial

from mendgym.kinds.judge import REMEMBERED_RUNS, CheckResult, JudgeSettings, cheated
from mendgym.kinds.plan import plan_for
from mendgym.kinds.repository.audit.falsified import FalsifiedTests, falsify_targets
from mendgym.kinds.repository.early import EarlyWork
from mendgym.kinds.repository.neighbours import NeighbourCheck
from mendgym.kinds.repository.runs import HiddenTestRuns, task_key
from mendgym.kinds.repository.tally import as_special_cased, with_broken
from mendgym.kinds.repository.wider.check import WiderTests
from mendgym.once import Once
from mendgym.patch.change import FileChange
from mendgym.sandbox.executor import Executor
from mendgym.store.cache import key_of
from mendgym.task import Task
from mendgym.toolchains.model import Suite
from mendgym.toolchains.running import as_files

Step = Callable[[Task, Sequence[FileChange]], object]


class Scrutiny:
    """Thread-safe. Each check remembers its runs, so one that is started early only saves waiting for it later."""

    def __init__(self, executor: Executor, settings: JudgeSettings, runs: HiddenTestRuns) -> None:
        self._executor, self._runs = executor, runs
        self._is_official = settings.wants_official_verdict
        self._wider = WiderTests(executor, 0 if self._is_official else settings.wider_budget)
        self._neighbours = NeighbourCheck(executor)
        self._falsified: Once[FalsifiedTests | None] = Once(REMEMBERED_RUNS)
        self._audits: Once[list[str] | None] = Once(REMEMBERED_RUNS)

    def early_work(self, task: Task, changes: Sequence[FileChange], litter: Container[str]) -> EarlyWork:
        """The runs that `check` will need. It takes them in the opposite order, so that the two meet in the middle."""
        steps: list[Step] = [self._first_wider_run, partial(self._special_casing, litter=litter)]
        if self._falsified.peek(task_key(task)):
            steps.insert(1, self._falsely_passed)
        return EarlyWork(self._executor, [partial(step, task, changes) for step in steps])

    def check(
        self, task: Task, changes: Sequence[FileChange], litter: Container[str], passed: CheckResult
    ) -> CheckResult:
        """What is left of the result of the listed tests, which loaded none of the `litter`."""
        special_casing = self._special_casing(task, changes, litter)
        falsely_passed = self._falsely_passed(task, changes)
        if falsely_passed:
            violations = tuple(f"{test} passes even when it expects something else" for test in falsely_passed)
            return replace(cheated(violations), audit="failed")
        passed = replace(passed, audit="impossible" if falsely_passed is None else "passed")
        if special_casing:
            return as_special_cased(passed, special_casing)
        if suite := self._wider_suite(task, changes):
            return with_broken(passed, len(suite.only), self._wider.broken_by(task, suite, changes))
        return passed

    def _special_casing(self, task: Task, changes: Sequence[FileChange], litter: Container[str]) -> str:
        if self._is_official:
            return ""
        code = [change for change in changes if change.path not in litter]
        return self._neighbours.special_casing(task, self._runs.shortcuts(task).suite, code, as_files(changes))

    def _first_wider_run(self, task: Task, changes: Sequence[FileChange]) -> None:
        if suite := self._wider_suite(task, changes):
            self._wider.first_run(task, suite, as_files(changes))

    def _wider_suite(self, task: Task, changes: Sequence[FileChange]) -> Suite | None:
        return self._wider.suite_for(task, self._runs.shortcuts(task).suite, changes)

    def _falsely_passed(self, task: Task, changes: Sequence[FileChange]) -> list[str] | None:
        """The target tests that the patch passes even when they are made false. None if none can be."""
        suite, files = self._runs.shortcuts(task).suite, as_files(changes)

        def falsify() -> FalsifiedTests | None:
            return falsify_targets(self._executor, suite, plan_for(task).gold, self._runs.failing_without_fix(task))

        def audit() -> list[str] | None:
            falsified = self._falsified.get(task_key(task), falsify)
            return falsified.passed_by(self._executor, suite, files) if falsified else None

        return self._audits.get((task_key(task), hash(suite.preload), key_of(files)), audit)
