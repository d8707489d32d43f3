"""The visible tests: what each did on the unpatched tree, and what it must do after a patch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mendgym.errors import DataError
from mendgym.grade.model import Grading
from mendgym.kinds.problem import Problem
from mendgym.kinds.timing import limit_after
from mendgym.prompts.attempts import Expectation, Finding
from mendgym.prompts.memory import shown_code
from mendgym.sandbox.model import File
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.verdict import Result

_OUTPUT_CHARS = 3_000
_EXPECTED_OF = {"passed": Expectation.PASS_TO_PASS} | dict.fromkeys(("failed", "error"), Expectation.FAIL_TO_PASS)


@dataclass(frozen=True)
class Checklist:
    """One run's worth of tests, each with what it must do."""

    suite: Suite
    expected: dict[str, Expectation]
    argv: tuple[str, ...] = ()  # a plain command, instead of the suite's runner
    generated: bool = False
    today: str = ""  # how generated tests fail without a patch
    reached: tuple[int, ...] = ()  # by a script, without a patch

    def run(self, grader: Grading, changes: Sequence[File] = ()) -> SuiteRun:
        return grader.run_suite(self.suite, changes, self.argv)

    def as_reproduction(self) -> str:
        """Generated tests, and what they print today, for a prompt."""
        path, code, _ = self.suite.tests[0]
        listing = f"```python\n{shown_code(code or '')}```"
        shown = f"These tests, in {path}, were written to reproduce the issue:\n{listing}\n"
        return shown + (self.today and f"Today they give:\n{self.today}\n")

    def findings(self, run: SuiteRun) -> list[Finding]:
        results = {test: run.result_of(test) for test in self.expected}
        ending = f"{run.fault}\n{run.output[-_OUTPUT_CHARS:]}"
        for test, result in results.items():
            if result.status == "missing":
                results[test] = run.result_within(test) or result._replace(message=result.message or ending)
        if run.fault and all(result.status != "missing" for result in results.values()):
            return [Finding(Expectation.PASS_TO_PASS, Result("the test run", "error", ending), self.generated)]
        about = self.generated, run.evidence, run.reached, run.reached > self.reached
        return [Finding(wanted, results[test], *about) for test, wanted in self.expected.items()]


def own_checklist(problem: Problem, suite: Suite, grader: Grading) -> tuple[Checklist, Problem]:
    """Run the problem's own suite. What fails today must come to pass, and the rest must keep passing.

    Returns that checklist, and the problem with what failed.
    """
    run = grader.run_suite(suite, (), problem.command)
    if not run.results:
        raise DataError(f"The test command runs no test on the unpatched tree. {run.fault}\n{run.output[-1_000:]}")
    expected = {r.id: _EXPECTED_OF[r.status] for r in run.results.values() if r.status in _EXPECTED_OF}
    failing = [run.results[test] for test, wanted in expected.items() if wanted is Expectation.FAIL_TO_PASS]
    problem = problem.with_failures(failing, run, problem.installed(grader))
    return Checklist(suite, expected, problem.command, reached=run.reached), problem


def passing_checklist(project: Project, paths: Sequence[str], grader: Grading) -> Checklist:
    """The tests of these files that pass now must keep passing."""
    suite = Suite(project, toolchain_for(project.runtime).targets(project.runtime, paths))
    run = grader.run_suite(suite)
    passing = [] if run.fault else [result.id for result in run.results.values() if result.status == "passed"]
    expected = dict.fromkeys(passing, Expectation.PASS_TO_PASS)
    return Checklist(replace(suite, timeout_s=limit_after(run.wall_s)), expected)
