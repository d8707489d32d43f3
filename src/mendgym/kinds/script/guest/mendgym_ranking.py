"""Order the names that exist by how likely each is to be the one that was meant."""

import re
from difflib import SequenceMatcher
from typing import Callable, Iterable, List

_SHORTLIST, _SHOWN = 40, 4


def words(name: str) -> List[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def likeness(wrong: str, name: str) -> float:
    """From 0 to 1: half for shared words, of which one may abbreviate the other, and half for spelling."""
    ours, theirs = words(wrong), words(name)
    shared = sum(any(_is_same_word(word, other) for other in theirs) for word in ours)
    overlap = min(1.0, 2 * shared / max(1, len(ours) + len(theirs)))
    return (overlap + SequenceMatcher(None, "_".join(ours), "_".join(theirs)).ratio()) / 2


def _is_same_word(one: str, other: str) -> bool:
    return one == other or (min(len(one), len(other)) > 2 and (one.startswith(other) or other.startswith(one)))


def nearest(wrong: str, names: Iterable[str], fit: Callable[[str], float] = lambda name: 0.0) -> List[str]:
    """`fit` adds what else speaks for a name. Of very many, it is asked only about those that are spelled alike."""
    stem = wrong.replace("_DEPRECATED", "")
    names = sorted({name for name in names if name != wrong})
    if len(names) > 10 * _SHORTLIST:
        starts = {word[:3] for word in words(stem)}
        names.sort(key=lambda name: (-sum(start in name.lower() for start in starts), abs(len(name) - len(stem))))
        names = sorted(names[: 5 * _SHORTLIST], key=lambda name: -likeness(stem, name))[:_SHORTLIST]
    return sorted(names, key=lambda name: -likeness(stem, name) - fit(name))[:_SHOWN]
