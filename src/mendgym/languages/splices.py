"""Changes to whole lines of source files, which know the lines that they cover."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import NamedTuple

from mendgym.languages.functions import line_bits
from mendgym.patch.linediff import changed_blocks
from mendgym.patch.text import Text


class Splice(NamedTuple):
    """The lines from `start` up to `end`, counted from 0, become `lines`."""

    path: str
    start: int
    end: int
    lines: tuple[str, ...] = ()

    @property
    def bits(self) -> int:
        """Its lines, as coverage has them. An insertion takes those on either side."""
        if self.start == self.end:
            return line_bits(max(0, self.start - 1), self.end + 1)
        return line_bits(self.start, self.end)


def splices_between(path: str, old: list[str], new: list[str], offset: int = 0) -> list[Splice]:
    """The fewest changes that turn the old lines, which start at `offset` in their file, into the new ones."""
    return [Splice(path, offset + i, offset + j, tuple(new[k:m])) for i, j, k, m in changed_blocks(old, new)]


def spliced(tree: Mapping[str, str], splices: Iterable[Splice]) -> dict[str, str]:
    """The new text of each file that they change."""
    texts = {}
    for path, of_file in groupby(sorted(splices, reverse=True), key=lambda splice: splice.path):
        old = Text.of(tree[path])
        lines = list(old.lines)
        for splice in of_file:
            lines[splice.start : splice.end] = splice.lines
        texts[path] = Text(lines, old.terminated).joined
    return dict(sorted(texts.items()))
