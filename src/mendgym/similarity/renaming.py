"""Give a patch's new local variables the gold's names, since those are the author's own choice."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from mendgym.similarity.conditions import Tokens
from mendgym.similarity.delta import Site
from mendgym.similarity.scopes import bound_in
from mendgym.similarity.surroundings import Surroundings

_MOST_TWINS = 20
_FILLED_IN = re.compile(r"(?<=\{)(\w+)")  # a variable in a formatted string


def renamed_towards(sites: Sequence[Site], gold_rows: Collection[Tokens], around: Surroundings) -> Sequence[Site]:
    """Two names are matched where a line differs from one of the gold's in nothing but such names."""
    rows = dict.fromkeys(row for site in sites for row in site.rows)
    missing = defaultdict(list)
    for row in gold_rows:
        if row not in rows:
            missing[len(row)].append(row)
    alike = (row for row in rows if len(row) in missing and row not in gold_rows)
    twins = [found for row in alike for other in missing[len(row)][:_MOST_TWINS] if (found := _renames(row, other))]
    if not twins:
        return sites
    absent = around.locals.new.difference(*map(_variables, rows))
    own = {name for row in rows for name in bound_in(row)} - around.locals.taken if absent else set()
    names: dict[str, str] = {}
    for pairs in twins:
        if all(ours in own and theirs in absent and names.get(ours, theirs) == theirs for ours, theirs in pairs):
            names |= {ours: theirs for ours, theirs in pairs if theirs not in names.values()}
    return [site.with_rows([_renamed(row, names) for row in site.rows]) for site in sites] if names else sites


def _variables(row: Tokens) -> list[str]:
    """Not attributes, nor the names of keyword arguments."""
    neighbours = zip(("", *row), row, (*row[1:], ""), strict=False)
    return [name for before, name, after in neighbours if before != "." and not (before in ("(", ",") and after == "=")]


def _renamed(row: Tokens, names: dict[str, str]) -> Tokens:
    return tuple(names.get(token) or _FILLED_IN.sub(lambda name: names.get(name[0], name[0]), token) for token in row)


def _renames(row: Tokens, other: Tokens) -> list[tuple[str, str]]:
    """Empty if the lines differ in more than names."""
    pairs = []
    for at, (ours, theirs) in enumerate(zip(row, other, strict=True)):
        if ours == theirs:
            continue
        if ours.isidentifier() and theirs.isidentifier() and not (at and row[at - 1] == "."):
            pairs.append((ours, theirs))
        elif "{" not in ours or _FILLED_IN.sub("", ours) != _FILLED_IN.sub("", theirs):
            return []
    return pairs
