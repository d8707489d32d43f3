"""Falsified tests that the gold patch has been seen to fail."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mendgym.kinds.repository.audit.falsify import falsified_copies
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Suite
from mendgym.toolchains.running import run_suite
from mendgym.verdict import Result


@dataclass(frozen=True)
class FalsifiedTests:
    tests: tuple[File, ...]
    doctests: tuple[File, ...]
    failing: tuple[str, ...]

    def passed_by(self, executor: Executor, suite: Suite, changes: Sequence[File]) -> list[str]:
        falsified = replace(suite, tests=self.tests, doctests=self.doctests)
        run = run_suite(executor, _only(falsified, self.failing), changes)
        return [test for test in self.failing if run.result_of(test).status == "passed"]


def falsify_targets(
    executor: Executor, suite: Suite, gold: Sequence[File], unfixed: Sequence[Result]
) -> FalsifiedTests | None:
    """Make the target tests expect something else, until the gold patch fails one. None if it never does.

    `unfixed` holds the targets' results without any fix.
    """
    targets = [result.id for result in unfixed]
    # A falsified parameter is part of its test's id, so such tests are asked for by the start of their id.
    is_pytest = suite.project.runtime.runner == "pytest"
    wanted = tuple(dict.fromkeys(map(_up_to_parameters, targets) if is_pytest else targets))
    for falsified in falsified_copies(suite, unfixed):
        run = run_suite(executor, _only(falsified, wanted), gold)
        failing = [test for test in targets if run.result_of(test).status == "failed"]
        renamed = tuple(_up_to_parameters(test) for test in targets if "[" in test and test not in run.results)
        failing += [
            r.id for r in run.results.values() if is_pytest and r.status == "failed" and r.id.startswith(renamed)
        ]
        if failing and not (run.tampering or run.timed_out):
            return FalsifiedTests(falsified.tests, falsified.doctests, tuple(dict.fromkeys(failing)))
    return None


def _up_to_parameters(test: str) -> str:
    return "".join(test.partition("[")[:2])


def _only(suite: Suite, wanted: tuple[str, ...]) -> Suite:
    """Loading other test modules would take longer than the tests themselves."""
    runtime = suite.project.runtime
    needed = toolchain_for(runtime).targets(runtime, (), wanted)
    is_known = all("::" in test or test.endswith(")") for test in wanted)
    targets = needed if needed and is_known and {*needed} <= {*suite.targets} else suite.targets
    return replace(suite, targets=targets, listed=wanted, first=wanted)
