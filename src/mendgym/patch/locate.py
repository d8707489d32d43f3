"""Find the one place in a file that a hunk means: exact text first, looser comparisons only where that fails."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

from mendgym.patch.model import Hunk, PatchError, Refusal, clip
from mendgym.patch.text import depth_of

_GUTTER = re.compile(r" *\d{1,7}(?: ?[|:│→] ?|\t| |$)")
_MAX_MATCHES = 200
_MAX_CANDIDATES = 2_000
_MAX_DRIFT_LINES = 50


class Rung(NamedTuple):
    """One way to compare lines, and the repair that it stands for."""

    repair: str
    key: Callable[[str], str]
    skips_blanks: bool = False


_LADDER = (
    Rung("", str),
    Rung("line_endings", lambda line: line.removesuffix("\r")),
    Rung("trailing_space", str.rstrip),
    Rung("indentation", str.strip),
    Rung("blank_lines", str.rstrip, skips_blanks=True),
    Rung("blank_lines", str.strip, skips_blanks=True),
)


class Match(NamedTuple):
    """Where a hunk fits. `hunk` is the one that fits, which may have lost a gutter."""

    hunk: Hunk
    start: int
    repairs: tuple[str, ...] = ()


class _View(NamedTuple):
    keys: list[str]
    numbers: Sequence[int]  # each key's index among the file's lines
    places: dict[str, list[int]]


class Locator:
    """Searches one file. The indexes are built when a hunk first needs them."""

    def __init__(self, path: str, lines: list[str]) -> None:
        self.path = path
        self.lines = lines
        self._views: dict[Rung, _View] = {}

    def find(self, hunk: Hunk, drift: int, previous_end: int) -> Match | None:
        """The hunk's place, or None. `drift` is how far the hunk before it lay from its claimed line."""
        old = hunk.old
        if not old:
            return Match(hunk, self._insertion_point(hunk))
        if hunk.start is not None and self.lines[hunk.start : hunk.start + len(old)] == old:
            return Match(hunk, hunk.start)
        longest = max(old, key=len)
        if not hunk.anchors and not self._views and self.lines.count(longest) == 1:  # the usual case needs no index
            start = self.lines.index(longest) - old.index(longest)
            if start >= 0 and self.lines[start : start + len(old)] == old:
                return Match(hunk, start)
        for reading, gutter in _readings(hunk):
            for rung in _LADDER:
                if starts := self._starts(reading, rung):
                    start = self._choose(reading, starts, drift, previous_end)
                    return Match(reading, start, tuple(filter(None, (gutter, rung.repair))))
        return None

    def lacks_anchor(self, hunk: Hunk) -> bool:
        return bool(hunk.anchors) and not self._anchor_lines(hunk.anchors)

    def occurs(self, lines: list[str]) -> bool:
        return bool(self._starts(Hunk(tuple((" ", line) for line in lines)), _LADDER[3]))

    def _view(self, rung: Rung) -> _View:
        if rung not in self._views:
            keys = list(map(rung.key, self.lines))
            numbers: Sequence[int] = range(len(keys))
            if rung.skips_blanks:
                numbers, keys = list(compress(numbers, keys)), list(filter(None, keys))
            places = defaultdict(list)
            for index, key in enumerate(keys):
                places[key].append(index)
            self._views[rung] = _View(keys, numbers, dict(places))
        return self._views[rung]

    def _starts(self, hunk: Hunk, rung: Rung) -> list[int]:
        view = self._view(rung)
        wanted = [key for key in map(rung.key, hunk.old) if key or not rung.skips_blanks]
        if not wanted:
            return []
        rarest = min(range(len(wanted)), key=lambda index: len(view.places.get(wanted[index], ())))
        firsts = [place - rarest for place in view.places.get(wanted[rarest], ()) if place >= rarest]
        if hunk.at_end or hunk.old_unterminated:
            firsts = [first for first in firsts if first + len(wanted) == len(view.keys)] or firsts
        if len(firsts) > _MAX_CANDIDATES:
            raise self._ambiguous(hunk, [view.numbers[first] for first in firsts])
        return [view.numbers[first] for first in firsts if view.keys[first : first + len(wanted)] == wanted]

    def _choose(self, hunk: Hunk, starts: list[int], drift: int, previous_end: int) -> int:
        if len(starts) > _MAX_MATCHES:
            raise self._ambiguous(hunk, starts)
        if hunk.anchors and (anchors := self._anchor_lines(hunk.anchors)):
            starts = self._under(anchors, starts, len(hunk.old))
            if not starts:
                message = f"In {self.path}, the lines to change do not come after '{clip(hunk.anchors[-1])}'."
                raise PatchError(Refusal.DOES_NOT_APPLY, message)
        if hunk.start in starts:
            return hunk.start
        if len(starts) > 1 and hunk.heading:
            starts = self._under(self._anchor_lines((hunk.heading,)), starts, len(hunk.old)) or starts
        if hunk.in_order:
            starts = [start for start in starts if start >= previous_end] or starts
        if len(starts) == 1:
            return starts[0]
        if hunk.start is not None:
            claimed = hunk.start + drift
            nearest, second = sorted(starts, key=lambda start: abs(start - claimed))[:2]
            # A wrong number still decides when it is close to one match and far from every other.
            if abs(nearest - claimed) <= min(_MAX_DRIFT_LINES, abs(second - claimed) / 3):
                return nearest
        raise self._ambiguous(hunk, starts)

    def _anchor_lines(self, anchors: tuple[str, ...]) -> list[int]:
        """The lines that the last anchor can mean, each anchor lying under the one before."""
        view = self._view(_LADDER[3])
        found: list[int] = []
        for depth, anchor in enumerate(anchors):
            lines = view.places.get(anchor) or [
                index for index, key in enumerate(view.keys) if key.startswith(anchor) and _ends_word(key, len(anchor))
            ]
            found = self._under(found, lines[:_MAX_MATCHES], 1) if depth else lines[:_MAX_MATCHES]
        return found

    def _under(self, anchors: list[int], starts: list[int], length: int) -> list[int]:
        """The starts inside each anchor's indented block; where no anchor has any, the first start after each."""
        inside: set[int] = set()
        following: set[int] = set()
        for anchor in anchors:
            later = [start for start in starts if start + length > anchor]
            end = self._block_end(anchor)
            inside.update(start for start in later if start < end)
            following.update(later[:1])
        return sorted(inside or following)

    def _block_end(self, header: int) -> int:
        depth = depth_of(self.lines[header])
        for index in range(header + 1, len(self.lines)):
            line = self.lines[index]
            if line.strip() and depth_of(line) <= depth and line.lstrip()[0] not in ")]{":
                return index
        return len(self.lines)

    def _insertion_point(self, hunk: Hunk) -> int:
        if hunk.at_end or not self.lines:
            return len(self.lines)
        if hunk.start is not None and hunk.start <= len(self.lines):
            return hunk.start
        anchors = self._anchor_lines(hunk.anchors or (hunk.heading,)) if hunk.anchors or hunk.heading else []
        if len(anchors) == 1 and (hunk.anchors or hunk.start is None):
            return anchors[0] + 1
        message = f"A hunk adds lines to {self.path} without saying where. Include unchanged lines too."
        raise PatchError(Refusal.AMBIGUOUS, message)

    def _ambiguous(self, hunk: Hunk, starts: list[int]) -> PatchError:
        first = next((line for line in hunk.old if line.strip()), "")
        places = ", ".join(str(start + 1) for start in starts[:8]) + (", ..." if len(starts) > 8 else "")
        return PatchError(
            Refusal.AMBIGUOUS,
            f"The hunk that starts with '{clip(first.strip())}' fits {len(starts)} places in {self.path} "
            f"(lines {places}). Include more unchanged lines, so that only one fits.",
        )


def _readings(hunk: Hunk) -> Iterator[tuple[Hunk, str]]:
    """The hunk as written; then without line numbers, if all its old lines start with one."""
    yield hunk, ""
    gutters = [_GUTTER.match(text) for text in hunk.old if text.strip()]
    if not gutters or not all(gutters):
        return
    found = [gutter[0] for gutter in gutters if gutter]
    numbers, marks = [int(text.strip(" |:│→\t")) for text in found], {text.strip(" 0123456789") for text in found}
    nearby = range(min(numbers) - len(hunk.lines), max(numbers) + len(hunk.lines) + 1)
    bar = re.compile(r" *[|│→] ?") if marks & {"|", "│", "→"} else None

    def added_gutter(text: str) -> re.Match[str] | None:
        """An added line may be numbered, or carry the bar alone. A number in another style or range is content."""
        gutter = _GUTTER.match(text)
        fits = gutter and gutter[0].strip(" 0123456789") in marks and int(gutter[0].strip(" |:│→\t")) in nearby
        return gutter if fits else bar.match(text) if bar else None

    lines = []
    for sign, text in hunk.lines:
        gutter = added_gutter(text) if sign == "+" else _GUTTER.match(text)
        lines.append((sign, text[gutter.end() :] if gutter else text))
    start = hunk.start
    if hunk.old[0].strip():
        start = max(0, numbers[0] - 1)
    yield replace(hunk, lines=tuple(lines), start=start), "gutter"


def _ends_word(text: str, at: int) -> bool:
    return not re.fullmatch(r"\w\w", text[at - 1 : at + 1]) or at >= 70  # git cuts long headings
