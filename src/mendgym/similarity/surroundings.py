"""What the old code near the gold's changes already says, so that a patch earns nothing by saying it again."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from mendgym.languages import syntax_of
from mendgym.similarity.delta import Site
from mendgym.similarity.lexer import STRING
from mendgym.similarity.reading import Reading, mentions
from mendgym.similarity.scopes import bound_in, scope_around

_NEARBY_LINES = 8
_WORD = re.compile(r"\w+")
_VARIABLE = re.compile(r'"""[^"]*+"""|#.*|\.\w+|(\w+)')


class Locals(NamedTuple):
    new: frozenset[str]
    taken: frozenset[str]
    """The names that the gold uses, or the functions that get new ones."""


@dataclass(frozen=True)
class Surroundings:
    sites: Sequence[Site] = ()
    reading: Reading = field(default_factory=lambda: Reading(()))

    def has(self, pair: tuple[str, str]) -> bool:
        """Whether these two tokens follow each other there."""
        return (pair[0] + pair[1]).replace(STRING, "").replace(" ", "") in self._squeezed

    def has_word(self, word: str) -> bool:
        word = word.replace(STRING, "")
        return bool(_WORD.fullmatch(word)) and mentions(self._nearby, word)

    @cached_property
    def _squeezed(self) -> str:
        return "".join(self._nearby.split()).replace('"', "").replace("'", "")

    @cached_property
    def _nearby(self) -> str:
        lines = []
        for site in self.sites:
            old, offset = self._old_lines(site)
            lines += old[max(0, site.start - offset - _NEARBY_LINES) : site.end - offset + _NEARBY_LINES]
        return "\n".join(lines)

    @cached_property
    def locals(self) -> Locals:
        new: set[str] = set()
        taken = {token for site in self.sites for row in site.rows for token in row}
        for site in self.sites:
            if assigned := {name for row in site.rows for name in bound_in(row)}:
                old, offset = self._old_lines(site)
                scope = scope_around(old, site.start - offset, site.end - offset, self._depth(site))
                gone = {at for other in self.sites if other.path == site.path for at in range(other.start, other.end)}
                around = set(_VARIABLE.findall("\n".join(old[at] for at in scope if at + offset not in gone)))
                taken |= around
                if scope or any("def" in row for row in site.rows):
                    new |= assigned - around
        return Locals(frozenset(new), frozenset(taken))

    def _old_lines(self, site: Site) -> tuple[list[str], int]:
        """With the index, in the file, of the first of them."""
        whole = ((file.before.lines, 0) for file in self.reading.files if file.path == site.path)
        fragments = (fragment for fragment in self.reading.fragments if fragment.path == site.path)
        quoted = ((f.old, f.start) for f in fragments if 0 <= site.start - f.start <= len(f.old))
        return next(whole, None) or next(quoted, ([], 0))

    def _depth(self, site: Site) -> int | None:
        for file in self.reading.files if syntax_of(site.path).pythonic else ():
            if file.path == site.path:
                block = min(file.blocks, key=lambda block: abs(block.old_start - site.start))
                line = next(filter(str.strip, file.after.lines[block.new_start : block.new_end]), "")
                return len(line) - len(line.lstrip())
        return None
