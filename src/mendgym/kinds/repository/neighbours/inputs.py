"""Choose which inputs of a test to vary, and what to put in their place."""

from bisect import bisect_left
from collections.abc import Collection
from dataclasses import dataclass
from string import ascii_lowercase

from mendgym.kinds.repository.neighbours.probing import Observation, Probe, Use

_BOUNDARIES = ("0", "1")
_STEPS = (1, -1, 2, -2, 3)
_MULTIPLES = (2, 3, 5)
_FURTHER_STEPS = (10, 4, 5, 6, 7, 11, 12, 13)
_MOST_NEIGHBOURS = 9
_ROLES = ("reached", "argument", "literal")
_FACTORS = (1.1, 0.9, 1.25, 0.75)
_SPELLINGS = 4


@dataclass(frozen=True)
class Variation:
    """One way to vary one input of a test: a number's size, a word's spelling or a word's length."""

    as_written: Probe
    old: str
    replacements: tuple[str, ...]
    """The nearest first."""

    @property
    def neighbours(self) -> list[Probe]:
        return [self.as_written._replace(old=self.old, new=new) for new in self.replacements]

    @property
    def is_of_a_number(self) -> bool:
        return self.old[0].isdigit()

    @property
    def is_of_a_length(self) -> bool:
        return not self.is_of_a_number and len(self.replacements[0]) != len(self.old)


def variations_of(test: Probe, old: str, tested: Collection[str]) -> list[Variation]:
    """The widest first. What the tests have as an input already is no neighbour."""
    if old[0].isdigit():
        ways = [_other_numbers(old)]
    else:
        lengths = old + old[-1], old[:-1], old + old[-1] * 2, old + old[-1] * 3, old + old[-1] * 5
        ways = [lengths, tuple(_respelled(old, number) for number in range(_SPELLINGS))]
    untested = ([new for new in dict.fromkeys(way) if new and new not in tested][:_MOST_NEIGHBOURS] for way in ways)
    return [Variation(test, old, tuple(way)) for way in untested if way]


def is_boundary(number: str) -> bool:
    return (number.lstrip("0") or "0") in _BOUNDARIES


def likely_inputs(gold: Observation, base: Observation | None) -> list[str]:
    """A test's inputs, starting with those that reach the fix just before an assertion which shows the bug."""
    showing = [number for number, site in enumerate(gold.checks) if not base or base.at(site) != gold.at(site)]
    if base and len(base.checks) < len(gold.checks):  # the rest differ only because the test ended there
        showing = [number for number in showing if number <= len(base.checks)]
    showing = showing or [len(gold.checks)]
    inputs = gold.inputs

    def rank(use: Use) -> tuple[int, ...]:
        following = bisect_left(showing, use.checks_before)
        is_too_late = following == len(showing)
        distance = use.checks_before if is_too_late else showing[following] - use.checks_before
        return is_too_late, _ROLES.index(use.role), distance, is_boundary(use.text)

    uses = (use for use in gold.uses if use.text in inputs and use.role in _ROLES)
    return [*dict.fromkeys(use.text for use in sorted(uses, key=rank))]


def _other_numbers(old: str) -> tuple[str, ...]:
    if not old.isdigit():
        scaled = (float(old) * factor for factor in _FACTORS)
        return tuple(f"{number:.12g}" for number in (*scaled, float(old) + 1, float(old) + 2))
    tested = int(old)
    numbers = [tested + step for step in _STEPS]
    numbers += [tested * multiple for multiple in _MULTIPLES] + [tested + step for step in _FURTHER_STEPS]
    # An input stands for both signs, so only zero has negative neighbours.
    numbers = [number for number in numbers if number != tested and (number >= 0 or not tested)]
    return tuple(str(number).zfill(len(old) if old[0] == "0" else 0) for number in numbers)


def _respelled(word: str, number: int) -> str:
    """With one letter changed wherever it occurs, in the same case, so that a palindrome stays one."""
    old = word[(len(word) - 1, 0, len(word) // 2, len(word) // 3)[number]].lower()
    new = ascii_lowercase[(ascii_lowercase.index(old) + 3 + number) % len(ascii_lowercase)]
    return word.replace(old, new).replace(old.upper(), new.upper())
