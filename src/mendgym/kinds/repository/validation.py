"""Find by running them which tests a task's gold patch fixes, and which it keeps."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from mendgym.candidates import NEEDS_LFS, Skip
from mendgym.kinds.plan import lfs_advice, plan_for
from mendgym.kinds.repository.bystanders import bystanders_among
from mendgym.kinds.repository.fairness.mending import made_fair
from mendgym.kinds.repository.runs import run_hidden_tests
from mendgym.kinds.repository.tally import summary_of
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import SandboxError
from mendgym.task import Runtime, Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import BuildError, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.toolchains.running import limits_for, with_users_limits
from mendgym.verdict import Result

_MOST_UNPASSABLE = 0.05
_HANG_FACTOR = 4  # a run that is cut off at this many times the gold's time has hung, and was not merely slow
_SHOWN_FAILURES = 5
_CLOCK_TICK_S = 1.05
_NO_BUILD, _NO_RUN = "environment does not build", "tests do not run after the fix"


def find_tests(task: Task, executor: Executor, repeats: int) -> Task | Skip:
    """The task with the tests that behave the same way `repeats` times, before the gold patch and after it.

    If the task already lists tests, only those are considered. Each environment is tried until one shows the fix, or
    no other could show more. Then the task is made fair, which may add to its statement and shorten its lists.
    """
    skips: list[Skip] = []
    try:
        for trial in _trials(task, executor):
            result = trial.outcome(repeats)
            if isinstance(result, Skip) and trial.fails_with_the_fix and (advice := lfs_advice(task)):
                return Skip(NEEDS_LFS, f"{task.id}: {result.reason}. {advice}\n{result.detail}")
            if isinstance(result, Task):
                return made_fair(result, trial.results_before(result))
            if trial.clears_the_environment:
                return result
            skips.append(result)
    except BuildError as error:
        skips.append(Skip(_NO_BUILD, str(error)))
    # An environment in which nothing ran says least about the task.
    return next((skip for skip in reversed(skips) if skip.reason not in (_NO_BUILD, _NO_RUN)), skips[0])


def _trials(task: Task, executor: Executor) -> Iterator["_Trial"]:
    plan, tried = plan_for(task), set()
    project = plan.suite.project
    for runtime in toolchain_for(project.runtime).choices(project, executor, checked=bool(task.fail_to_pass)):
        if runtime not in tried:
            tried.add(runtime)
            yield _Trial(task, plan.with_runtime(runtime), executor)


@dataclass
class _Trial:
    """A task's runs in one environment."""

    task: Task
    suite: Suite
    executor: Executor
    before: list[SuiteRun] = field(default_factory=list)
    after: list[SuiteRun] = field(default_factory=list)
    _times: list[float] = field(default_factory=list)  # when each of those ended
    _known_bystanders: set[str] | None = None

    def outcome(self, repeats: int) -> Task | Skip:
        try:
            for _ in range(repeats):
                result = self._run_after() or self._run_before() or self._classify_tests()
                if isinstance(result, Skip):
                    return result
            if not self._listed and (wait_s := _CLOCK_TICK_S - (self._times[-1] - self._times[0])) > 0:
                time.sleep(wait_s)  # so that an id which holds the time shows it
                return self._run_after() or self._classify_tests()
        except BuildError as error:
            return Skip(_NO_BUILD, str(error))
        return result

    def results_before(self, task: Task) -> dict[str, Result]:
        """What the task's tests did without the fix."""
        return {test: self.before[0].result_of(test) for test in (*task.fail_to_pass, *task.pass_to_pass)}

    @property
    def clears_the_environment(self) -> bool:
        """Whether no other could show more, since all the tests that there are pass with the fix."""
        statuses = {result.status for run in self.after for result in run.results.values()}
        return statuses == {"passed"} and bool(self.before) and not self._listed

    @property
    def fails_with_the_fix(self) -> bool:
        statuses = {result.status for run in self.after for result in run.results.values()}
        return bool(statuses - {"passed"}) or any(run.fault for run in self.after)

    @property
    def _listed(self) -> list[str]:
        return [*self.task.fail_to_pass, *self.task.pass_to_pass]

    def _run_after(self) -> Skip | None:
        run = run_hidden_tests(self.executor, self.task, self.suite, plan_for(self.task).gold)
        self.after.append(run)
        self._times.append(time.time())
        if run.output.rstrip().endswith("No module named 'pytest'") and not self.suite.project.runtime.lock:
            raise SandboxError("The interpreter for the tests has no pytest. Install it there, or pass --runner.")
        if run.fault or run.tampering or not any(result.status == "passed" for result in run.results.values()):
            reason = "tests time out" if run.timed_out else _NO_RUN
            failing = described([result for result in run.results.values() if result.status in ("failed", "error")])
            return Skip(reason, " ".join([run.fault, *run.tampering, failing or run.output[-600:]]).strip())
        unpassable = self._unpassable()
        if targets := [result for result in unpassable if result.id in self.task.fail_to_pass]:
            return Skip("a target test cannot pass here", described(targets))
        if len(unpassable) > _MOST_UNPASSABLE * len(self._listed):
            detail = f"{len(unpassable)} of {len(self._listed)}. {described(unpassable)}"
            return Skip("over 5% of the tests cannot pass here", detail)
        return None

    def _run_before(self) -> Skip | None:
        self.before.append(run := run_hidden_tests(self.executor, self.task, self.suite, ()))
        limit_s = limits_for(self.executor, self.suite.project.runtime).timeout_s
        if run.timed_out and self.after[-1].wall_s * _HANG_FACTOR > limit_s:
            detail = f"They take {self.after[-1].wall_s:.0f} s after it, so they may just be slow. Raise --timeout."
            return Skip("tests time out before the fix", detail)
        return None

    def _unpassable(self) -> list[Result]:
        """An expected failure is no sign of a poor environment, unless it is a target."""
        results = ([run.result_of(test) for run in self.after] for test in self._listed)
        never = (tries[0] for tries in results if all(result.status != "passed" for result in tries))
        return [result for result in never if result.status != "xfailed" or result.id in self.task.fail_to_pass]

    def _classify_tests(self) -> Task | Skip:
        fixed: list[str] = []
        kept: list[str] = []
        flaky = []
        for test in self._listed or self.after[0].results:
            was, now = ({run.result_of(test).status == "passed" for run in runs} for runs in (self.before, self.after))
            has_changing_id = not self._listed and any(names_the_time(when, test) for when in self._times)
            if len(was) > 1 or len(now) > 1 or has_changing_id:
                flaky.append(test)
            elif now == {True}:
                is_fixed = was == {False} and (test in self.task.fail_to_pass or self._was_seen_to_fail(test))
                (fixed if is_fixed else kept).append(test)
        bystanders = self._bystanders(fixed)
        kept += [test for test in fixed if test in bystanders]
        fixed = [test for test in fixed if test not in bystanders]
        if not fixed:
            return Skip("only flaky tests change" if flaky else "no test goes from failing to passing")
        extra = {
            **self.task.extra,
            "flaky_tests": [*dict.fromkeys([*(self.task.extra.get("flaky_tests") or ()), *flaky])],
        }
        if left_out := [test for test in self._listed if test not in {*fixed, *kept, *flaky}]:
            extra["unpassable_tests"] = [*(self.task.extra.get("unpassable_tests") or ()), *left_out]
        if any(run.timed_out for run in self.before):
            extra["hangs_before_fix"] = True
        return replace(self.task, fail_to_pass=(*fixed,), pass_to_pass=(*kept,), runtime=self._runtime(), extra=extra)

    def _bystanders(self, fixed: list[str]) -> set[str]:
        """Those of the tests that were kept from loading by others, and need no fix themselves."""
        if self._known_bystanders is None:
            unloaded = [] if self.before[0].timed_out else [*filter(self._never_started, fixed)]
            self._known_bystanders = bystanders_among(
                unloaded,
                self.task,
                self.suite,
                self.executor,
                after=self.after[0],
                has_other_targets=unloaded != fixed,
            )
        return self._known_bystanders

    def _never_started(self, test: str) -> bool:
        """Before the fix. pytest, unlike unittest, says "error" only where a test's set-up fails."""
        is_pytest = self.suite.project.runtime.runner == "pytest"
        return self._is_new(test) or (is_pytest and self.before[0].result_of(test).status == "error")

    def _is_new(self, test: str) -> bool:
        return self.before[0].result_of(test).status == "missing"

    def _was_seen_to_fail(self, test: str) -> bool:
        """A test that was never reported counts only if it hung, or its file did not load, or the run crashed."""
        run = self.before[0]
        if not self._is_new(test):
            return True
        if run.timed_out:
            return test == next(filter(self._is_new, self.after[0].results), None)
        return bool(run.fault or run.result_of(test).message)

    def _runtime(self) -> Runtime:
        runtime = with_users_limits(self.executor, self.suite.project.runtime)
        return replace(runtime, targets=self.suite.targets, references=self.task.runtime.references)


def names_the_time(when: float, test_id: str) -> bool:
    """Whether an id has that day or minute in it."""
    pattern = datetime.fromtimestamp(when, UTC).strftime(r"%Y\D?%m\D?%d|%d\D%m\D%Y|%m\D%d\D%Y|%H:%M")
    return bool(re.search(pattern, test_id))


def described(results: list[Result]) -> str:
    lines = [summary_of(result).lstrip() for result in results[:_SHOWN_FAILURES]]
    return "\n".join(lines + ([f"And {len(results) - len(lines)} more."] if len(results) > len(lines) else []))
