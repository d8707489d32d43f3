"""The visible tests: what each did on the unpatched tree, and what it must do after a patch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from mendgym.episodes.problem import Problem
from mendgym.errors import DataError
from mendgym.grade.grader import Grader
from mendgym.kinds.timing import limit_after
from mendgym.sandbox.model import File
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.evidence import Evidence
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.verdict import Result

_OUTPUT_CHARS = 3_000


class Expectation(StrEnum):
    FAIL_TO_PASS = "fail-to-pass"
    PASS_TO_PASS = "pass-to-pass"
    PASS_TO_FAIL = "pass-to-fail"


_EXPECTED_OF = {"passed": Expectation.PASS_TO_PASS} | dict.fromkeys(("failed", "error"), Expectation.FAIL_TO_PASS)


class Finding(NamedTuple):
    """What one test did with a patch."""

    expected: Expectation
    result: Result
    generated: bool
    evidence: Evidence = Evidence()
    reached: tuple[int, ...] = ()
    """For a script: more the further it got."""
    is_further: bool = False
    """Than without a patch."""

    @property
    def holds(self) -> bool:
        # A test that no longer even loads has not shown that the wrong behaviour is gone.
        return self.result.status in (("failed", "error") if self.expected is Expectation.PASS_TO_FAIL else ("passed",))


@dataclass(frozen=True)
class Checklist:
    """One run's worth of tests, each with what it must do."""

    suite: Suite
    expected: dict[str, Expectation]
    argv: tuple[str, ...] = ()  # a plain command, instead of the suite's runner
    generated: bool = False
    today: str = ""  # how generated tests fail without a patch
    reached: tuple[int, ...] = ()  # by a script, without a patch

    def run(self, grader: Grader, changes: Sequence[File] = ()) -> SuiteRun:
        return grader.check_for(self.suite.project.runtime).run_visible(self.suite, changes, self.argv)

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


def own_checklist(problem: Problem, grader: Grader) -> tuple[Checklist, list[Result], Evidence]:
    """The user's command, and what of it fails today. That must come to pass, and the rest must keep passing."""
    runtime = problem.own_tests or problem.project.runtime
    suite = Suite(replace(problem.project, runtime=runtime), runtime.targets, old_python=problem.old_python)
    checklist = Checklist(replace(suite, may_drop_packages=bool(problem.statement)), {}, problem.command)
    run = checklist.run(grader)
    if not run.results:
        raise DataError(f"The test command runs no test on the unpatched tree. {run.fault}\n{run.output[-1_000:]}")
    expected = {r.id: _EXPECTED_OF[r.status] for r in run.results.values() if r.status in _EXPECTED_OF}
    failing = [run.results[test] for test, wanted in expected.items() if wanted is Expectation.FAIL_TO_PASS]
    return replace(checklist, expected=expected, reached=run.reached), failing, run.evidence


def passing_checklist(project: Project, paths: Sequence[str], grader: Grader) -> Checklist:
    """The tests of these files that pass now must keep passing."""
    checklist = Checklist(Suite(project, toolchain_for(project.runtime).targets(project.runtime, paths)), {})
    run = checklist.run(grader)
    passing = [] if run.fault else [result.id for result in run.results.values() if result.status == "passed"]
    checklist = replace(checklist, suite=replace(checklist.suite, timeout_s=limit_after(run.wall_s)))
    return replace(checklist, expected=dict.fromkeys(passing, Expectation.PASS_TO_PASS))
