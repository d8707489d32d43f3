"""Fit tables and sentences to a width, without ever breaking or cutting a name or a number."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

_GAP = "  "
_NARROWEST_PROSE = 20

Cells = Sequence[str]


def wrapped(text: str, width: int) -> list[str]:
    """Break text only at spaces. A word that is wider than `width` stays whole."""
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]


def table_lines(headers: Cells, rows: Sequence[Cells], width: int, *, numeric: bool, rule: str) -> list[str]:
    """Lay out a table in the first of these ways that fits:

    1. One line for each row. In a table that is not `numeric`, the last column is prose, and may wrap.
    2. The same, but a first cell that is too wide gets a line of its own, above the rest of its row.
    3. A line for each cell.
    """
    widths = [max(map(cell_len, column)) for column in zip(headers, *rows, strict=True)]
    if not numeric:
        room_for_last = width - _span(widths[:-1]) - len(_GAP)
        widths[-1] = min(widths[-1], max(room_for_last, _NARROWEST_PROSE))
    room_for_first = width - _span(widths[1:]) - len(_GAP)
    if room_for_first < cell_len(headers[0]):
        return list(_stacked(headers, rows, width))
    first_widths = (cell_len(row[0]) for row in (headers, *rows))
    widths[0] = max(first for first in first_widths if first <= room_for_first)
    lines = [_aligned(headers, widths, numeric), rule * _span(widths)]
    for row in rows:
        lines += _row_lines(row, widths, width, numeric)
    return lines


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _row_lines(row: Cells, widths: Sequence[int], width: int, numeric: bool) -> Iterator[str]:
    cells = list(row)
    if cell_len(cells[0]) > widths[0]:
        yield from wrapped(cells[0], width)
        cells[0] = ""
    last_cell_lines = [cells[-1]] if numeric else wrapped(cells[-1], widths[-1])
    for line in last_cell_lines:
        yield _aligned([*cells[:-1], line], widths, numeric)
        cells = [""] * len(cells)


def _aligned(cells: Cells, widths: Sequence[int], numeric: bool) -> str:
    padded = []
    for column, (cell, width) in enumerate(zip(cells, widths, strict=True)):
        padding = " " * (width - cell_len(cell))
        padded.append(padding + cell if numeric and column > 0 else cell + padding)
    return _GAP.join(padded).rstrip()


def _stacked(headers: Cells, rows: Sequence[Cells], width: int) -> Iterator[str]:
    for row in rows:
        yield from wrapped(row[0], width)
        for header, cell in zip(headers[1:], row[1:], strict=True):
            yield from wrapped(f"{_GAP}{header}: {cell}" if header else _GAP + cell, width)
