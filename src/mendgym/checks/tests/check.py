"""Run a task's hidden tests, and add up their results."""

import hashlib
from collections.abc import Sequence

from mendgym.checks.model import REMEMBERED_RUNS, CheckResult, cheated
from mendgym.checks.plan import CLONE_ADVICE, plan_for
from mendgym.checks.tests.guard import screen
from mendgym.errors import DataError
from mendgym.once import Once
from mendgym.patch.change import FileChange
from mendgym.patch.model import clip
from mendgym.patch.text import Text
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File, SandboxError
from mendgym.task import Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.toolchains.running import as_files, run_command, run_suite
from mendgym.verdict import Outcome

_NOT_FOUND = 127
# The statuses that count for a FAIL_TO_PASS test, and for a PASS_TO_PASS test.
RULES = {
    "strict": ({"passed"}, {"passed"}),
    "swe-bench": ({"passed", "xfailed"}, {"passed", "xfailed", "skipped"}),
}


class HiddenTests:
    script = ""

    def __init__(self, executor: Executor, rules: str) -> None:
        self._executor, self._rules = executor, rules
        self._results: Once[CheckResult] = Once(REMEMBERED_RUNS)

    def require_fit(self, task: Task) -> None:
        if not task.fail_to_pass:
            raise DataError(f"task {task.id}: it has no FAIL_TO_PASS tests to run. Mine tasks with --validate.")
        plan_for(task)

    def judge(self, task: Task, changes: Sequence[FileChange]) -> CheckResult:
        plan = plan_for(task)
        gold = {file.path: Text.of(file.text or "") for file in plan.gold}
        test_paths = {test.partition("::")[0] for test in (*task.fail_to_pass, *task.pass_to_pass)}
        test_paths.update(file.path for file in plan.suite.tests)
        kept, violations = screen(changes, plan.suite.project.runtime, gold, frozenset(test_paths - gold.keys()))
        if violations:
            return cheated(tuple(violations))
        try:
            result = self._result(task, as_files(kept))
        except SandboxError as error:
            result = CheckResult(outcome=Outcome.UNRESOLVED, detail=f"The patch brought the sandbox down. {error}")
        if result.outcome is not Outcome.RESOLVED:
            self._require_gold_to_pass(task)
        return result

    def run_visible(self, suite: Suite, changes: Sequence[File], argv: Sequence[str] = ()) -> SuiteRun:
        if not argv:
            return run_suite(self._executor, suite, changes)
        done = run_command(self._executor, suite, changes, argv)
        if done.exit_code == _NOT_FOUND and not changes:
            raise DataError(f"The test command cannot be run in the sandbox: {done.output[-300:].strip()}")
        ending = "It ran out of time." if done.timed_out else f"The exit code is {done.exit_code}."
        return SuiteRun.of_one(argv[-1], f"{done.output[-3_000:]}\n{ending}" if done.exit_code else "")

    def _require_gold_to_pass(self, task: Task) -> None:
        """A failure is the patch's only if the gold passes here. No reply can sway that to dodge a penalty."""
        gold = self._result(task, plan_for(task).gold)
        if gold.outcome is not Outcome.RESOLVED:
            advice = "Check the interpreter and the limits."
            if task.base_commit and not task.clone:
                advice += f" {CLONE_ADVICE}"
            raise SandboxError(
                f"the gold patch does not pass here either. {gold.detail} {advice}\n{gold.output[-600:]}".strip()
            )

    def _result(self, task: Task, files: Sequence[File]) -> CheckResult:
        what = task.base_commit, task.files, task.test_patch, task.fail_to_pass, task.pass_to_pass, task.runtime
        key = hashlib.sha256(ascii((what, task.gold, files)).encode()).digest()
        return self._results.get(key, lambda: _tally(task, run_hidden_tests(self._executor, task, files), self._rules))


def run_hidden_tests(executor: Executor, task: Task, changes: Sequence[File]) -> SuiteRun:
    suite = plan_for(task).suite
    if toolchain_for(suite.project.runtime).picks_tests and not suite.targets:
        raise DataError(f"task {task.id}: neither its test ids nor its test patch name a test module to run.")
    return run_suite(executor, suite, changes)


def _tally(task: Task, run: SuiteRun, rules: str) -> CheckResult:
    if run.tampering:
        return cheated(run.tampering)
    to_fix, to_keep = ([run.result_of(test) for test in tests] for tests in (task.fail_to_pass, task.pass_to_pass))
    unfixed, broken = (
        [result for result in results if result.status not in counting]
        for results, counting in zip((to_fix, to_keep), RULES[rules], strict=True)
    )
    results = (*to_fix, *to_keep)
    # SWE-bench reads whatever was reported, however the run ended.
    fault = run.fault if rules == "strict" or run.timed_out else ""
    if not (fault or unfixed or broken):
        detail = f"All {len(results)} expected tests pass."
        return CheckResult(outcome=Outcome.RESOLVED, detail=detail, fixed=1.0, kept=1.0, results=results)
    detail = f"{len(to_fix) - len(unfixed)} of {len(to_fix)} fixed, {len(broken)} of {len(to_keep)} broken."
    if first := next(iter((*unfixed, *broken)), None):
        detail += f" {first.id}: {first.status}. {clip(_last_error(first.message))}".rstrip()
    return CheckResult(
        outcome=Outcome.TIMED_OUT if run.timed_out else Outcome.UNRESOLVED,
        detail=f"{fault} {detail}".lstrip(),
        fixed=0.0 if fault else 1 - len(unfixed) / len(to_fix),
        kept=0.0 if fault else 1 - len(broken) / max(1, len(to_keep)),
        results=results,
        output=run.output,
    )


def _last_error(message: str) -> str:
    lines = [line for line in message.split("\n") if line.strip()]
    marked = [line[1:].strip() for line in lines if line.startswith("E ")]
    return next(iter(marked or lines[-1:]), "")
