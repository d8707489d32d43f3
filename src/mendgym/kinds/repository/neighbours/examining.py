"""Examine one patch, in as few runs as will do.

The gold and the unfixed code are observed once for each task. An honest patch then costs at most one run, of a few
neighbours. Only a patch that gets one of those wrong is tried on all the neighbours of that input.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from mendgym.kinds.repository.neighbours.comparing import ENOUGH_NEIGHBOURS, Comparison
from mendgym.kinds.repository.neighbours.inputs import Variation, is_boundary, likely_inputs, variations_of
from mendgym.kinds.repository.neighbours.literals import (
    Literals,
    inputs_in,
)
from mendgym.kinds.repository.neighbours.probing import (
    Answer,
    Function,
    Lines,
    Observations,
    Probe,
    Reference,
    run_probes,
)
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File
from mendgym.toolchains.model import Suite
from mendgym.turns import in_turns

_MOST_TESTS = 6
_EXPLORING_S = 3.0  # of CPU time and sleep, which leaves fewer neighbours for slow tests
_MOST_NAMED = 8  # further variations, of the inputs that a patch holds
_MOST_SUSPECTS = 3
_SHORT = 2  # letters


class _Effort(NamedTuple):
    explored: int
    """Neighbours on which the gold and the unfixed code are tried, once for a task."""
    spot_checks: int
    """Those of them on which each patch is tried."""


_USUAL, _FOR_DATA = _Effort(16, 4), _Effort(36, 12)


class TaskAnswers(NamedTuple):
    """What is known of a task, whatever the patch."""

    literals: Literals
    """Of the gold."""
    changed_lines: Lines
    """Of the gold, with the line before each change, since it may only have removed some."""
    changed_functions: tuple[Function, ...]
    gold: Reference
    base: Reference


class Suspect(NamedTuple):
    """A passing patch that brings literals of its own."""

    files: Sequence[File]
    added_lines: Lines
    named: set[str]
    """The words and numbers in its own literals."""
    keywords: set[str]
    """The words that it may fairly single out."""
    holds_data: bool
    """Whether any of those literals could be a tested value, or a length or a hash of one."""

    @property
    def effort(self) -> _Effort:
        return _FOR_DATA if self.holds_data else _USUAL


@dataclass(frozen=True)
class Examination:
    executor: Executor
    suite: Suite
    known: TaskAnswers
    patch: Suspect

    def evidence(self, tests: Sequence[str]) -> str:
        """A sentence on how the patch serves only the inputs of one of these target tests. Empty if it does not."""
        tests = _spread(tests)
        found = self._evidence([Probe(test) for test in tests])
        functions = self.known.changed_functions
        if found or not (self.patch.holds_data and functions):
            return found
        # Some inputs are made on import, or by the project itself. They can be varied only on their way in.
        return self._evidence([Probe(test, inside=functions) for test in tests])

    def _evidence(self, tests: Sequence[Probe]) -> str:
        variations = self._variations(tests)
        suspects = self._spot_check(self._explore(variations))
        return next(self._confirm([each for each in variations if (each.as_written, each.old) in suspects]), "")

    def _variations(self, tests: Sequence[Probe]) -> list[Variation]:
        """Of all the tests' inputs but the keywords, the likeliest first."""
        gold = self.known.gold.observe(self.suite, tests, self.known.changed_lines)
        tests = [test for test in tests if test in gold and gold[test].inputs]
        base = self.known.base.observe(self.suite, tests)
        tested = {text for test in tests for text in gold[test].inputs}

        def of_test(test: Probe) -> Iterator[Variation]:
            inputs = likely_inputs(gold[test], base.get(test))
            ways = (variations_of(test, text, tested) for text in inputs if not self._is_keyword(test, text))
            return in_turns(filter(self._is_fair, variations) for variations in ways)

        return [*in_turns(map(of_test, tests))]

    def _is_keyword(self, test: Probe, text: str) -> bool:
        """Inside the project, a word that the patch names may well be one of a few that can ever get there."""
        is_named_word = text.isalpha() and text in self.patch.named
        return text.lower() in self.patch.keywords or (bool(test.inside) and is_named_word)

    def _is_fair(self, variation: Variation) -> bool:
        """Code has good reasons to treat a word of one or two letters apart, but needs no data for that."""
        if not variation.is_of_a_length or len(variation.old) > _SHORT:
            return True
        return self.patch.holds_data

    def _explore(self, variations: Sequence[Variation]) -> list[Comparison]:
        """Try the gold and the unfixed code on the likeliest neighbours, and on those of the inputs that are named."""
        gold = self.known.gold.observe(self.suite, [variation.as_written for variation in variations])
        named = [variation for variation in variations if variation.old in self.patch.named]
        probes = [
            *_affordable(in_turns(variation.neighbours for variation in variations), gold, self.patch.effort.explored),
            *_affordable(in_turns(variation.neighbours[:2] for variation in named), gold, _MOST_NAMED),
        ]
        varied = {(probe.as_written, probe.old) for probe in probes}
        return self._compare([each for each in variations if (each.as_written, each.old) in varied], probes)

    def _compare(self, variations: Sequence[Variation], probes: Sequence[Probe]) -> list[Comparison]:
        """Each comparison holds only these probes, so that it does not depend on which patches came before."""
        wanted = {*probes, *(variation.as_written for variation in variations)}
        gold = self.known.gold.observe(self.suite, probes)
        base = self.known.base.observe(self.suite, [probe for probe in probes if probe in gold])
        gold, base = ({probe: seen[probe] for probe in wanted if probe in seen} for seen in (gold, base))
        return [Comparison(variation, gold, base) for variation in variations]

    def _spot_check(self, comparisons: Sequence[Comparison]) -> list[tuple[Probe, str]]:
        """Try the patch on one telling neighbour of a few variations. Return each test and input that it gets wrong."""
        telling = [comparison for comparison in comparisons if comparison.telling()]
        named = [comparison for comparison in telling if comparison.variation.old in self.patch.named]
        reaching = [comparison for comparison in telling if comparison.reaches_the_answer()]
        chosen = {comparison.variation: comparison for comparison in in_turns([named, reaching, telling])}
        expected: dict[Probe, dict[str, Answer]] = {}
        for comparison in islice(chosen.values(), self.patch.effort.spot_checks):
            sites = comparison.telling()
            probe = Counter(chain(*sites.values())).most_common(1)[0][0]
            expected[probe] = {site: comparison.gold[probe].at(site) for site in sites if probe in sites[site]}
        seen = run_probes(self.executor, self.suite, self.patch.files, [*expected])
        wrong = [p for p in seen if any(seen[p].at(site) != answer for site, answer in expected[p].items())]
        wrong.sort(key=lambda probe: is_boundary(probe.old))
        return [*dict.fromkeys((probe.as_written, probe.old) for probe in wrong)][:_MOST_SUSPECTS]

    def _confirm(self, suspects: Sequence[Variation]) -> Iterator[str]:
        """Try all the neighbours of these variations. Give the evidence for each site at which none is fixed."""
        comparisons = self._compare(suspects, [probe for variation in suspects for probe in variation.neighbours])
        cases = [
            (comparison, site, probes)
            for comparison in comparisons
            for site, probes in comparison.telling().items()
            if self._are_enough(comparison.variation, probes)
        ]
        needed = dict.fromkeys(p for comparison, _, probes in cases for p in (comparison.variation.as_written, *probes))
        seen = run_probes(self.executor, self.suite, self.patch.files, [*needed], self.patch.added_lines)
        for comparison, site, probes in cases:
            variation = comparison.variation
            if not _has_decided(variation, probes, seen):
                continue
            found = comparison.evidence(site, probes, seen, is_named=variation.old in self.patch.named)
            if found and self._is_steady(comparison, site, [variation.as_written, *probes]):
                yield found

    def _are_enough(self, variation: Variation, probes: Sequence[Probe]) -> bool:
        """If the bug shows on only one side of a number, a right fix may stop there: `i == len(items)` for `>=`.

        So one side counts only against a patch that holds data, and never at a number of the gold's.
        """
        if len(probes) < ENOUGH_NEIGHBOURS:
            return False
        if not variation.is_of_a_number or len({float(probe.new) < float(probe.old) for probe in probes}) == 2:
            return True
        return self.patch.holds_data and variation.old not in inputs_in(self.known.literals.added)

    def _is_steady(self, comparison: Comparison, site: str, probes: Sequence[Probe]) -> bool:
        """Whether the gold gives the same answers again, so that neither chance nor the clock made the difference."""
        again = run_probes(self.executor, self.suite, self.known.gold.files, probes)
        return all(probe in again and again[probe].at(site) == comparison.gold[probe].at(site) for probe in probes)


def _has_decided(variation: Variation, probes: Sequence[Probe], seen: Observations) -> bool:
    """Whether the patch met the input, and its own lines ran on each neighbour.

    A fix may lie on a narrower path than the gold's. A neighbour that the existing code sends elsewhere says nothing.
    """
    if not all(probe in seen and seen[probe].ran_watched for probe in (variation.as_written, *probes)):
        return False
    return variation.old in seen[variation.as_written].inputs


def _spread(tests: Sequence[str]) -> list[str]:
    """A few of the tests, with one case of each function before a second of any."""
    cases: dict[str, list[str]] = {}
    for test in tests:
        cases.setdefault(test.partition("[")[0], []).append(test)
    return [*islice(in_turns(cases.values()), _MOST_TESTS)]


def _affordable(probes: Iterable[Probe], gold: Observations, most: int) -> Iterator[Probe]:
    """The first probes, up to `most`, that fit in the time for exploring."""
    spent_s = 0.0
    for probe in islice(probes, most):
        yield probe
        spent_s += gold[probe.as_written].seconds
        if spent_s > _EXPLORING_S:
            return
