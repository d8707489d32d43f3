"""Run a task's hidden tests, as fast as the gold patch shows to be safe, and decide whether a failure is the patch's.

Three shortcuts save time: running the target tests first, preloading dependencies in the warm server, and hurrying the
sandbox. Each could break a test. So a failure counts only if the gold patch passes with the same shortcuts.
"""

import os
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mendgym.defaults import is_given
from mendgym.errors import DataError
from mendgym.kinds.judge import REMEMBERED_RUNS, CheckResult, GoldFailsError, JudgeSettings
from mendgym.kinds.plan import CLONE_ADVICE, lfs_advice, plan_for, require_targets
from mendgym.kinds.repository.tally import tally
from mendgym.kinds.timing import LEAST_S, lack_of, limit_after, require_calm, require_provided
from mendgym.once import Once
from mendgym.sandbox.client import WITHOUT_IMAGES
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File, OutageError, SandboxError
from mendgym.store.cache import cache_root, discard, key_of
from mendgym.task import RULES, Task
from mendgym.toolchains.attempts import Attempts
from mendgym.toolchains.building import uses_image
from mendgym.toolchains.model import BuildError, Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.toolchains.running import limits_for, run_suite
from mendgym.verdict import Outcome, Result


class JudgedRun(NamedTuple):
    result: CheckResult
    dependencies: tuple[str, ...] = ()
    files: frozenset[str] = frozenset()
    """The project's files that the run says that it loaded."""
    wall_s: float = 0.0
    is_doubtful: bool = False
    """Whether the machine may be what made it fail."""
    lacked: frozenset[str] = frozenset()
    stored: tuple[str, ...] = ()
    """For the gold: the files in the cache that it needs."""

    @classmethod
    def broken(cls, detail: str) -> "JudgedRun":
        return cls(CheckResult(outcome=Outcome.UNRESOLVED, detail=detail), is_doubtful=True)

    def loaded(self, path: str) -> bool:
        """A run that does not say may have loaded anything."""
        return path in self.files or not self.files

    @property
    def passed(self) -> bool:
        return self.result.outcome is Outcome.RESOLVED


@dataclass
class Shortcuts:
    """How a task's tests are run at present."""

    suite: Suite
    """With the shortcuts that are still taken."""
    plain: Suite
    """With none."""
    may_preload: bool

    @property
    def suites(self) -> list[Suite]:
        """To try in turn."""
        return [*dict.fromkeys((self.suite, self.plain))]

    def set_timeout(self, timeout_s: float) -> None:
        self.suite, self.plain = replace(self.suite, timeout_s=timeout_s), replace(self.plain, timeout_s=timeout_s)

    def give_up(self) -> None:
        self.suite, self.may_preload = self.plain, False


class HiddenTestRuns:
    """Thread-safe. Each distinct run is made once."""

    def __init__(self, executor: Executor, settings: JudgeSettings) -> None:
        self._executor, self._settings = executor, settings
        self._results: Once[JudgedRun] = Once(REMEMBERED_RUNS)
        self._shortcuts: Once[Shortcuts] = Once(REMEMBERED_RUNS)
        self._unfixed: Once[tuple[Result, ...]] = Once(REMEMBERED_RUNS)

    def shortcuts(self, task: Task) -> Shortcuts:
        return self._shortcuts.get(task_key(task), lambda: self._first_shortcuts(task))

    def failing_without_fix(self, task: Task) -> tuple[Result, ...]:
        """The target tests that fail as the code stands. Raises `DataError` if there is none."""
        return self._unfixed.get(task_key(task), lambda: self._run_without_fix(task))

    def run_with_gold_control(self, task: Task, files: Sequence[File]) -> JudgedRun:
        """Run the tests on a patch. If they fail, check that the gold patch passes.

        If the gold fails too, try both again without shortcuts.
        Raises `GoldFailsError` if the gold still fails, so that the patch is not blamed.
        """
        shortcuts = self.shortcuts(task)
        for suite in shortcuts.suites:
            run = self._run_patch(task, suite, files)
            if run.passed:
                return run
            try:
                gold = self._run_gold(task, suite, anew=run.is_doubtful)
                if gold.passed:
                    return self._confirm_failure(task, suite, files, run, gold)
            except BaseException:
                self._forget(task, suite, files)
                raise
            self._forget(task, suite, files)
            shortcuts.give_up()
        raise _gold_fails(task, gold, self._executor)

    def _confirm_failure(
        self, task: Task, suite: Suite, files: Sequence[File], run: JudgedRun, gold: JudgedRun
    ) -> JudgedRun:
        """Learn from the gold's run what to preload and how long to wait. Run the patch again if it had less time.

        Raises `SandboxError` if the machine, or something that the sandbox lacks, may have caused the failure.
        """
        shortcuts, runtime = self.shortcuts(task), suite.project.runtime
        if shortcuts.may_preload:
            shortcuts.suite, shortcuts.may_preload = replace(suite, preload=gold.dependencies), False
        shortcuts.set_timeout(limit_after(gold.wall_s))
        had_s = limits_for(self._executor, runtime, suite.timeout_s).timeout_s
        due_s = limits_for(self._executor, runtime, shortcuts.suite.timeout_s).timeout_s
        timed_out = run.result.outcome is Outcome.TIMED_OUT
        if timed_out and had_s < due_s:
            self._forget(task, suite, files)
            run = self._run_patch(task, replace(suite, timeout_s=due_s), files)
        if run.is_doubtful:
            require_calm(run, gold, timed_out=timed_out)
        if not run.passed:
            require_provided(run.lacked - gold.lacked)
        return run

    def _run_patch(self, task: Task, suite: Suite, files: Sequence[File]) -> JudgedRun:
        """Run a patch. One that breaks the build, or brings down a sandbox that works for the gold, has failed."""
        try:
            return self._run(task, suite, files)
        except OutageError:
            raise
        except BuildError as error:
            return JudgedRun.broken(f"The patch does not build. {error}")
        except SandboxError:
            self._run_gold(task, suite, anew=True)
        try:  # the sandbox works, so it takes a second time to blame the patch
            return self._run(task, suite, files)
        except OutageError:
            raise
        except SandboxError as error:
            return JudgedRun.broken(f"The patch brought the sandbox down. {error}")

    def _run_gold(self, task: Task, suite: Suite, *, anew: bool) -> JudgedRun:
        """Run the gold with the full time limit. Raises `OutageError` if a file that its pass rested on is gone."""
        suite, gold = replace(suite, timeout_s=0), plan_for(task).gold
        if anew:
            self._forget(task, suite, gold)
        run = self._run(task, suite, gold)
        if missing := next((path for path in run.stored if not os.path.lexists(path)), None):
            self._forget(task, suite, gold)
            discard(Path(missing))
            raise OutageError("Its files were deleted from the cache.")
        return run

    def _run_without_fix(self, task: Task) -> tuple[Result, ...]:
        if task.extra.get("hangs_before_fix"):  # validation has waited for that already
            return tuple(Result(test, "failed") for test in task.fail_to_pass)
        passing = RULES[self._rules(task)][0]
        for suite in self.shortcuts(task).suites:
            try:
                run = run_hidden_tests(self._executor, task, suite, ())
            except BuildError:
                return tuple(Result(test, "error") for test in task.fail_to_pass)
            if failing := [result for result in map(run.result_of, task.fail_to_pass) if result.status not in passing]:
                return tuple(failing)
        raise DataError(f"task {task.id}: its FAIL_TO_PASS tests pass without any fix. `mendgym validate` drops it.")

    def _first_shortcuts(self, task: Task) -> Shortcuts:
        plain = replace(self._working_suite(task), timeout_s=LEAST_S)  # until the gold's own time is known
        first = () if self._settings.all_tests else task.fail_to_pass
        return Shortcuts(
            replace(plain, first=first, is_hurried=self._executor.capabilities.can_hurry),
            plain,
            may_preload=bool(task.clone),
        )

    def _working_suite(self, task: Task) -> Suite:
        """If validation has not settled how to build the environment, take the first way in which the gold passes."""
        plan = plan_for(task)
        suite, project = plan.suite, plan.suite.project
        is_settled = project.runtime.lock or task.runtime.targets
        if is_settled or not project.runtime.build:
            return suite
        attempts = Attempts(project, self._executor, checked=True)
        for runtime in attempts:
            suite = plan.with_runtime(runtime)
            try:
                if self._run(task, suite, plan.gold).passed:
                    attempts.note_success()
                    break
            except BuildError as error:
                attempts.note_error(error)
        return suite

    def _run(self, task: Task, suite: Suite, files: Sequence[File]) -> JudgedRun:
        """Run the tests, or recall an earlier run. A failure is not remembered if it is doubtful or the gold's."""
        is_gold = set(files) == set(plan_for(task).gold)

        def run() -> JudgedRun:
            done = run_hidden_tests(self._executor, task, suite, files)
            loaded = done.loaded.get("files", ())
            return JudgedRun(
                result=tally(task, done, self._rules(task)),
                dependencies=tuple(done.loaded.get("dependencies", ())),
                files=frozenset(sys.intern(path) for path in loaded if not path.startswith("/")),
                wall_s=done.wall_s,
                is_doubtful=done.is_doubtful,
                lacked=done.lacked,
                stored=_stored(suite.project, loaded) if is_gold else (),
            )

        def is_lasting(done: JudgedRun) -> bool:
            return done.passed or not (done.is_doubtful or is_gold)

        return self._results.get(_run_key(task, suite, files), run, is_lasting)

    def _forget(self, task: Task, suite: Suite, files: Sequence[File]) -> None:
        self._results.forget(_run_key(task, suite, files))

    def _rules(self, task: Task) -> str:
        """The user's, or else the task's, or else the default."""
        if is_given(self._settings.rules):
            return self._settings.rules
        return task.runtime.rules or self._settings.rules


def run_hidden_tests(executor: Executor, task: Task, suite: Suite, changes: Sequence[File]) -> SuiteRun:
    require_targets(task, suite)
    return run_suite(executor, suite, changes)


def _run_key(task: Task, suite: Suite, files: Sequence[File]) -> Hashable:
    return task_key(task), suite.project.runtime, suite.first, suite.is_hurried, hash(suite.preload), key_of(files)


def _stored(project: Project, loaded: Sequence[str]) -> tuple[str, ...]:
    root = project.commit_folder if project.clone else ""
    paths = (os.path.join(root, path) for path in loaded if path)
    in_cache = f"{cache_root()}/"
    return tuple(sys.intern(path) for path in paths if path.startswith(in_cache) and os.path.exists(path))


@lru_cache(maxsize=64)
def task_key(task: Task) -> str:
    tests = task.test_patch, task.fail_to_pass, task.pass_to_pass
    return key_of(task.base_commit, task.files, task.setup_patch, tests, task.runtime, task.gold)


def _gold_fails(task: Task, gold: JudgedRun, executor: Executor) -> GoldFailsError:
    advice = f"{lfs_advice(task)} {_advice(task, gold, executor)}".lstrip()
    message = f"the gold patch does not pass here either. {gold.result.detail} {advice}\n{gold.result.output[-600:]}"
    return GoldFailsError(message.strip(), gold.result.results)


def _advice(task: Task, gold: JudgedRun, executor: Executor) -> str:
    runtime, advice = task.runtime, "Check the interpreter and the limits."
    if gold.lacked:
        return f"Its tests use {lack_of(gold.lacked)}"
    if runtime.image and not (runtime.build or executor.capabilities.takes_images):
        return f"The {executor.name} sandbox cannot run its image. {WITHOUT_IMAGES}"
    if uses_image(plan_for(task).suite.project, executor):
        return advice
    if runtime.image and not (runtime.build or executor.settings.python):
        return f"{advice} --images runs it in its own image, and --build makes its environment here."
    if task.base_commit and not task.clone:
        return f"{advice} {CLONE_ADVICE}"
    if runtime.build:
        return "`mendgym validate` leaves out the tests that cannot pass here."
    return f"{advice} --build makes the task's own environment." if task.clone else advice
