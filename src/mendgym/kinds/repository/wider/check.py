"""Run a passing patch's wider tests, and decide whether it is to blame for those that fail."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

from mendgym.kinds.judge import REMEMBERED_RUNS
from mendgym.kinds.plan import plan_for
from mendgym.kinds.repository.record import passing_in
from mendgym.kinds.repository.runs import task_key
from mendgym.kinds.repository.wider.choice import choose_tests, suite_of
from mendgym.kinds.repository.wider.index import index_of
from mendgym.kinds.repository.wider.wording import with_old_wording
from mendgym.kinds.timing import require_calm, require_provided
from mendgym.once import Once
from mendgym.patch.change import FileChange
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File, OutageError, SandboxError
from mendgym.store.cache import key_of
from mendgym.task import Task
from mendgym.toolchains.model import BuildError, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.toolchains.running import as_files, run_suite
from mendgym.verdict import Result

_REPEATS = 3  # a test counts against a patch if it fails this often with it, and passes this often with the gold
_REMEMBERED_FIRST_RUNS = 64


class WiderTests:
    """Thread-safe. A patch that breaks nothing costs one run."""

    def __init__(self, executor: Executor, budget: float) -> None:
        self._executor, self._budget = executor, budget
        self._first_runs: Once[SuiteRun] = Once(_REMEMBERED_FIRST_RUNS)
        self._sound: Once[frozenset[str]] = Once(REMEMBERED_RUNS)
        self._broken: Once[tuple[Result, ...]] = Once(REMEMBERED_RUNS)

    def suite_for(self, task: Task, listed: Suite, changes: Sequence[FileChange]) -> Suite | None:
        """The wider tests of these changes, to be run as the `listed` tests are. None if there are none."""
        index = index_of(task)
        if not (index.seconds and self._budget):
            return None
        tests = choose_tests(index, changes, {*listed.listed}, self._budget)
        return suite_of(tests, index, listed) if tests else None

    def first_run(self, task: Task, suite: Suite, files: Sequence[File]) -> SuiteRun:
        """It may be made before it is known that the patch passes its listed tests."""
        key = _key(task, suite, files)
        run_it = partial(attempt, self._executor, suite, files)
        return self._first_runs.get(key, run_it, lambda run: not run.is_doubtful)

    def broken_by(self, task: Task, suite: Suite, changes: Sequence[FileChange]) -> tuple[Result, ...]:
        """The tests that always fail with the patch, though they pass without it and always pass with the gold.

        Those that only expect the old words of a message that the statement quotes are left out.
        Raises `SandboxError` if the machine, or something that the sandbox lacks, may be why they fail.
        """
        if not (broken := self._failing(task, suite, as_files(changes))):
            return ()
        unworded = as_files(with_old_wording(changes, task.statement))
        still_broken = {result.id for result in self._failing(task, suite, unworded)}
        return tuple(result for result in broken if result.id in still_broken)

    def _failing(self, task: Task, suite: Suite, files: Sequence[File]) -> tuple[Result, ...]:
        return self._broken.get(_key(task, suite, files), lambda: self._find_broken(task, suite, files))

    def _find_broken(self, task: Task, suite: Suite, files: Sequence[File]) -> tuple[Result, ...]:
        run = self.first_run(task, suite, files)
        failing = {*suite.only} - passing_in(run)
        if failing:
            failing &= self._sound_tests(task, suite)
        for _ in range(_REPEATS - 1):
            if failing and not run.timed_out:  # a hang would cost the whole limit again
                run = attempt(self._executor, suite, files)
                failing -= passing_in(run)
        if failing and (run.is_doubtful or run.lacked):
            control = run_suite(self._executor, suite, plan_for(task).gold)
            require_calm(run, control, timed_out=run.timed_out)
            require_provided(run.lacked - control.lacked)
        return _failures(run, sorted(failing))

    def _sound_tests(self, task: Task, suite: Suite) -> frozenset[str]:
        """Those that always pass with the gold, and pass with no patch too. No patch broke one that needs the fix."""

        def find() -> frozenset[str]:
            sound = frozenset(suite.only)
            for files in (*[plan_for(task).gold] * _REPEATS, ()):
                if sound:
                    sound &= passing_in(self._control(suite, files))
            return sound

        return self._sound.get(_key(task, suite, ()), find)

    def _control(self, suite: Suite, files: Sequence[File]) -> SuiteRun:
        try:
            return run_suite(self._executor, suite, files)
        except BuildError as error:  # as it may be without the fix
            return SuiteRun.of_one("", str(error))


def attempt(executor: Executor, suite: Suite, files: Sequence[File]) -> SuiteRun:
    """If the sandbox comes down, all the tests have failed. Only an outage is raised."""
    try:
        return run_suite(executor, suite, files)
    except OutageError:
        raise
    except SandboxError as error:
        return replace(SuiteRun.of_one("", str(error)), fault=str(error), is_doubtful=True)


def _key(task: Task, suite: Suite, files: Sequence[File]) -> Hashable:
    return task_key(task), suite.is_hurried, hash(suite.preload), key_of(suite.only, files)


def _failures(run: SuiteRun, tests: Sequence[str]) -> tuple[Result, ...]:
    """If the run itself went wrong, no pass of it counts. The tests that did not pass come first."""
    trouble = " ".join([run.fault, *run.tampering]).strip()
    results = sorted(map(run.result_of, tests), key=lambda result: result.status == "passed")
    return tuple(
        Result(test, "error" if status == "passed" else status, message or trouble) for test, status, message in results
    )
