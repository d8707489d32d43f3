"""Where names are bound, as far as a line and its neighbours show."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from mendgym.similarity.conditions import Tokens
from mendgym.similarity.lexer import STRING

_BINDERS = frozenset({"=", "let", "const", "var", "mut", "for", "lambda", "as"})
_ASSIGNED = re.compile(
    r"(?:(?:\w+ )*?|\w+ (?:< [^=]* > |\[ \] ))([(*\[ ]*\w+ (?:[)\] ]*, [(*\[ ]*\w* ?)*)[)\] ]*(?:: [^=]*)?= "
)
_DECLARED = re.compile(r"\b(?:let|const|var|for|lambda|as) ((?:(?!in |of )[\w,()*]+ )*)|(\w+) : = ")
_FUNCTION = re.compile(r"[ \t]*+(?:async )?def ")
_STARTS_BARE = re.compile(r"(?<![\w.])")
_WORD_CHARACTER = re.compile(r"\w")
_REACH_LINES, _LONGEST_FUNCTION = 40, 400
_MOST_TOKENS = 100


@lru_cache(maxsize=256)
def bound_in(row: Tokens) -> Sequence[str]:
    """The names that a line assigns or declares."""
    if _BINDERS.isdisjoint(row):
        return []
    if row[1:2] == ("=",) and row[-1] != "," and row[0].isidentifier() and _BINDERS.isdisjoint(row[2:]):
        return row[:1]  # most lines that bind anything
    line = " ".join([token if token[0] != STRING else STRING for token in row[:_MOST_TOKENS]]) + " "
    assigned = _ASSIGNED.match(line) if row[-1] != "," else None
    lists = [assigned[1] if assigned else "", *(first or second for first, second in _DECLARED.findall(line))]
    return [name for name in " ".join(lists).split() if name.isidentifier() and name not in _BINDERS]


def scope_around(lines: Sequence[str], start: int, end: int, depth: int | None) -> range:
    """The Python function that holds a change whose lines are indented to `depth`. Without that, the lines nearby."""
    if depth is None:
        return range(max(0, start - _REACH_LINES), min(len(lines), end + _REACH_LINES))
    for first in range(min(start, len(lines)) - 1, max(-1, start - _LONGEST_FUNCTION), -1):
        if (margin := lines[first][:depth]).strip()[:1] not in ("", "#", ")"):
            depth = len(margin) - len(margin.lstrip())
            if _FUNCTION.match(lines[first]):
                beyond = (at for at in range(end, len(lines)) if lines[at][: depth + 1].strip()[:1] not in "#)")
                return range(first, next(beyond, len(lines)))
    return range(0)


def places_of(name: str, text: str) -> Iterator[int]:
    """Where a name stands whole, and not as an attribute."""
    at = text.find(name)
    while at >= 0:
        if _STARTS_BARE.match(text, at) and not _WORD_CHARACTER.match(text, at + len(name)):
            yield at
        at = text.find(name, at + len(name))


def is_used(name: str, text: str) -> bool:
    """Whether it has any of those places."""
    return next(places_of(name, text), None) is not None
