"""What the old code near the gold's changes already says, so that a patch earns nothing by saying it again."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mendgym.languages import syntax_of
from mendgym.patch.text import depth_of
from mendgym.similarity.delta import Site
from mendgym.similarity.lexer import STRING
from mendgym.similarity.reading import Reading, mentions
from mendgym.similarity.scopes import scope_around

_NEARBY_LINES = 8
_STARTS_A_DEFINITION = (("def",), ("class",), ("@",))
# A word, unless it is in a string or a comment, or names an attribute or an argument.
_VARIABLE = re.compile(r'''"""[^"]*+"""|"[^"{\n]*+"|'[^'{\n]*+'|#.*|\.\w+|\w++=(?!=)|(\w+)''')


def variables_in(lines: Iterable[str]) -> set[str]:
    return set(_VARIABLE.findall("\n".join(lines)))


class Function(NamedTuple):
    """The function that holds a site."""

    sites: list[Site]
    kept_variables: set[str]
    """Those of the old lines that no site replaces."""


@dataclass(frozen=True)
class Surroundings:
    sites: Sequence[Site] = ()
    reading: Reading = field(default_factory=lambda: Reading(()))

    def lacked(self, words: Iterable[str]) -> set[str]:
        """Those of these tokens that it does not hold."""
        lines = []
        for site in self.sites:
            old, offset = self._old_lines(site)
            lines += old[max(0, site.start - offset - _NEARBY_LINES) : site.end - offset + _NEARBY_LINES]
        nearby = "\n".join(lines)
        return {
            word for word in words if (bare := word.lstrip(STRING + " ")) not in nearby or not mentions(nearby, bare)
        }

    def function_at(self, site: Site, sites: Sequence[Site]) -> Function | None:
        """For one of a patch's `sites`. None if it lies in no function, or in a file that the gold leaves alone."""
        old, offset = self._old_lines(site)
        if site.rows and site.rows[0][:1] in _STARTS_A_DEFINITION and old:
            return Function([site], set())
        scope = scope_around(old, site.start - offset, site.end - offset, self._depth(site))
        if not scope:
            return Function([site], set()) if any("def" in row for row in site.rows) else None
        inside = [s for s in sites if s.path == site.path and scope.start <= s.start - offset <= scope.stop]
        gone = {at - offset for other in inside for at in range(other.start, other.end)}
        return Function(inside, variables_in([old[at] for at in scope if at not in gone]))

    def _old_lines(self, site: Site) -> tuple[list[str], int]:
        """With the index, in the file, of the first of them."""
        whole = ((file.before.lines, 0) for file in self.reading.files if file.path == site.path)
        fragments = (fragment for fragment in self.reading.fragments if fragment.path == site.path)
        quoted = ((f.old, f.start) for f in fragments if 0 <= site.start - f.start <= len(f.old))
        return next(whole, None) or next(quoted, ([], 0))

    def _depth(self, site: Site) -> int | None:
        for file in self.reading.files if syntax_of(site.path).pythonic else ():
            if file.path == site.path and file.blocks:
                block = min(
                    file.blocks, key=lambda block: max(block.old_start - site.start, site.start - block.old_end)
                )
                changed = (
                    *file.after.lines[block.new_start : block.new_end],
                    *file.before.lines[block.old_start : block.old_end],
                )
                return depth_of(next(filter(str.strip, changed), ""))
        return None
