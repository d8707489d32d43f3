"""Which lines differ between two texts. The answer depends on the texts alone, not on how a patch spelled them."""

from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

_SMALL_LINES = 120
_ANCHOR_LINES = 12
_MAX_TABLE_CELLS = 200_000_000  # one bit each


Lines = Sequence[str] | Sequence[tuple[str, ...]]  # as text or as tokens


class Block(NamedTuple):
    """A run of old items that a run of new ones replaces. Either may be empty."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def changed_blocks(old: Lines, new: Lines) -> list[Block]:
    """The differing runs, in order. Long inputs are split at unchanged passages, which keeps the time near linear."""
    blocks: list[Block] = []
    pending = [(0, len(old), 0, len(new))]
    while pending:
        i, j, k, m = span = _trimmed(old, new, *pending.pop())
        if i == j and k == m:
            continue
        if min(j - i, m - k) > _SMALL_LINES and (middle := _unchanged_middle(old, new, span)):
            pending += [(middle[0], j, middle[1], m), (i, middle[0], k, middle[1])]
        elif 1 < (j - i) * (m - k) <= _MAX_TABLE_CELLS:
            blocks += _aligned(old, new, span)
        else:  # one side is empty, or each is a single item, or they are too long to align
            blocks.append(span)
    return blocks


def _aligned(old: Lines, new: Lines, span: Block) -> list[Block]:
    i, j, k, m = span
    blocks = []
    old_done, new_done = i, k
    for match in Indel.editops(old[i:j], new[k:m]).as_matching_blocks():
        old_at, new_at, size = i + match.a, k + match.b, match.size
        if old_at != old_done or new_at != new_done:
            blocks.append(Block(old_done, old_at, new_done, new_at))
        old_done, new_done = old_at + size, new_at + size
    return blocks


def _trimmed(old: Lines, new: Lines, i: int, j: int, k: int, m: int) -> Block:
    steps = (128, 12) if min(j - i, m - k) > 12 else ()  # comparing slices runs in C
    for step in steps:
        while j - i >= step <= m - k and old[i : i + step] == new[k : k + step]:
            i, k = i + step, k + step
    while i < j and k < m and old[i] == new[k]:
        i, k = i + 1, k + 1
    for step in steps:
        while j - i >= step <= m - k and old[j - step : j] == new[m - step : m]:
            j, m = j - step, m - step
    while i < j and k < m and old[j - 1] == new[m - 1]:
        j, m = j - 1, m - 1
    return Block(i, j, k, m)


def _unchanged_middle(old: Lines, new: Lines, span: Block) -> tuple[int, int] | None:
    """Where a passage near the middle of the old span stands in both, if it has barely moved and is unique there."""
    i, j, k, m = span
    growth, slack = (m - k) - (j - i), (j - i) // 8
    for eighths in (4, 3, 5, 2, 6):
        at = i + (j - i) * eighths // 8
        at = max(range(at, at + _ANCHOR_LINES), key=lambda index: len(old[index]))
        low = max(k, k + at - i + min(0, growth) - slack)
        nearby = new[low : min(m, k + at - i + max(0, growth) + slack)]
        if nearby.count(old[at]) == 1:
            found = low + nearby.index(old[at])
            if old[at : at + _ANCHOR_LINES] == new[found : found + _ANCHOR_LINES]:
                return at, found
    return None
