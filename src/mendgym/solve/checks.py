"""The visible checks: what each did on the unpatched tree, and what it must do after a patch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from mendgym.errors import DataError
from mendgym.grade.bench import Bench, Plan
from mendgym.grade.intent import SCRIPT, Rig
from mendgym.grade.testrun import SuiteRun
from mendgym.sandbox.model import File
from mendgym.solve.problem import Problem
from mendgym.task import Runtime
from mendgym.verdict import Result

_OUTPUT_CHARS = 3_000
_NOT_FOUND = 127


class Role(StrEnum):
    FAIL_TO_PASS = "fail-to-pass"
    PASS_TO_PASS = "pass-to-pass"
    PASS_TO_FAIL = "pass-to-fail"


class Finding(NamedTuple):
    """What one check did with a patch."""

    role: Role
    result: Result
    generated: bool

    @property
    def holds(self) -> bool:
        # A test that no longer even loads has not shown that the wrong behaviour is gone.
        return self.result.status in (("failed", "error") if self.role is Role.PASS_TO_FAIL else ("passed",))


@dataclass(frozen=True)
class Suite:
    """One run's worth of checks."""

    plan: Plan
    roles: dict[str, Role]
    argv: tuple[str, ...] = ()  # a plain command, instead of the plan's test runner
    generated: bool = False


@dataclass(frozen=True)
class Checker:
    bench: Bench
    rig: Rig

    def run(self, suite: Suite, changes: Sequence[File]) -> SuiteRun:
        if suite.plan.runtime.runner == "training":
            run = self.rig.run({file.path: file.text or "" for file in (*suite.plan.base, *changes)}.get(SCRIPT, ""))
            return _single(
                SCRIPT, run.failure or ("" if run.steps else "The script takes no training step."), run.tampering
            )
        if not suite.argv:
            return self.bench.run_suite(suite.plan, changes)
        done = self.bench.run_command(suite.plan, changes, suite.argv)
        if done.exit_code == _NOT_FOUND and not changes:
            raise DataError(f"The test command cannot be run in the sandbox: {done.output[-300:].strip()}")
        ending = "It ran out of time." if done.timed_out else f"The exit code is {done.exit_code}."
        return _single(suite.argv[-1], f"{done.output[-_OUTPUT_CHARS:]}\n{ending}" if done.exit_code else "")

    def findings(self, suite: Suite, changes: Sequence[File]) -> tuple[list[Finding], tuple[str, ...]]:
        """Each check's result, and any tampering."""
        run = self.run(suite, changes)
        results = {test: run.result_of(test) for test in suite.roles}
        ending = f"{run.fault}\n{run.output[-_OUTPUT_CHARS:]}"
        for test, result in results.items():
            if _is_module(test) and result.status == "missing":  # it failed to load before: now its tests count
                held = [r for r in run.results.values() if r.id.startswith(test.rpartition("_FailedTest.")[2])]
                results[test] = next(
                    (r for r in held if r.status not in ("passed", "xfailed")), held[0] if held else result
                )
            elif result.status == "missing" and not result.message:
                results[test] = result._replace(message=ending)
        if run.fault and all(result.status != "missing" for result in results.values()):
            unfinished = Result("the test run", "error", ending)
            return [Finding(Role.PASS_TO_PASS, unfinished, suite.generated)], run.tampering
        return [Finding(role, results[test], suite.generated) for test, role in suite.roles.items()], run.tampering

    def own_suite(self, problem: Problem) -> tuple[Suite, SuiteRun]:
        """The user's command: what fails on the unpatched tree must come to pass, and the rest must keep passing."""
        suite = Suite(replace(problem.plan, runtime=problem.suite or problem.plan.runtime), {}, problem.command)
        run = self.run(suite, ())
        roles = {"passed": Role.PASS_TO_PASS, "failed": Role.FAIL_TO_PASS, "error": Role.FAIL_TO_PASS}
        if not run.results:
            raise DataError(f"The test command runs no test on the unpatched tree. {run.fault}\n{run.output[-1_000:]}")
        return replace(suite, roles={r.id: roles[r.status] for r in run.results.values() if r.status in roles}), run

    def passing_suite(self, plan: Plan, runtime: Runtime) -> Suite:
        """Existing tests: those that pass now must keep passing."""
        suite = Suite(replace(plan, runtime=runtime), {})
        run = self.run(suite, ())
        passing = [] if run.fault else [result.id for result in run.results.values() if result.status == "passed"]
        return replace(suite, roles=dict.fromkeys(passing, Role.PASS_TO_PASS))


def _is_module(test_id: str) -> bool:
    return "_FailedTest." in test_id or (test_id.endswith(".py") and "::" not in test_id)


def _single(name: str, failure: str, tampering: tuple[str, ...] = ()) -> SuiteRun:
    result = Result(name, "error", failure.strip()) if failure else Result(name, "passed")
    return SuiteRun({name: result}, {}, tampering, "", False, "")
