"""Run a task's hidden tests, as fast as the gold patch shows to be safe."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from mendgym.checks.model import REMEMBERED_RUNS, CheckResult, CheckSettings, GoldFailsError, cheated
from mendgym.checks.plan import CLONE_ADVICE, plan_for
from mendgym.checks.tests.guard import screen
from mendgym.checks.tests.tally import tally
from mendgym.errors import DataError
from mendgym.filekinds import is_source
from mendgym.once import Once
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.sandbox.cache import key_of
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File, SandboxError
from mendgym.task import Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import BuildError, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.toolchains.running import as_files, run_command, run_suite
from mendgym.verdict import Outcome

_NOT_FOUND = 127


class _Ran(NamedTuple):
    result: CheckResult
    dependencies: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.result.outcome is Outcome.RESOLVED


@dataclass
class _Pace:
    """How a task's tests are run at present. Shortcuts are taken for as long as the gold passes with them."""

    suite: Suite
    plain: Suite
    may_preload: bool


class HiddenTests:
    script = ""

    def __init__(self, executor: Executor, settings: CheckSettings) -> None:
        self._executor, self._settings = executor, settings
        self._results: Once[_Ran] = Once(REMEMBERED_RUNS)
        self._paces: Once[_Pace] = Once(REMEMBERED_RUNS)

    def require_fit(self, task: Task) -> None:
        if not task.fail_to_pass:
            raise DataError(f"task {task.id}: it has no FAIL_TO_PASS tests to run. Mine tasks with --validate.")
        plan_for(task)

    def judge(self, task: Task, changes: Sequence[FileChange]) -> CheckResult:
        plan = plan_for(task)
        gold = {file.path: Text.of(file.text or "") for file in plan.gold}
        test_paths = {test.partition("::")[0] for test in (*task.fail_to_pass, *task.pass_to_pass)}
        test_paths.update(file.path for file in plan.suite.tests)
        runtime = plan.suite.project.runtime
        test_paths -= {path for path in test_paths if is_source(path) and toolchain_for(runtime).inline_tests(path)}
        kept, violations = screen(changes, runtime, gold, frozenset(test_paths - gold.keys()))
        if violations:
            return cheated(tuple(violations))
        return self._blamed(task, as_files(kept))

    def run_visible(self, suite: Suite, changes: Sequence[File], argv: Sequence[str] = ()) -> SuiteRun:
        if not argv:
            return run_suite(self._executor, suite, changes)
        done = run_command(self._executor, suite, changes, argv)
        if done.exit_code == _NOT_FOUND and not changes:
            raise DataError(f"The test command cannot be run in the sandbox: {done.output[-300:].strip()}")
        ending = "It ran out of time." if done.timed_out else f"The exit code is {done.exit_code}."
        return SuiteRun.of_one(argv[-1], f"{done.output[-3_000:]}\n{ending}" if done.exit_code else "")

    def _blamed(self, task: Task, files: Sequence[File]) -> CheckResult:
        """A failure is the patch's only if the gold passes in the same way. No reply can sway that."""
        pace = self._paces.get(_key(task), lambda: self._first_pace(task))
        for suite in dict.fromkeys((pace.suite, pace.plain)):
            try:
                ran = self._ran(task, suite, files)
            except SandboxError as error:
                cause = "does not build" if isinstance(error, BuildError) else "brought the sandbox down"
                ran = _Ran(CheckResult(outcome=Outcome.UNRESOLVED, detail=f"The patch {cause}. {error}"))
            if ran.passed:
                return ran.result
            gold = self._ran(task, suite, plan_for(task).gold)
            if gold.passed:
                if pace.may_preload:
                    pace.suite, pace.may_preload = replace(suite, preload=gold.dependencies), False
                return ran.result
            pace.suite, pace.may_preload = pace.plain, False
        raise _gold_fails(task, gold.result)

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
        return _Pace(replace(plain, first=first), plain, may_preload=bool(task.clone))

    def _ran(self, task: Task, suite: Suite, files: Sequence[File]) -> _Ran:
        def run() -> _Ran:
            done = run_hidden_tests(self._executor, task, suite, files)
            return _Ran(tally(task, done, self._settings.rules), tuple(done.loaded.get("dependencies", ())))

        how = suite.project.runtime, suite.first, hash(suite.preload)
        return self._results.get((_key(task), how, key_of(files)), run)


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
    message = f"the gold patch does not pass here either. {gold.detail} {advice}\n{gold.output[-600:]}"
    return GoldFailsError(message.strip(), gold.results)
