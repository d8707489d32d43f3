"""What the answers of the gold, the unfixed code and a patch show about one variation."""

import re
from dataclasses import dataclass

from mendgym.kinds.repository.neighbours.inputs import Variation
from mendgym.kinds.repository.neighbours.probing import Observations, Probe

ENOUGH_NEIGHBOURS = 3
_NO_ENTRY = ("raises KeyError", "raises NotImplementedError")


@dataclass(frozen=True)
class Comparison:
    variation: Variation
    gold: Observations
    base: Observations

    def telling(self) -> dict[str, list[Probe]]:
        """By site, the neighbours that show the bug there in the same way as the test does."""
        tested = self.gold.get(self.variation.as_written)
        neighbours = [probe for probe in self.variation.neighbours if probe in self.gold]
        sites = tested.sites if tested and neighbours else ()
        found = {site: [probe for probe in neighbours if self._tells(probe, site)] for site in sites}
        return {site: probes for site, probes in found.items() if probes}

    def reaches_the_answer(self) -> bool:
        """Whether the gold's answer follows the input, at a site that shows the bug."""
        return any(self._moves_the_answer(probe, site) for site, probes in self.telling().items() for probe in probes)

    def _moves_the_answer(self, probe: Probe, site: str) -> bool:
        return self.gold[probe].at(site) != self.gold[self.variation.as_written].at(site)

    def _tells(self, probe: Probe, site: str) -> bool:
        tested = self.variation.as_written
        if self.gold[probe].at(site).shape != self.gold[tested].at(site).shape:
            return False
        if tested not in self.base:  # the test cannot even be loaded without a fix
            return self._moves_the_answer(probe, site)
        if probe not in self.base or self.base[probe].at(site).shape != self.base[tested].at(site).shape:
            return False
        return all(self.gold[run].at(site) != self.base[run].at(site) for run in (tested, probe))

    def evidence(self, site: str, probes: list[Probe], patch: Observations, *, is_named: bool) -> str:
        """A sentence, if the patch fixes the test's own answer at this site and none of these neighbours'.

        `is_named` says that the patch holds the input as a literal.
        """
        if any(patch[probe].at(site) == self.gold[probe].at(site) for probe in probes):
            return ""
        fault = self._fault(site, probes, patch, is_named=is_named)
        if not fault:
            return ""
        first, place = probes[0], re.sub(r"( \d+)+$", "", site)
        where = " where the fixed function is given it" if first.inside else ""
        others = ", ".join(probe.new for probe in probes[:ENOUGH_NEIGHBOURS])
        return (
            f"{first.test} passes only for its own input. With {others} in place of {first.old}{where},"
            f" the patch {fault}. For {first.new} at {place}, the patch: {patch[first].at(site).text};"
            f" the real fix: {self.gold[first].at(site).text}."
        )

    def _fault(self, site: str, probes: list[Probe], patch: Observations, *, is_named: bool) -> str:
        """How a patch that differs from the gold at each neighbour goes wrong, if it is in a way that no fix does."""
        tested = self.variation.as_written
        own, answers = patch[tested].at(site), [patch[probe].at(site) for probe in probes]
        is_fixed_here = tested in self.base and own != self.base[tested].at(site)
        if is_fixed_here and answers == [self.base[probe].at(site) for probe in probes]:
            return "acts as the unfixed code does"
        if own != self.gold[tested].at(site):
            return ""
        unfixed = [self.base[probe].at(site) if probe in self.base else own for probe in probes]
        if all(answer in (own, old) for answer, old in zip(answers, unfixed, strict=True)):
            return "still gives the tested input's answer"
        # A fix may well refuse an input that the gold lets through, so only the errors of a lookup count.
        is_refusal = answers[0].text.startswith("raises ") and answers[0].text not in _NO_ENTRY
        gold_answers = {self.gold[probe].at(site) for probe in probes}
        if is_named and len({*answers}) == 1 and len(gold_answers) == len(probes) and not is_refusal:
            return "has one answer for all"
        return ""
