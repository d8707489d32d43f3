"""Find by running them which tests a task's gold patch fixes, and which it keeps."""

from dataclasses import replace

from mendgym.checks.plan import plan_for
from mendgym.checks.tests.check import run_hidden_tests
from mendgym.errors import DataError
from mendgym.grade.grader import Grader
from mendgym.sandbox.model import SandboxError
from mendgym.sources.candidates import Skip
from mendgym.task import Task
from mendgym.toolchains.model import BuildError
from mendgym.toolchains.results import SuiteRun


def validate(task: Task, grader: Grader, repeats: int) -> Task | Skip:
    """The task with the tests that behaved the same way `repeats` times, before the gold patch and after it.

    If the task already lists tests, only those are considered. Raises `SandboxError` if nothing can be run.
    """
    before: list[SuiteRun] = []
    after: list[SuiteRun] = []
    try:
        plan = plan_for(task)
        for _ in range(repeats):
            after.append(run := run_hidden_tests(grader.executor, task, plan.gold))
            if run.output.rstrip().endswith("No module named 'pytest'"):
                raise SandboxError("The interpreter for the tests has no pytest. Install it there, or pass --runner.")
            if run.fault or run.tampering or not any(result.status == "passed" for result in run.results.values()):
                return Skip(
                    "tests time out" if run.timed_out else "tests do not run after the fix",
                    run.fault + run.output[-300:],
                )
            before.append(run_hidden_tests(grader.executor, task, ()))
            tests = [*task.fail_to_pass, *task.pass_to_pass] or [*after[0].results]
            fixed, kept, flaky = _sorted_tests(tests, before, after)
            if not fixed:
                return Skip("only flaky tests change" if flaky else "no test goes from failing to passing")
    except BuildError as error:
        return Skip("environment does not build", str(error))
    except DataError as error:
        return Skip("nothing to run", str(error))
    extra = {**task.extra, "flaky_tests": flaky}
    runtime = replace(plan.suite.project.runtime, targets=plan.suite.targets, references=task.runtime.references)
    return replace(task, fail_to_pass=tuple(fixed), pass_to_pass=tuple(kept), runtime=runtime, extra=extra)


def _sorted_tests(
    tests: list[str], before: list[SuiteRun], after: list[SuiteRun]
) -> tuple[list[str], list[str], list[str]]:
    fixed: list[str] = []
    kept: list[str] = []
    flaky = []
    for test in tests:
        was, now = ({run.result_of(test).status == "passed" for run in runs} for runs in (before, after))
        if len(was) > 1 or len(now) > 1:
            flaky.append(test)
        elif now == {True}:
            (kept if was == {True} else fixed).append(test)
    return fixed, kept, flaky
