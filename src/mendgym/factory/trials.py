"""Find by running tests which bugs make sound tasks.

A bug is first tried on a few of the tests that reach it. If some fail, those are run again, along with the sentinels
that may notice it. The other tests are never run.
"""

import math
import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from mendgym.candidates import Skip
from mendgym.factory.bugs import Bug
from mendgym.factory.codebase import Codebase
from mendgym.factory.definitions import Failure
from mendgym.factory.running import Trial, TrialRun, TrialRunner
from mendgym.factory.sentinels import ids_of
from mendgym.kinds.repository.record import Group
from mendgym.toolchains.results import SuiteRun
from mendgym.verdict import Result

Item = TypeVar("Item")

UNREACHED = Skip("no test reaches it")
UNNOTICED = Skip("no test notices it")
HANGS = Skip("hangs")
CRASHES = Skip("crashes the test runner")
DOES_NOT_LOAD = Skip("breaks an import or the build")
TOO_BROAD = Skip("breaks most of the suite")
FLAKY = Skip("flaky")

_PROBED_GROUPS, _PROBED_UNITS, _MOST_HEAVY = 32, 3, 2
_ENOUGH, _MOST_REPEATED, _MOST_NEIGHBOURS = 6, 12, 12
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
    dependent: frozenset[str] = frozenset()
    """As in `TrialRun`. The task lists none of them."""
    probed: Mapping[str, Result] = field(default_factory=dict)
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
    probes = [_probe(case, codebase) for case in cases]
    repeated: dict[Case, TrialRun] = {}
    for case, probe, (run, _, dependent) in zip(cases, probes, runner.run_all(probes), strict=True):
        case.dependent = dependent
        case.skip = _after_probe(case, probe, run, codebase)
        if run.again:
            repeated[case] = TrialRun(run.again, was_swapped=False)

    cases = [case for case in cases if not case.skip]
    repeats = {case: _repeat(case, codebase) for case in cases}
    left = [case for case in cases if case not in repeated]
    repeated |= zip(left, runner.run_all([repeats[case] for case in left]), strict=True)
    for case in cases:
        case.dependent |= repeated[case].dependent
        case.skip = _after_repeat(case, repeats[case], repeated[case].run, codebase)
        case.skip = case.skip or _confirm(case, repeated[case], runner)


def _probe(case: Case, codebase: Codebase) -> Trial:
    """For joined bugs, it has tests that each part fails. If failing tests are to be hidden, all must be found."""
    enough = 0
    if codebase.hides_tests or any(group.lines is None for group in case.reaching):
        tests = [test for group in _at_risk(codebase.record.groups, case, codebase) for test in group.tests]
    elif case.parts:
        tests = [failure.id for part in case.parts for failure in _spread(part.failures, _ENOUGH // 2)]
    else:
        tests, enough = [test for group in _likeliest(case) for test in group.tests], _ENOUGH
    return Trial(case.bug.splices, tuple(dict.fromkeys(tests)), enough, then=_sentinels_for(case, codebase, tests))


def _likeliest(case: Case) -> list[Group]:
    """From the files in which most tests reach the bug: the most narrowly aimed ones, and as many others at random."""
    groups = [group for group in case.reaching if not group.is_heavy] or case.reaching[:_MOST_HEAVY]
    weights = Counter(_unit_of(group.tests[0]) for group in groups for _ in group.tests)
    units = {unit for unit, _ in weights.most_common(_PROBED_UNITS)}
    groups = sorted((group for group in groups if _unit_of(group.tests[0]) in units), key=_breadth)
    narrow, others = groups[: _PROBED_GROUPS // 2], groups[_PROBED_GROUPS // 2 :]
    return narrow + random.Random(ascii(case.bug)).sample(others, min(len(others), _PROBED_GROUPS // 2))


def _after_probe(case: Case, probe: Trial, run: SuiteRun, codebase: Codebase) -> Skip | None:
    if skip := _fault_of(run, probe):
        return skip
    results = [run.results[test] for test in probe.tests if test in run.results and test not in case.dependent]
    failed = [result for result in results if result.status in ("failed", "error")]
    if not failed:
        return UNNOTICED
    reaching = sum(len(group.tests) for group in case.reaching)
    is_a_sample = codebase.hides_tests or not case.parts
    if is_a_sample and len(failed) / len(results) * reaching > _MOST * max(2, codebase.test_count):
        return TOO_BROAD
    kept = failed if codebase.hides_tests or case.parts else _spread(failed, _MOST_REPEATED)
    case.probed = {result.id: result for result in results}
    case.failures = [Failure(result.id, result.message) for result in kept]
    case.pass_to_pass = _spread([result.id for result in results if result.status == "passed"], _MOST_NEIGHBOURS)
    return None


def _at_risk(groups: Iterable[Group], case: Case, codebase: Codebase) -> list[Group]:
    """Those that may notice the bug.

    A test may also depend on a line without reaching it: if that runs on import, or fills a cache in an earlier test.
    """
    if codebase.runs_on_import(case.bug.splices):
        return list(groups)
    reaching = {group.tests for group in case.reaching}
    failed = set() if codebase.toolchain.measures_alone else {failure.id for failure in case.failures}
    fillers = [group for group in case.reaching if not failed.isdisjoint(group.tests)]
    return [g for g in groups if g.tests in reaching or any(_may_use_cache_of(filler, g) for filler in fillers)]


def _may_use_cache_of(filler: Group, group: Group) -> bool:
    """It then runs some of the same code on its way to the cache, or no code at all. A heavy one is not worth a try."""
    if group.is_heavy or _unit_of(group.tests[0]) != _unit_of(filler.tests[0]):
        return False
    return group.reaches(filler.lines or {}) or not _breadth(group)


def _sentinels_for(case: Case, codebase: Codebase, probed: Iterable[str]) -> tuple[str, ...]:
    """Those at risk that the probe leaves out."""
    known = set(probed)
    left_out = (group for group in _at_risk(codebase.sentinels, case, codebase) if not known.issuperset(group.tests))
    return tuple(test for group in left_out for test in group.tests)


def _repeat(case: Case, codebase: Codebase) -> Trial:
    failed = (failure.id for failure in case.failures)
    return Trial(case.bug.splices, tuple(dict.fromkeys([*failed, *_sentinels_for(case, codebase, case.probed)])))


def _after_repeat(case: Case, repeat: Trial, run: SuiteRun, codebase: Codebase) -> Skip | None:
    if skip := _fault_of(run, repeat):
        return skip
    results = {**case.probed, **run.results}
    if any(results[test].status != result.status for test, result in case.probed.items() if test not in case.dependent):
        return FLAKY
    if any(failure.id not in run.results for failure in case.failures):
        return FLAKY
    passed = {test for test, result in results.items() if result.status == "passed"} | case.dependent
    hurt = [group for group in _at_risk(codebase.sentinels, case, codebase) if not passed.issuperset(group.tests)]
    broken = [test for group in hurt for test in group.tests if test not in passed]
    if len(broken) > _MOST * max(2, sum(len(group.tests) for group in codebase.sentinels)):
        return TOO_BROAD
    case.failures = [failure._replace(again=run.results[failure.id].message) for failure in case.failures]
    failing = [*(failure.id for failure in case.failures), *(test for test in ids_of(hurt) if test not in passed)]
    case.fail_to_pass = [*dict.fromkeys(failing)]
    case.pass_to_pass = sorted({*ids_of(codebase.sentinels), *case.pass_to_pass}.difference(failing, case.dependent))
    return None


def _confirm(case: Case, repeated: TrialRun, runner: TrialRunner) -> Skip | None:
    """A bug that was only swapped in must also fail a test when its files are really written.

    The parts of a joined bug have shown that already.
    """
    if case.parts or not repeated.was_swapped:
        return None
    run = runner.run(trial := Trial(case.bug.splices, (case.failures[0].id,)))
    if skip := _fault_of(run, trial):
        return skip
    return FLAKY if any(run.result_of(test).status == "passed" for test in trial.tests) else None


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


def _unit_of(test: str) -> str:
    """Its file or package, which takes longer to load or compile than most tests take to run."""
    return test.partition("::")[0] if "::" in test else test.rsplit(".", 2)[0]


def _breadth(group: Group) -> int:
    return sum(bits.bit_count() for bits in (group.lines or {}).values())


def _spread(items: list[Item], most: int) -> list[Item]:
    return items[:: math.ceil(len(items) / most)] if items else []
