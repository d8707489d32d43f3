"""Find by running tests which bugs make sound tasks.

A bug is first tried on a few of the tests that reach it. If some fail, those are run again, along with the sentinels
that reach it. Tests that do not reach it cannot notice it, so they are never run.
"""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from mendgym.candidates import Skip
from mendgym.factory.bugs import Bug
from mendgym.factory.codebase import Codebase, ids_of
from mendgym.factory.definitions import Failure
from mendgym.factory.running import Trial, TrialRun, TrialRunner
from mendgym.kinds.repository.record import Group
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.results import SuiteRun

Item = TypeVar("Item")

UNREACHED = Skip("no test reaches it")
UNNOTICED = Skip("no test notices it")
HANGS = Skip("hangs")
CRASHES = Skip("crashes the test runner")
DOES_NOT_LOAD = Skip("breaks an import or the build")
TOO_BROAD = Skip("breaks most of the suite")
FLAKY = Skip("flaky")

_PROBED_GROUPS, _PROBED_UNITS = 40, 3
_MOST_REPEATED, _MOST_NEIGHBOURS, _MOST_CONFIRMED = 16, 16, 3
_MOST = 0.5  # of the suite


@dataclass(eq=False)
class Case:
    """One bug on its way through the trials."""

    id: str
    bug: Bug
    parts: Sequence["Case"] = ()
    """The bugs that it joins, each of which has passed its own trials."""
    skip: Skip | None = None
    reaching: list[Group] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    """The tests that failed twice."""
    fail_to_pass: list[str] = field(default_factory=list)
    pass_to_pass: list[str] = field(default_factory=list)


def try_all(cases: Sequence[Case], codebase: Codebase, runner: TrialRunner) -> None:
    """Give each case its tests, or else the reason to skip it."""
    for case in cases:
        case.reaching = codebase.reaching(case.bug.splices)
        case.skip = None if case.reaching else UNREACHED
    cases = [case for case in cases if not case.skip]
    probes = [Trial(case.bug.splices, tuple(_probe(case, codebase))) for case in cases]
    for case, probe, (run, _) in zip(cases, probes, runner.run_all(probes), strict=True):
        case.skip = _after_probe(case, probe, run, codebase)

    cases = [case for case in cases if not case.skip]
    repeats = [Trial(case.bug.splices, _repeated(case, codebase)) for case in cases]
    # Without the bug, the same tests must pass. Some only do after others have run.
    needs_control = not toolchain_for(codebase.project.runtime).measures_alone
    controls = [Trial((), tuple(failure.id for failure in case.failures)) for case in cases if needs_control]
    runs = runner.run_all([*repeats, *controls])
    for case, repeat, repeated in zip(cases, repeats, runs, strict=False):
        case.skip = _after_repeat(case, repeat, repeated.run, codebase) or _confirm(case, repeated, runner)
    for case, control, (run, _) in zip(cases, controls, runs[len(cases) :], strict=False):
        if not case.skip and any(run.result_of(test).status != "passed" for test in control.tests):
            case.skip = FLAKY


def _probe(case: Case, codebase: Codebase) -> list[str]:
    """Tests from the files in which most reach the bug: the most narrowly aimed ones, and as many others at random.

    For joined bugs, they are those that each part fails. If failing tests are to be hidden, all must be found.
    """
    if case.parts and not codebase.hides_tests:
        known = (_spread(part.failures, _MOST_REPEATED // 2) for part in case.parts)
        return [*dict.fromkeys(failure.id for failures in known for failure in failures)]
    groups = case.reaching
    if all(group.lines is not None for group in groups) and not codebase.hides_tests:
        weights = Counter(_unit_of(group) for group in groups for _ in group.tests)
        units = {unit for unit, _ in weights.most_common(_PROBED_UNITS)}
        groups = sorted((group for group in groups if _unit_of(group) in units), key=_breadth)
        narrow, others = groups[: _PROBED_GROUPS // 2], groups[_PROBED_GROUPS // 2 :]
        groups = narrow + random.Random(ascii(case.bug)).sample(others, min(len(others), _PROBED_GROUPS // 2))
    return [test for group in groups for test in group.tests]


def _after_probe(case: Case, probe: Trial, run: SuiteRun, codebase: Codebase) -> Skip | None:
    if skip := _fault_of(run, probe):
        return skip
    results = [run.result_of(test) for test in probe.tests]
    failed = [result for result in results if result.status in ("failed", "error")]
    if not failed:
        return UNNOTICED
    reaching = sum(len(group.tests) for group in case.reaching)
    is_a_sample = codebase.hides_tests or not case.parts
    if is_a_sample and len(failed) / len(results) * reaching > _MOST * max(2, codebase.test_count):
        return TOO_BROAD
    kept = failed if codebase.hides_tests or case.parts else _spread(failed, _MOST_REPEATED)
    case.failures = [Failure(result.id, result.message) for result in kept]
    case.pass_to_pass = _spread([result.id for result in results if result.status == "passed"], _MOST_NEIGHBOURS)
    return None


def _repeated(case: Case, codebase: Codebase) -> tuple[str, ...]:
    reaching = {group.tests for group in case.reaching}
    sentinels = ids_of(group for group in codebase.sentinels if group.tests in reaching)
    return tuple(dict.fromkeys([*(failure.id for failure in case.failures), *sentinels]))


def _after_repeat(case: Case, repeat: Trial, run: SuiteRun, codebase: Codebase) -> Skip | None:
    if skip := _fault_of(run, repeat):
        return skip
    failing = [test for test in repeat.tests if run.result_of(test).status != "passed"]
    if not {failure.id for failure in case.failures} <= {*failing} or {*case.pass_to_pass} & {*failing}:
        return FLAKY
    if _share_failing(codebase.sentinels, run) > _MOST:
        return TOO_BROAD
    case.failures = [failure._replace(again=run.result_of(failure.id).message) for failure in case.failures]
    case.fail_to_pass = failing
    case.pass_to_pass = sorted({*ids_of(codebase.sentinels), *case.pass_to_pass} - {*failing})
    return None


def _confirm(case: Case, repeated: TrialRun, runner: TrialRunner) -> Skip | None:
    """A bug that was only swapped in must also fail a test when its files are really written."""
    if not repeated.was_swapped:
        return None
    file = case.failures[0].id.partition("::")[0]
    tests = [failure.id for failure in case.failures if failure.id.startswith(f"{file}::")][:_MOST_CONFIRMED]
    run = runner.run(trial := Trial(case.bug.splices, tuple(tests)))
    if skip := _fault_of(run, trial):
        return skip
    return FLAKY if any(run.result_of(test).status == "passed" for test in tests) else None


def _fault_of(run: SuiteRun, trial: Trial) -> Skip | None:
    """A test may also be missing because its parent test stopped early, or because the bug has changed its id."""
    if run.timed_out:
        return HANGS
    has_load_error = any(result.status == "error" and "::" not in result.id for result in run.results.values())
    if all(run.result_of(test).status == "missing" for test in trial.tests):
        return DOES_NOT_LOAD
    if has_load_error and any(run.result_of(test).status == "missing" for test in trial.tests):
        return DOES_NOT_LOAD
    return CRASHES if run.fault or run.tampering else None


def _share_failing(groups: Sequence[Group], run: SuiteRun) -> float:
    """Those of their tests that were not run do not reach the bug."""
    tests = [test for group in groups for test in group.tests]
    return sum(test in run.results and run.results[test].status != "passed" for test in tests) / max(2, len(tests))


def _unit_of(group: Group) -> str:
    """The file or package of its tests, which takes longer to load or compile than they take to run."""
    return group.tests[0].partition("::")[0] if "::" in group.tests[0] else group.tests[0].rsplit(".", 2)[0]


def _breadth(group: Group) -> int:
    return sum(bits.bit_count() for bits in (group.lines or {}).values())


def _spread(items: list[Item], most: int) -> list[Item]:
    return items[:: -(-len(items) // most)] if items else []
