"""Find by running them which tests a task's gold patch fixes, and which it keeps."""

import logging
import math
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple

from mendgym.candidates import NEEDS_LFS, TRY_AGAIN, Skip
from mendgym.kinds.plan import lfs_advice, plan_for, submodule_advice
from mendgym.kinds.repository.bystanders import bystanders_among
from mendgym.kinds.repository.fairness.mending import made_fair
from mendgym.kinds.repository.runs import run_hidden_tests
from mendgym.kinds.repository.tally import summary_of
from mendgym.kinds.timing import limit_after, require_calm
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Limits, OutageError, SandboxError
from mendgym.task import Runtime, Task
from mendgym.toolchains.attempts import Attempts
from mendgym.toolchains.building import is_outage
from mendgym.toolchains.model import BuildError, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.toolchains.running import limits_for, with_users_limits
from mendgym.verdict import Result

_MOST_UNPASSABLE = 0.05
_HANG_FACTOR = 4  # a run that is cut off at this many times the gold's time has hung, and was not merely slow
_LEAST_HANG_S = 5
_SHOWN_FAILURES = 5
_CLOCK_TICK_S = 1.05
_SHOWN_CHARS = 600
_LISTED_TESTS_S = 1_800
_NO_BUILD, _NO_RUN, _GOLD_HANGS = "environment does not build", "tests do not run after the fix", "tests time out"

_log = logging.getLogger("mendgym.notices")


class Validated(NamedTuple):
    task: Task
    gold_run: SuiteRun
    """Of all its listed tests."""


def find_tests(task: Task, executor: Executor, repeats: int) -> Validated | Skip:
    """The task with the tests that behave the same way `repeats` times, before the gold patch and after it.

    If the task already lists tests, only those are considered. Each environment is tried until one shows the fix, or
    no other could show more. Then the task is made fair, which may add to its statement and shorten its lists.
    """
    plan = plan_for(task)
    attempts = Attempts(plan.suite.project, executor, checked=bool(task.fail_to_pass))
    skips: dict[str, list[Skip]] = defaultdict(list)  # by the version of Python
    doubts: tuple[str, ...] = ()
    try:
        for runtime in attempts:
            trial = _Trial(task, plan.with_runtime(runtime), executor, doubts)
            try:
                result = trial.outcome(repeats)
            except BuildError as error:
                if is_outage(error):
                    raise
                attempts.note_error(error)
                skips[runtime.python].append(Skip(_NO_BUILD, str(error)))
                continue
            if isinstance(result, Task):
                attempts.note_success()
                fair = made_fair(result, trial.results_before(result))
                return fair if isinstance(fair, Skip) else Validated(fair, trial.after[-1])
            if trial.fails_with_the_fix and (advice := lfs_advice(task)):
                return Skip(NEEDS_LFS, f"{task.id}: {result.reason}. {advice}\n{result.detail}")
            if trial.clears_the_environment or result.reason in (_GOLD_HANGS, TRY_AGAIN):
                return result
            if not trial.after[-1].stopped:  # or it has shown nothing new
                attempts.note_run(trial.after[-1])
                skips[runtime.python].append(result)
                doubts = trial.not_passing
    except BuildError as error:
        if is_outage(error):
            return Skip(TRY_AGAIN, f"{task.id}: {error}")
        skips[""].append(Skip(_NO_BUILD, str(error)))
    # The try that got furthest says most. Among equals, it is the last under the commit's own Python.
    in_order = (skip for some in skips.values() for skip in reversed(some))
    best = min(in_order, key=lambda skip: (skip.reason == _NO_BUILD, skip.reason == _NO_RUN))
    return Skip(best.reason, f"{submodule_advice(task, best.detail)}\n{best.detail}".lstrip())


@dataclass
class _Trial:
    """A task's runs in one environment."""

    task: Task
    suite: Suite
    executor: Executor
    doubts: tuple[str, ...]
    """The tests that did not pass with the fix in the last environment. If none does here, this one is no better."""
    before: list[SuiteRun] = field(default_factory=list)
    after: list[SuiteRun] = field(default_factory=list)
    _times: list[float] = field(default_factory=list)  # when each of those ended
    _fixed: tuple[str, ...] = ()  # by the runs so far
    _known_bystanders: set[str] | None = None

    def outcome(self, repeats: int) -> Task | Skip:
        """The gold runs first, and its time bounds the other runs. Raises `BuildError`."""
        for _ in range(repeats):
            result = self._run_after() or self._run_before() or self._classify_tests()
            if isinstance(result, Skip):
                return result
        if not self._listed and (wait_s := _CLOCK_TICK_S - (self._times[-1] - self._times[0])) > 0:
            time.sleep(wait_s)  # so that an id which holds the time shows it
            return self._run_after() or self._classify_tests()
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
    def not_passing(self) -> tuple[str, ...]:
        """With the fix. Empty if they cannot be why the task was skipped."""
        run = self.after[-1]
        if run.fault or run.tampering or (self._listed and self.before):
            return ()
        return tuple(test for test in self._listed or run.results if run.result_of(test).status != "passed")

    @property
    def _listed(self) -> list[str]:
        return [*self.task.fail_to_pass, *self.task.pass_to_pass]

    def _run_after(self) -> Skip | None:
        suite = self.suite
        if self._listed and not suite.project.runtime.timeout_s:  # they are known to end, but may take long
            suite = plan_for(self.task).with_runtime(replace(suite.project.runtime, timeout_s=_LISTED_TESTS_S))
        suite = replace(suite, first=() if self.after else self.doubts)
        run = run_hidden_tests(self.executor, self.task, suite, plan_for(self.task).gold)
        self.after.append(run)
        if run.stopped:
            return Skip(_NO_RUN)
        self._times.append(time.time())
        if run.output.rstrip().endswith("No module named 'pytest'") and not self.suite.project.runtime.lock:
            raise SandboxError("The interpreter for the tests has no pytest. Install it there, or pass --runner.")
        if run.timed_out:
            passed = sum(result.status == "passed" for result in run.results.values())
            return Skip(
                _GOLD_HANGS, f"They were ended after {run.wall_s:.0f} s, when {passed} had passed. {_ending(run)}"
            )
        if run.fault or run.tampering or not any(result.status == "passed" for result in run.results.values()):
            failing = described([result for result in run.results.values() if result.status != "passed"])
            if not (run.results or run.fault or run.output.strip()):
                failing = f"The runner found no test in {', '.join(self.suite.targets) or 'the project'}."
            return Skip(_NO_RUN, " ".join([run.fault, *run.tampering, failing or _ending(run)]).strip())
        unpassable = self._unpassable()
        if targets := [result for result in unpassable if result.id in self.task.fail_to_pass]:
            return Skip("a target test cannot pass here", described(targets))
        if len(unpassable) > _MOST_UNPASSABLE * len(self._listed):
            detail = f"{len(unpassable)} of {len(self._listed)}. {described(unpassable)}"
            return Skip("over 5% of the tests cannot pass here", detail)
        return None

    def _run_before(self) -> Skip | None:
        """It gets as long as a patch will. Later runs end after the tests that the first showed to need the fix."""
        gold_s, runtime = self.after[-1].wall_s, self._runtime()
        suite = replace(plan_for(self.task).with_runtime(runtime), timeout_s=limit_after(gold_s), may_hang=True)
        if self.before and self.before[0].timed_out:
            return None
        suite = replace(suite, first=self._fixed)
        self.before.append(run := run_hidden_tests(self.executor, self.task, suite, ()))
        if not run.timed_out:
            return None
        if gold_s * _HANG_FACTOR > limits_for(self.executor, runtime, suite.timeout_s).timeout_s:
            detail = f"They take {gold_s:.0f} s after it, so they may just be slow. Raise --timeout."
            return Skip("tests time out before the fix", detail)
        return self._confirm_hang(replace(suite, timeout_s=max(_LEAST_HANG_S, _HANG_FACTOR * gold_s)))

    def _confirm_hang(self, briefly: Suite) -> Skip | None:
        """The machine may have stalled. It has not if the tests hang again, and the gold's then end in good time."""
        waited_s, again = self.before[-1].wall_s, run_hidden_tests(self.executor, self.task, briefly, ())
        if not again.timed_out:
            self.before[-1] = again
            return None
        try:
            control = run_hidden_tests(self.executor, self.task, briefly, plan_for(self.task).gold)
            require_calm(again, control, timed_out=True)
        except OutageError:
            return Skip(TRY_AGAIN, f"{self.task.id}: the machine is too busy to tell whether its tests hang.")
        _log.info("%s: its tests hang before the fix, and were ended after %.0f s.", self.task.id, waited_s)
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
            before = self.before if test in self._fixed else [run for run in self.before if not run.stopped]
            was, now = ({run.result_of(test).status == "passed" for run in runs} for runs in (before, self.after))
            has_changing_id = not self._listed and any(names_the_time(when, test) for when in self._times)
            if len(was) > 1 or len(now) > 1 or has_changing_id:
                flaky.append(test)
            elif now == {True}:
                is_fixed = was == {False} and (test in self.task.fail_to_pass or self._was_seen_to_fail(test))
                (fixed if is_fixed else kept).append(test)
        self._fixed = self._fixed or tuple(fixed)
        bystanders = self._bystanders(fixed)
        kept += [test for test in fixed if test in bystanders]
        fixed = [test for test in fixed if test not in bystanders]
        if not fixed:
            return self._without_a_target(kept, flaky)
        extra = {
            **self.task.extra,
            "flaky_tests": [*dict.fromkeys([*(self.task.extra.get("flaky_tests") or ()), *flaky])],
        }
        if left_out := [test for test in self._listed if test not in {*fixed, *kept, *flaky}]:
            extra["unpassable_tests"] = [*(self.task.extra.get("unpassable_tests") or ()), *left_out]
        if any(run.timed_out for run in self.before):
            extra["hangs_before_fix"] = True
        return replace(self.task, fail_to_pass=(*fixed,), pass_to_pass=(*kept,), runtime=self._runtime(), extra=extra)

    def _without_a_target(self, kept: list[str], flaky: list[str]) -> Skip:
        """Why no test shows the fix, with the counts."""
        results = map(self.after[0].result_of, self._listed or self.after[0].results)
        others = [result for result in results if result.status != "passed" and result.id not in flaky]
        failing = [result for result in others if result.status in ("failed", "error")]
        counts = {
            "pass": len(kept),
            "fail": len(failing),
            "are skipped": len(others) - len(failing),
            "are flaky": len(flaky),
        }
        told = ", ".join(f"{count} {words}" for words, count in counts.items() if count)
        detail = f"With the fix, {told}. None that passes needs it."
        if flaky:
            return Skip("only flaky tests change", f"{detail} The first flaky one is {flaky[0]}.")
        if failing:
            return Skip("tests fail with the fix too", f"{detail}\n{described(failing)}")
        return Skip("tests pass without the fix", f"{detail}\n{described(others)}".strip())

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
        gold_s = max(run.wall_s for run in self.after)
        if not runtime.timeout_s and self._listed and gold_s * _HANG_FACTOR > Limits.timeout_s:
            runtime = replace(runtime, timeout_s=math.ceil(limit_after(gold_s)))
        return replace(runtime, targets=self.suite.targets, references=self.task.runtime.references)


def _ending(run: SuiteRun) -> str:
    return run.output[-_SHOWN_CHARS:].strip() or "They printed nothing."


def names_the_time(when: float, test_id: str) -> bool:
    """Whether an id has that day or minute in it."""
    pattern = datetime.fromtimestamp(when, UTC).strftime(r"%Y\D?%m\D?%d|%d\D%m\D%Y|%m\D%d\D%Y|%H:%M")
    return bool(re.search(pattern, test_id))


def described(results: list[Result]) -> str:
    lines = [summary_of(result).lstrip() for result in results[:_SHOWN_FAILURES]]
    return "\n".join(lines + ([f"And {len(results) - len(lines)} more."] if len(results) > len(lines) else []))
