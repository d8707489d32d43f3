"""Give a patch's new local variables the gold's names, since those are the author's own choice."""

import keyword
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, filterfalse

from mendgym.similarity.conditions import Tokens
from mendgym.similarity.delta import Site
from mendgym.similarity.scopes import bound_in
from mendgym.similarity.surroundings import Surroundings

_MOST_ROWS, _MOST_TWINS = 300, 20
_FILLED_IN = re.compile(r"(?<=\{)(\w+)")  # a variable in a formatted string


def renamed_towards(sites: Sequence[Site], gold_rows: Collection[Tokens], around: Surroundings) -> Sequence[Site]:
    """Two names are matched where a line differs in nothing but such names from one of the gold's, or an old one."""
    rows = dict.fromkeys([row for site in sites for row in site.rows])
    missing = defaultdict(list)
    for row in filterfalse(rows.__contains__, chain(gold_rows, *[site.old_rows for site in sites])):
        missing[len(row)].append(row)
    if len(rows) > _MOST_ROWS or missing.keys().isdisjoint(map(len, filterfalse(gold_rows.__contains__, rows))):
        return sites
    own = _own_variables(rows, gold_rows)
    names: dict[str, str] = {}
    for row in filterfalse(own.isdisjoint, rows):
        for other in missing.get(len(row), [])[:_MOST_TWINS]:
            new = {ours: theirs for ours, theirs in _renames(row, other, own) if names.get(ours) != theirs}
            is_one_to_one = names.keys().isdisjoint(new) and len({*names.values(), *new.values()}) == len(names | new)
            if new and is_one_to_one and all(_may_rename(*pair, sites, around) for pair in new.items()):
                names |= new
    if not names:
        return sites
    return [part for site in sites for part in site.with_rows([_renamed(row, names) for row in site.rows])]


def _own_variables(rows: Iterable[Tokens], gold_rows: Collection[Tokens]) -> set[str]:
    """The names that the patch binds, and the gold's lines do not use."""
    bound = {name for row in rows if row not in gold_rows for name in bound_in(row)}
    return bound.difference(*map(_variables, filterfalse(bound.isdisjoint, gold_rows))) if bound else bound


def _may_rename(ours: str, theirs: str, sites: Sequence[Site], around: Surroundings) -> bool:
    """Whether the program stays the same: `ours` is a new local, and no function that has it uses `theirs`."""
    for site in sites:
        if not any(ours in row for row in site.rows):
            continue
        function = around.function_at(site, sites)
        if not function or not function.kept_variables.isdisjoint((ours, theirs)):
            return False
        if any(theirs in _variables(row) for other in function.sites for row in other.rows if theirs in row):
            return False
    return not keyword.iskeyword(theirs)


def _variables(row: Tokens) -> list[str]:
    """Not attributes, nor the names of keyword arguments."""
    start = "," if row[-1:] == (",",) else ""  # such a line stands among a call's arguments
    neighbours = zip((start, *row), row, (*row[1:], ""), strict=False)
    return [name for before, name, after in neighbours if before != "." and not (before in ("(", ",") and after == "=")]


def _renamed(row: Tokens, names: dict[str, str]) -> Tokens:
    def filled_in(token: str) -> str:
        return _FILLED_IN.sub(lambda name: names.get(name[0], name[0]), token)

    return tuple([filled_in(token) if "{" in token else names.get(token, token) for token in row])


def _renames(row: Tokens, other: Tokens, own: set[str]) -> list[tuple[str, str]]:
    """Empty if the lines differ in more than the patch's `own` names."""
    pairs = []
    for at, (ours, theirs) in enumerate(zip(row, other, strict=True)):
        if ours == theirs:
            continue
        if ours in own and theirs.isidentifier() and not (at and row[at - 1] == "."):
            pairs.append((ours, theirs))
        elif "{" not in ours or _FILLED_IN.sub("", ours) != _FILLED_IN.sub("", theirs):
            return []
    return pairs
