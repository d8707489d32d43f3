"""Choose which inputs of a test to vary, and what to put in their place."""

from bisect import bisect_left
from dataclasses import dataclass
from string import ascii_lowercase

from mendgym.kinds.repository.neighbours.probing import Observation, Probe

_BOUNDARIES = ("0", "1")
_STEPS = (1, -1, 2, -2, 3, 4, 10, 100)
_FACTORS = (1.1, 0.9, 1.25, 0.75)
_SPELLINGS = 4
_SHORTEST_TO_RESIZE = 3  # code has good reasons to treat words of one or two letters apart


@dataclass(frozen=True)
class Variation:
    """One way to vary one input of a test: a number's size, a word's spelling or a word's length."""

    test: str
    old: str
    replacements: tuple[str, ...]
    """The nearest first."""

    @property
    def as_written(self) -> Probe:
        return Probe(self.test)

    @property
    def neighbours(self) -> list[Probe]:
        return [Probe(self.test, self.old, new) for new in self.replacements]

    @property
    def is_of_a_number(self) -> bool:
        return self.old[0].isdigit()


def variations_of(test: str, old: str) -> list[Variation]:
    if old[0].isdigit():
        return [Variation(test, old, _other_numbers(old))]
    spellings = Variation(test, old, tuple(_respelled(old, number) for number in range(_SPELLINGS)))
    if len(old) < _SHORTEST_TO_RESIZE:
        return [spellings]
    lengths = old + old[-1], old[:-1], old + old[-2:], old + old[-3:]
    return [Variation(test, old, lengths), spellings]


def is_boundary(number: str) -> bool:
    return (number.lstrip("0") or "0") in _BOUNDARIES


def likely_inputs(gold: Observation, base: Observation | None) -> list[str]:
    """A test's inputs, starting with the arguments that come just before an assertion which shows the bug."""
    showing = [number for number, site in enumerate(gold.checks) if not base or base.at(site) != gold.at(site)]
    if base and len(base.checks) < len(gold.checks):  # the rest differ only because the test ended there
        showing = [number for number in showing if number <= len(base.checks)]
    showing = showing or [len(gold.checks)]
    ranks = []
    for text, checks_before, is_argument in gold.uses:
        following = bisect_left(showing, checks_before)
        is_too_late = following == len(showing)
        distance = checks_before if is_too_late else showing[following] - checks_before
        ranks.append(((is_too_late, not is_argument, distance, is_boundary(text)), text))
    return [*dict.fromkeys(text for _, text in sorted(ranks, key=lambda pair: pair[0]))]


def _other_numbers(old: str) -> tuple[str, ...]:
    if not old.isdigit():
        scaled = (float(old) * factor for factor in _FACTORS)
        return tuple(f"{number:.12g}" for number in (*scaled, float(old) + 1, float(old) + 2))
    # An input stands for both signs, so only zero has negative neighbours.
    numbers = (int(old) + step for step in _STEPS if int(old) + step >= 0 or not int(old))
    return tuple(str(number).zfill(len(old) if old[0] == "0" else 0) for number in numbers)


def _respelled(word: str, number: int) -> str:
    """With one letter changed, in the same case: the last, the first, and then those between."""
    at = (len(word) - 1, 0, len(word) // 2, len(word) // 3)[number]
    letter = ascii_lowercase[(ascii_lowercase.index(word[at].lower()) + 3 + number) % len(ascii_lowercase)]
    return word[:at] + (letter.upper() if word[at].isupper() else letter) + word[at + 1 :]
