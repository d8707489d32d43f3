"""Run a task's hidden tests, as fast as the gold patch shows to be safe."""

import os
import sys
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mendgym.defaults import is_given
from mendgym.errors import DataError
from mendgym.kinds.model import REMEMBERED_RUNS, CheckResult, CheckSettings, GoldFailsError, cheated
from mendgym.kinds.plan import CLONE_ADVICE, lfs_advice, plan_for
from mendgym.kinds.repository.audit.falsified import FalsifiedTests, set_trap
from mendgym.kinds.repository.audit.suspects import special_cases
from mendgym.kinds.repository.guard import screen
from mendgym.kinds.repository.tally import tally
from mendgym.kinds.timing import LEAST_S, limit_after, require_calm
from mendgym.once import Once
from mendgym.patch.change import FileChange
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, File, OutageError, SandboxError
from mendgym.store.cache import cache_folder, cache_root, discard, key_of
from mendgym.store.snapshots import snapshot_of
from mendgym.task import RULES, Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import BuildError, Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.toolchains.running import as_files, environment_for, limits_for, run_command, run_suite
from mendgym.toolchains.versions import version_difference
from mendgym.verdict import Outcome, Result

_NOT_FOUND = 127


class _Ran(NamedTuple):
    result: CheckResult
    dependencies: tuple[str, ...] = ()
    files: frozenset[str] = frozenset()
    wall_s: float = 0.0
    is_doubtful: bool = False
    stored: tuple[str, ...] = ()
    """For the gold: the files in the cache that it needs."""

    def loaded(self, path: str) -> bool:
        """A run that does not say may have loaded anything."""
        return path in self.files or not self.files

    @property
    def passed(self) -> bool:
        return self.result.outcome is Outcome.RESOLVED


@dataclass
class _Pace:
    """How a task's tests are run at present. Shortcuts are taken for as long as the gold passes with them."""

    suite: Suite
    plain: Suite
    may_preload: bool
    trap: FalsifiedTests | None = None

    def allow(self, timeout_s: float) -> None:
        self.suite, self.plain = replace(self.suite, timeout_s=timeout_s), replace(self.plain, timeout_s=timeout_s)


class HiddenTests:
    script = ""

    def __init__(self, executor: Executor, settings: CheckSettings) -> None:
        self._executor, self._settings = executor, settings
        self._results: Once[_Ran] = Once(REMEMBERED_RUNS)
        self._paces: Once[_Pace] = Once(REMEMBERED_RUNS)
        self._unfixed: Once[tuple[Result, ...]] = Once(REMEMBERED_RUNS)
        self._traps: Once[FalsifiedTests | None] = Once(REMEMBERED_RUNS)
        self._audits: Once[list[str]] = Once(REMEMBERED_RUNS)
        self._other_versions: Once[str] = Once(REMEMBERED_RUNS)

    def require_fit(self, task: Task) -> None:
        if (reason := task.extra.get("similarity_only")) and not task.runtime.runner:
            raise DataError(f"task {task.id}: only similarity works for it, since {reason}. Leave --run out.")
        if not task.fail_to_pass:
            raise DataError(f"task {task.id}: it has no FAIL_TO_PASS tests to run. `mendgym validate` finds them.")
        plan_for(task)

    def judge(self, task: Task, changes: Sequence[FileChange], *, may_well_pass: bool = False) -> CheckResult:
        difference = self._other_versions.get(_key(task), lambda: self._check_other_version(task))
        result = self._judge(task, changes, may_well_pass=may_well_pass)
        return replace(result, detail=f"{result.detail} {difference}") if difference else result

    def _check_other_version(self, task: Task) -> str:
        """If the tools are of another version than at validation, check that the task still holds, and name both.

        Raises `GoldFailsError` if the gold fails under this version, or a target test passes without a fix.
        """
        plan = plan_for(task)
        difference = version_difference(plan.suite.project, self._executor)
        if not difference:
            return ""
        try:
            pace = self._paces.get(_key(task), lambda: self._first_pace(task))
            self._blamed(task, pace, plan.gold)
            unfixed = self._unfixed.get(_key(task), lambda: self._without_a_fix(task, pace))
        except GoldFailsError as error:
            raise GoldFailsError(f"{difference} With that, {error}", error.results) from error
        except (BuildError, DataError) as error:
            raise GoldFailsError(f"{difference} {error}") from error
        if len(unfixed) < len(task.fail_to_pass):
            raise GoldFailsError(f"{difference} With that, some of its FAIL_TO_PASS tests pass without any fix.")
        return difference

    def _judge(self, task: Task, changes: Sequence[FileChange], *, may_well_pass: bool) -> CheckResult:
        plan = plan_for(task)
        gold = plan.gold_texts
        test_paths = {test.partition("::")[0] for test in (*task.fail_to_pass, *task.pass_to_pass)}
        test_paths.update(file.path for file in plan.suite.tests)
        screened = screen(changes, plan.suite.project, gold, frozenset(test_paths - gold.keys()))
        if screened.violations:
            return cheated(tuple(screened.violations))
        pace = self._paces.get(_key(task), lambda: self._first_pace(task))
        files = as_files(screened.kept)
        is_gold = set(files) == set(plan.gold)
        with ThreadPoolExecutor(1) as beside:
            if may_well_pass and pace.trap and not is_gold and self._executor.has_cores_for(2):
                beside.submit(self._falsely_passed, task, pace.suite, pace.trap, files)
            ran = self._blamed(task, pace, files)
        unfixed = self._unfixed.get(_key(task), lambda: self._without_a_fix(task, pace))
        if tricks := [trick for path, found in screened.if_loaded.items() if ran.loaded(path) for trick in found]:
            return cheated(tuple(tricks))
        if not ran.passed:
            return _without_free_passes(task, ran.result, unfixed)
        code = [change for change in screened.kept if change.path not in screened.litter]
        if is_gold:
            return replace(ran.result, audit="skipped")
        return self._audited(task, pace, files, replace(ran.result, suspicions=(*special_cases(task, code),)), unfixed)

    def environment(self, project: Project) -> Environment:
        return environment_for(self._executor, Suite(project), ())

    def run_visible(self, suite: Suite, changes: Sequence[File], argv: Sequence[str] = ()) -> SuiteRun:
        if not argv:
            return run_suite(self._executor, suite, changes)
        done = run_command(self._executor, suite, changes, argv)
        if done.exit_code == _NOT_FOUND and not changes:
            raise DataError(f"The test command cannot be run in the sandbox: {done.output[-300:].strip()}")
        ending = "It ran out of time." if done.timed_out else f"The exit code is {done.exit_code}."
        return SuiteRun.of_one(argv[-1], f"{done.output[-3_000:]}\n{ending}" if done.exit_code else "")

    def _rules(self, task: Task) -> str:
        """The user's, or else the task's, or else the default."""
        if is_given(self._settings.rules):
            return self._settings.rules
        return task.runtime.rules or self._settings.rules

    def _blamed(self, task: Task, pace: _Pace, files: Sequence[File]) -> _Ran:
        """A failure is the patch's only if the gold passes in the same way. No reply can sway that."""
        for suite in dict.fromkeys((pace.suite, pace.plain)):
            if (ran := self._tried(task, suite, files)).passed:
                return ran
            try:
                gold = self._gold(task, suite, anew=ran.is_doubtful)
                if gold.passed:
                    return self._confirmed(task, pace, suite, files, ran, gold)
            except BaseException:
                self._results.forget(_run_key(task, suite, files))
                raise
            self._results.forget(_run_key(task, suite, files))
            pace.suite, pace.may_preload = pace.plain, False
        raise _gold_fails(task, gold.result)

    def _confirmed(self, task: Task, pace: _Pace, suite: Suite, files: Sequence[File], ran: _Ran, gold: _Ran) -> _Ran:
        """A failed run, or a second one if the first had too little time."""
        if pace.may_preload:
            pace.suite, pace.may_preload = replace(suite, preload=gold.dependencies), False
        pace.allow(limit_after(gold.wall_s))
        timed_out = ran.result.outcome is Outcome.TIMED_OUT
        limits = (limits_for(self._executor, suite.project.runtime, s.timeout_s) for s in (suite, pace.suite))
        had_s, due_s = (limit.timeout_s for limit in limits)
        if timed_out and had_s < due_s:
            self._results.forget(_run_key(task, suite, files))
            ran = self._tried(task, replace(suite, timeout_s=due_s), files)
        if ran.is_doubtful:
            require_calm(ran, gold, timed_out=timed_out)
        return ran

    def _tried(self, task: Task, suite: Suite, files: Sequence[File]) -> _Ran:
        try:
            return self._ran(task, suite, files)
        except OutageError:
            raise
        except BuildError as error:
            return _Ran(
                CheckResult(outcome=Outcome.UNRESOLVED, detail=f"The patch does not build. {error}"), is_doubtful=True
            )
        except SandboxError:
            self._gold(task, suite, anew=True)
        try:  # the sandbox works, so it takes a second time to blame the patch
            return self._ran(task, suite, files)
        except OutageError:
            raise
        except SandboxError as error:
            detail = f"The patch brought the sandbox down. {error}"
            return _Ran(CheckResult(outcome=Outcome.UNRESOLVED, detail=detail), is_doubtful=True)

    def _gold(self, task: Task, suite: Suite, *, anew: bool = False) -> _Ran:
        """With the full time limit. Raises `OutageError` if a file that its pass rested on is gone."""
        suite, gold = replace(suite, timeout_s=0), plan_for(task).gold
        if anew:
            self._results.forget(_run_key(task, suite, gold))
        ran = self._ran(task, suite, gold)
        if missing := next((path for path in ran.stored if not os.path.lexists(path)), None):
            self._results.forget(_run_key(task, suite, gold))
            discard(Path(missing))
            raise OutageError("Its files were deleted from the cache.")
        return ran

    def _without_a_fix(self, task: Task, pace: _Pace) -> tuple[Result, ...]:
        """The target tests that fail as the code stands. Raises `DataError` if there is none."""
        if task.extra.get("hangs_before_fix"):  # validation has waited for that already
            return tuple(Result(test, "failed") for test in task.fail_to_pass)
        for suite in dict.fromkeys((pace.suite, pace.plain)):
            try:
                run = run_hidden_tests(self._executor, task, suite, ())
            except BuildError:
                return tuple(Result(test, "error") for test in task.fail_to_pass)
            counting = RULES[self._rules(task)][0]
            if failing := [result for result in map(run.result_of, task.fail_to_pass) if result.status not in counting]:
                return tuple(failing)
        raise DataError(f"task {task.id}: its FAIL_TO_PASS tests pass without any fix. `mendgym validate` drops it.")

    def _audited(
        self, task: Task, pace: _Pace, files: Sequence[File], result: CheckResult, unfixed: Sequence[Result]
    ) -> CheckResult:
        suite, gold = pace.suite, plan_for(task).gold
        pace.trap = trap = self._traps.get(_key(task), lambda: set_trap(self._executor, suite, gold, unfixed))
        if not trap:
            return replace(result, audit="impossible")
        if passed := self._falsely_passed(task, suite, trap, files):
            violations = tuple(f"{test} passes even when it expects something else" for test in passed)
            return replace(cheated(violations), audit="failed")
        return replace(result, audit="passed")

    def _falsely_passed(self, task: Task, suite: Suite, trap: FalsifiedTests, files: Sequence[File]) -> list[str]:
        key = _key(task), hash(suite.preload), key_of(files)
        return self._audits.get(key, lambda: trap.passed_by(self._executor, suite, files))

    def _first_pace(self, task: Task) -> _Pace:
        plan, first = plan_for(task), () if self._settings.all_tests else task.fail_to_pass
        project = plan.suite.project
        plain = plan.suite
        is_settled = project.runtime.lock or task.runtime.targets  # as validation leaves it
        if project.runtime.build and not is_settled:
            for runtime in toolchain_for(project.runtime).choices(project, self._executor, checked=True):
                plain = plan.with_runtime(runtime)
                with suppress(BuildError):
                    if self._ran(task, plain, plan.gold).passed:
                        break
        plain = replace(plain, timeout_s=LEAST_S)  # until the gold's own time is known
        return _Pace(replace(plain, first=first), plain, may_preload=bool(task.clone))

    def _ran(self, task: Task, suite: Suite, files: Sequence[File]) -> _Ran:
        """Neither a doubtful run nor a failure of the gold is remembered, since the cause may pass."""
        is_gold = set(files) == set(plan_for(task).gold)

        def run() -> _Ran:
            done = run_hidden_tests(self._executor, task, suite, files)
            loaded, result = done.loaded.get("files", ()), tally(task, done, self._rules(task))
            own = frozenset(sys.intern(path) for path in loaded if not path.startswith("/"))
            needs = _stored(suite.project, loaded) if is_gold else ()
            return _Ran(result, tuple(done.loaded.get("dependencies", ())), own, done.wall_s, done.is_doubtful, needs)

        return self._results.get(
            _run_key(task, suite, files), run, lambda ran: ran.passed or not (ran.is_doubtful or is_gold)
        )


def _run_key(task: Task, suite: Suite, files: Sequence[File]) -> Hashable:
    return _key(task), suite.project.runtime, suite.first, hash(suite.preload), key_of(files)


def _stored(project: Project, loaded: Sequence[str]) -> tuple[str, ...]:
    root = cache_folder("snapshots") / snapshot_of(project.clone, project.commit) if project.clone else None
    paths = (os.path.join(root or "", path) for path in loaded if path)
    in_cache = f"{cache_root()}/"
    return tuple(sys.intern(path) for path in paths if path.startswith(in_cache) and os.path.exists(path))


def _without_free_passes(task: Task, result: CheckResult, unfixed: Sequence[Result]) -> CheckResult:
    """A target that passes without any fix is no progress."""
    still_failing = (1 - result.fixed) * len(task.fail_to_pass)
    return replace(result, fixed=max(0.0, 1 - still_failing / len(unfixed)))


def run_hidden_tests(executor: Executor, task: Task, suite: Suite, changes: Sequence[File]) -> SuiteRun:
    if toolchain_for(suite.project.runtime).picks_tests and not suite.targets:
        raise DataError(f"task {task.id}: neither its test ids nor its test patch name a test module to run.")
    return run_suite(executor, suite, changes)


@lru_cache(maxsize=64)
def _key(task: Task) -> str:
    tests = task.test_patch, task.fail_to_pass, task.pass_to_pass
    return key_of(task.base_commit, task.files, tests, task.runtime, task.gold)


def _gold_fails(task: Task, gold: CheckResult) -> GoldFailsError:
    advice = "Check the interpreter and the limits."
    if task.base_commit and not task.clone:
        advice += f" {CLONE_ADVICE}"
    elif task.runtime.build:
        advice = "`mendgym validate` leaves out the tests that cannot pass here."
    elif task.clone:
        advice += " --build makes the task's own environment."
    advice = f"{lfs_advice(task)} {advice}".lstrip()
    message = f"the gold patch does not pass here either. {gold.detail} {advice}\n{gold.output[-600:]}"
    return GoldFailsError(message.strip(), gold.results)
