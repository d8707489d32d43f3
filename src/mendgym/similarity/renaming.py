"""Give a patch's new local variables the gold's names, since those are the author's own choice."""

import keyword
import operator
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import chain, compress, count, filterfalse

from mendgym.languages import syntax_of
from mendgym.languages.python import PYTHON
from mendgym.patch.change import FileChange
from mendgym.patch.text import depth_of
from mendgym.similarity.conditions import Tokens
from mendgym.similarity.delta import Site
from mendgym.similarity.lexer import lex
from mendgym.similarity.scopes import bound_in, scope_around
from mendgym.similarity.surroundings import Surroundings, variables_in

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


def differs_only_in_locals(change: FileChange, gold: FileChange) -> bool:
    """Whether a change makes the gold's Python file, but for the names of some local variables."""
    lines, golds_lines = change.after.lines, gold.after.lines
    if (change.source, change.target, change.new_mode, len(lines)) != (
        gold.source,
        gold.target,
        gold.new_mode,
        len(golds_lines),
    ):
        return False
    differing = [*compress(count(), map(operator.ne, lines, golds_lines))]
    if differing and (len(differing) > _MOST_ROWS or syntax_of(change.path) is not PYTHON.syntax):
        return False
    done = range(0)
    for at in differing:
        if at not in done:
            done = scope_around(lines, at, at + 1, depth_of(lines[at]))
            if not done or not _is_renamed(lines[done.start : done.stop], golds_lines[done.start : done.stop]):
                return False
    return True


def _is_renamed(function: list[str], golds: list[str]) -> bool:
    rows, golds_rows = ([lex(PYTHON.syntax, line, "")[0] for line in lines] for lines in (function, golds))
    signature = "\n".join(function).partition(":\n")[0]
    own = {name for row in rows for name in bound_in(row)} - variables_in([signature, *golds])
    names: dict[str, str] = {}
    for row, golds_row in zip(rows, golds_rows, strict=True):
        names.update(_renames(row, golds_row, own) if len(row) == len(golds_row) else ())
    are_free = len(set(names.values()) - variables_in(function)) == len(names)
    has_same_depths = [*map(depth_of, function)] == [*map(depth_of, golds)]
    return bool(names) and are_free and has_same_depths and [_renamed(row, names) for row in rows] == golds_rows


def _own_variables(rows: Collection[Tokens], gold_rows: Collection[Tokens]) -> set[str]:
    """The names that the patch binds, but for parameters and those that the gold's lines use."""
    bound = {name for row in rows if row not in gold_rows for name in bound_in(row)}
    if not bound:
        return bound
    signatures = [row for row in rows if "def" in row]
    return bound.difference(*signatures, *map(_variables, filterfalse(bound.isdisjoint, gold_rows)))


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
