"""What real releases have changed. Nothing here tells of the held-out real drift."""

import json
import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from mendgym.drift.corpus import REAL, real_index

CATALOGUE = REAL.with_name("catalogue.json")


class ApiChange(NamedTuple):
    """`before` worked on the old stack and fails on the current one, as the real pair `pair` shows."""

    pair: str
    primitive: str
    now: str
    before: str


class Removals(NamedTuple):
    """What the old stack's public API has and the current one's lacks. scripts/catalogue.py finds it."""

    modules: frozenset[str]
    names: frozenset[str]
    parameters: Mapping[str, Mapping[str, str]]
    """By callable, with their defaults."""
    words: frozenset[str]
    """Those that the names of either stack are made of."""


@cache
def catalogue() -> tuple[ApiChange, ...]:
    """The changes whose replacement is known."""
    pairs = {name: entry for name, entry in real_index().items() if entry["split"] == "train"}
    return tuple(ApiChange(name, *change) for name, entry in pairs.items() for change in entry.get("changes", ()))


@cache
def removals() -> Removals:
    found = json.loads(CATALOGUE.read_bytes())
    modules, names, known_words = (frozenset(found[key]) for key in ("modules", "names", "words"))
    return Removals(modules, names, found["parameters"], known_words)


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]
