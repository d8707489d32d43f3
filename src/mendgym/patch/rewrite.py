"""Apply hunks to one file's text."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from mendgym.patch.charset import NonUtf8File, has_raw_bytes, recoded
from mendgym.patch.locate import Locator, Match
from mendgym.patch.model import Hunk, PatchError, Refusal, Repair, Splice
from mendgym.patch.nearest import not_found
from mendgym.patch.splice import splices_for
from mendgym.patch.text import Text

_BOM = "\ufeff"
_DETAILS = {
    "line_endings": "the file's line endings differ from the hunk's",
    "trailing_space": "the hunk's trailing white space differs from the file's",
    "indentation": "the hunk's indentation differs from the file's",
    "blank_lines": "the hunk's blank lines differ from the file's",
    "gutter": "line numbers were copied into the hunk",
}


class _Placed(NamedTuple):
    splices: Sequence[Splice]
    fence: int


class _Found(NamedTuple):
    match: Match
    splices: Sequence[Splice]
    repairs: list[Repair]


class Rewrite:
    """Gathers the hunks for one text. All are located in that text, so their order does not matter."""

    def __init__(self, path: str, text: Text, hunks: Sequence[Hunk], *, strict: bool) -> None:
        # A model cannot see a byte order mark. Unless the patch spells it out, it stays in front.
        hides_bom = bool(text.lines) and text.lines[0].startswith(_BOM)
        hides_bom = hides_bom and not any(line.startswith(_BOM) for hunk in hunks for _, line in hunk.lines)
        self._prefix = _BOM if hides_bom else ""
        self._text = Text.of(text.joined[1:]) if hides_bom else text
        self._locator = Locator(path, self._text.lines)
        self._decoded: dict[str, Locator] = {}  # for a file that is not UTF-8, by the encoding that it is read in
        self._terminated = self._text.terminated
        self._strict = strict
        self._placed: dict[Hunk, _Placed] = {}
        self.repairs: list[Repair] = []

    def add(self, hunks: Sequence[Hunk], fence: int = 0) -> None:
        """Locate one section's hunks. If one is refused, none is kept. `fence` numbers the block that holds them."""
        new: dict[Hunk, _Placed] = {}
        repairs: list[Repair] = []
        terminated, drift, previous_end = self._terminated, 0, 0
        path, lines = self._locator.path, self._locator.lines
        non_utf8 = self._non_utf8_file(hunks)
        for hunk in hunks:
            if hunk in self._placed or hunk in new:
                repairs.append(Repair("duplicate", path, "a hunk is given twice"))
                continue
            if non_utf8:
                match, splices, needed = self._find_decoded(non_utf8, hunk, drift, previous_end)
            else:
                match, splices, needed = self._find(self._locator, hunk, drift, previous_end)
            new[hunk] = _Placed(splices, fence)
            previous_end = match.start + len(hunk.old)
            repairs += needed
            if hunk.start is not None and (drift := match.start - hunk.start):
                detail = f"a hunk claims line {hunk.start + 1} and is at {match.start + 1}"
                repairs.append(Repair("line_number", path, detail))
            if self._prefix and match.start == 0:
                repairs.append(Repair("bom", path, "the file starts with a byte order mark"))
            if previous_end >= len(lines):
                if lines and hunk.start is not None and hunk.old_unterminated == self._terminated:
                    repairs.append(Repair("final_newline", path, "the hunk is wrong about the file's final newline"))
                if hunk.old_unterminated or hunk.new_unterminated:
                    terminated = not hunk.new_unterminated if hunk.lines[-1][0] != " " else terminated
        if fence:
            self._drop_drafts([splice for placed in new.values() for splice in placed.splices], fence)
        self._placed |= new
        self._terminated = terminated
        self.repairs += repairs

    def _find(self, locator: Locator, hunk: Hunk, drift: int, previous_end: int) -> _Found:
        match = locator.find(hunk, drift, previous_end)
        placed = match and splices_for(match, locator.lines, strict=self._strict)
        if not match or not placed:
            raise not_found(hunk, locator)
        repairs = [Repair(kind, locator.path, _DETAILS[kind]) for kind in (*match.repairs, *placed[1])]
        if locator.lacks_anchor(hunk):
            repairs.insert(0, Repair("anchor", locator.path, "the line after '@@' is not in the file"))
        return _Found(match, placed[0], repairs)

    def _non_utf8_file(self, hunks: Sequence[Hunk]) -> NonUtf8File | None:
        """None if the file is UTF-8, or if the hunks hold raw bytes themselves, as those that git writes do."""
        if not has_raw_bytes(self._text.joined):
            return None
        edits = [line for hunk in hunks for line in hunk.lines]
        if any(has_raw_bytes(text) for _, text in edits):
            return None
        return NonUtf8File(self._locator.path, self._text, edits)

    def _find_decoded(self, file: NonUtf8File, hunk: Hunk, drift: int, previous_end: int) -> _Found:
        """Find the hunk in the file as the model read it, and give its lines the file's own bytes."""
        path, encoding = self._locator.path, file.encoding_of([*hunk.old, *hunk.anchors, hunk.heading])
        if encoding not in self._decoded:
            self._decoded[encoding] = Locator(path, file.read_as(encoding).lines)
        match, written, repairs = self._find(self._decoded[encoding], hunk, drift, previous_end)
        splices = [file.in_own_bytes(splice, encoding) for splice in written]
        quoted = self._text.lines[match.start : match.start + len(hunk.old)]
        if splices != written or any(map(has_raw_bytes, quoted)):
            repairs.append(recoded(path))
        return _Found(match, splices, repairs)

    def _drop_drafts(self, later: list[Splice], fence: int) -> None:
        """A hunk gives way to one in a later fenced block that changes the same lines."""
        for hunk, placed in list(self._placed.items()):
            if 0 < placed.fence < fence and any(_clash(one, other) for one in placed.splices for other in later):
                del self._placed[hunk]
                self.repairs.append(revised(self._locator.path))

    def result(self) -> Text:
        lines = self._locator.lines
        splices = sorted(splice for placed in self._placed.values() for splice in placed.splices)
        for first, second in pairwise(splices):
            if _clash(first, second):
                place = f"line {second.start + 1} of {self._locator.path}"
                raise PatchError(Refusal.AMBIGUOUS, f"Two hunks both change {place}. Give one version of each change.")
        middle: list[str] = []
        done = top = max(0, splices[0].start - 1) if splices else 0
        for start, end, added in splices:
            middle += lines[done:start]
            if start == len(lines) > 0 and middle and not self._text.terminated and added[0].endswith("\r"):
                middle[-1] += "\r"  # the old last line gets an ending too
            middle += added
            done = end
        out = lines.copy()  # the lines above and below, which are nearly all, are copied only once
        out[top:done] = middle
        converted = any(repair.kind == "line_endings" for repair in self.repairs)
        if out and converted and not self._terminated and not self._text.joined.endswith("\r"):
            out[-1] = out[-1].removesuffix("\r")
        if self._prefix or (out and not out[-1] and not self._terminated):
            return Text.of(self._prefix + Text(out, self._terminated).joined)
        return Text(out, self._terminated or not out)


def revised(path: str) -> Repair:
    return Repair("revised", path, "a later block changes the same lines, and replaces the earlier one")


def _clash(one: Splice, other: Splice) -> bool:
    return (one.start < other.end and other.start < one.end) or one[:2] == other[:2]
