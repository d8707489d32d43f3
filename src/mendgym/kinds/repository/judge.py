"""Judge a patch to a repository: screen it, run the hidden tests, and look further into a pass."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import filterfalse

from mendgym.candidates import Skip
from mendgym.errors import DataError
from mendgym.kinds.judge import REMEMBERED_RUNS, CheckResult, GoldFailsError, Judge, JudgeSettings, cheated
from mendgym.kinds.plan import as_changes, plan_for
from mendgym.kinds.repository.audit.suspects import special_cases
from mendgym.kinds.repository.early import EarlyWork
from mendgym.kinds.repository.guard import Screening, screen
from mendgym.kinds.repository.runs import HiddenTestRuns, task_key
from mendgym.kinds.repository.scrutiny import Scrutiny
from mendgym.kinds.repository.strength.check import check_strength
from mendgym.kinds.repository.validation import find_tests
from mendgym.kinds.repository.wider.index import index_of
from mendgym.kinds.repository.wider.indexing import with_wider_tests
from mendgym.once import Once
from mendgym.patch.change import FileChange
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, File
from mendgym.task import Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.additions import lacking
from mendgym.toolchains.model import BuildError, Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.toolchains.running import as_files, environment_for, run_command, run_suite
from mendgym.verdict import Outcome, Result

_NOT_FOUND = 127


class RepositoryJudge(Judge):
    def __init__(self, executor: Executor, settings: JudgeSettings) -> None:
        self._executor, self._runs = executor, HiddenTestRuns(executor, settings)
        self._scrutiny = Scrutiny(executor, settings, self._runs)
        self._other_versions: Once[str] = Once(REMEMBERED_RUNS)

    def require_fit(self, task: Task) -> None:
        if (reason := task.extra.get("similarity_only")) and not task.runtime.runner:
            raise DataError(f"task {task.id}: only similarity works for it, since {reason}. Leave --run out.")
        if not task.fail_to_pass:
            raise DataError(f"task {task.id}: it has no FAIL_TO_PASS tests to run. `mendgym validate` finds them.")
        plan_for(task)
        index_of(task)

    def judge(self, task: Task, changes: Sequence[FileChange], *, may_well_pass: bool = False) -> CheckResult:
        difference = self._other_versions.get(task_key(task), lambda: self._check_other_version(task))
        result = self._judge(task, changes, may_well_pass=may_well_pass)
        return replace(result, detail=f"{result.detail} {difference}") if difference else result

    def validate(self, task: Task, repeats: int) -> Task | Skip:
        found = find_tests(task, self._executor, repeats)
        if isinstance(found, Skip):
            return found
        indexed = with_wider_tests(found.task, found.gold_run, self._executor)
        return check_strength(indexed, found.gold_run.wall_s, self._executor, self._runs, self._is_resolved_by)

    def environment(self, project: Project) -> Environment:
        found = environment_for(self._executor, Suite(project), ())
        return toolchain_for(project.runtime).for_shell(found, project, self._executor)

    def run_suite(self, suite: Suite, changes: Sequence[File], argv: Sequence[str] = ()) -> SuiteRun:
        if not argv:
            return run_suite(self._executor, suite, changes)
        done = run_command(self._executor, suite, changes, argv)
        if done.exit_code == _NOT_FOUND and not changes:
            raise DataError(f"The test command cannot be run in the sandbox: {done.output[-300:].strip()}")
        ending = "It ran out of time." if done.timed_out else f"The exit code is {done.exit_code}."
        return SuiteRun.of_one(argv[-1], f"{done.output[-3_000:]}\n{ending}" if done.exit_code else "")

    def _is_resolved_by(self, task: Task, files: Sequence[File]) -> bool:
        return self._judge(task, as_changes(task.tree, files), may_well_pass=False).outcome is Outcome.RESOLVED

    def _judge(self, task: Task, changes: Sequence[FileChange], *, may_well_pass: bool) -> CheckResult:
        plan = plan_for(task)
        gold = plan.gold_texts
        test_paths = {test.partition("::")[0] for test in (*task.fail_to_pass, *task.pass_to_pass)}
        test_paths.update(file.path for file in plan.suite.tests)
        screened = screen(changes, plan.suite.project, gold, frozenset(test_paths - gold.keys()))
        if screened.violations:
            return cheated(tuple(screened.violations))

        with closing(self._scrutiny.early_work(task, screened.kept, screened.litter)) as early_work:
            return self._run(task, screened, early_work, may_well_pass=may_well_pass)

    def _run(self, task: Task, screened: Screening, early_work: EarlyWork, *, may_well_pass: bool) -> CheckResult:
        files = as_files(screened.kept)
        is_gold = set(files) == set(plan_for(task).gold)
        if may_well_pass and not is_gold:
            early_work.start()
        run = self._runs.run_with_gold_control(task, files)
        unfixed = self._runs.failing_without_fix(task)

        if tricks := [trick for path, found in screened.if_loaded.items() if run.loaded(path) for trick in found]:
            return cheated(tuple(tricks))
        if not run.passed:
            return _with_lacks_named(task, files, _without_free_passes(task, run.result, unfixed))
        if is_gold:
            return replace(run.result, audit="skipped")
        early_work.start()
        code = [change for change in screened.kept if change.path not in screened.litter]
        passed = replace(run.result, suspicions=(*special_cases(task, code),))
        return self._scrutiny.check(task, screened.kept, {*filterfalse(run.loaded, screened.litter)}, passed)

    def _check_other_version(self, task: Task) -> str:
        """If the tools are of another version than at validation, check that the task still holds, and name both.

        Raises `GoldFailsError` if the gold fails under this version, or a target test passes without a fix.
        """
        plan = plan_for(task)
        project = plan.suite.project
        difference = toolchain_for(project.runtime).version_difference(project, self._executor)
        if not difference:
            return ""
        try:
            self._runs.run_with_gold_control(task, plan.gold)
            unfixed = self._runs.failing_without_fix(task)
        except GoldFailsError as error:
            raise GoldFailsError(f"{difference} With that, {error}", error.results) from error
        except (BuildError, DataError) as error:
            raise GoldFailsError(f"{difference} {error}") from error
        if len(unfixed) < len(task.fail_to_pass):
            raise GoldFailsError(f"{difference} With that, some of its FAIL_TO_PASS tests pass without any fix.")
        return difference


def _with_lacks_named(task: Task, files: Sequence[File], failed: CheckResult) -> CheckResult:
    plan = plan_for(task)
    if not (wanted := lacking(files, plan.gold, plan.suite.project)):
        return failed
    lack = (
        f"The patch asks for {', '.join(wanted.values())}, which the real fix does not. Nothing is fetched for a patch."
    )
    return replace(failed, detail=f"{lack} {failed.detail}")


def _without_free_passes(task: Task, result: CheckResult, unfixed: Sequence[Result]) -> CheckResult:
    """A target that passes without any fix is no progress."""
    still_failing = (1 - result.fixed) * len(task.fail_to_pass)
    return replace(result, fixed=max(0.0, 1 - still_failing / len(unfixed)))
