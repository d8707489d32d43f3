"""Cut a file into passages at its definitions."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from mendgym.patch.text import Text

_LONGEST = 60
_DEFINITION = re.compile(
    r"( {0,4}|\t)"
    r"(?:(?:export|default|async|pub(?:\([\w ]+\))?|public|private|protected|static|abstract|final|unsafe) +)*+"
    r"(?:(?:def|class|function\*?|fn|func(?: \([^()]*\))?|struct|enum|trait|impl(?:<[^>]*>)?|interface|type) +(\w+)"
    r"|(?!(?:if|for|while|switch|catch|else|return)\b)(?:[\w<>\[\]*]+ +)*\**(\w+)\([^;]*\)[^;()]*\{\s*$)"
)
_PREAMBLE = ("@", "#", "//", "/*", "*")  # decorators and comments go with what follows them


class Passage(NamedTuple):
    start: int
    end: int
    """Lines count from 0, and this is the first after it."""
    name: str = ""
    """Of the definition that it is, or is part of."""
    owner: str = ""
    """The class or the like that holds that."""
    headers: tuple[int, ...] = ()
    """The lines that open those two, where they lie before it."""


@lru_cache(maxsize=256)
def passages_of(text: str) -> list[Passage]:
    """Each top-level definition, and each method. A long one is cut further, between its statements."""
    lines = Text.of(text).lines
    starts: dict[int, tuple[str, str, tuple[int, ...]]] = {0: ("", "", ())}
    owner, outer = "", list[int]()
    for at, line in enumerate(lines):
        if not (found := _DEFINITION.match(line, 0, 300)):
            continue
        name = found[2] or found[3]
        if not found[1]:
            owner, outer = name, [at]
        start = at
        while start and lines[start - 1].lstrip().startswith(_PREAMBLE):
            start -= 1
        starts[start] = (name, owner, (*outer, at)) if found[1] else (name, "", (at,))
    return [
        Passage(first, last, *starts[start][:2], tuple(at for at in starts[start][2] if at < first))
        for start, end in pairwise([*sorted(starts), len(lines)])
        for first, last in _pieces(lines, start, end)
    ]


def _pieces(lines: Sequence[str], start: int, end: int) -> Iterator[tuple[int, int]]:
    while end - start > _LONGEST:
        places = range(start + _LONGEST // 3, min(start + _LONGEST, end - _LONGEST // 6))
        cut = min(reversed(places), key=lambda at: _badness(lines, at))
        yield start, cut
        start = cut
    yield start, end


def _badness(lines: Sequence[str], at: int) -> tuple[bool, int, bool]:
    """Of a cut before this line. The best is at a shallow statement, after a blank line."""
    code = lines[at].lstrip()
    continues = not code or code.startswith((*")]}", "else", "elif", "except", "finally"))
    return continues, len(lines[at]) - len(code), bool(lines[at - 1].strip())
