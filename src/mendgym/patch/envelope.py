"""`*** Begin Patch` envelopes.

operation = "*** Add File: PATH" added* | "*** Delete File: PATH" | "*** Update File: PATH" ["*** Move to: PATH"] chunk*
chunk     = ("@@" [anchor])* line+ ["*** End of File"]
"""

from mendgym.patch.cursor import Cursor
from mendgym.patch.model import FileEdit, Hunk, Line, PatchError, Refusal, Repair, clip

BEGIN, _END, _END_OF_FILE = "*** Begin Patch", "*** End Patch", "*** End of File"
_ADD, _DELETE, _UPDATE, _MOVE = "*** Add File:", "*** Delete File:", "*** Update File:", "*** Move to:"
OPERATIONS = (_ADD, _DELETE, _UPDATE)


def read(cursor: Cursor) -> list[FileEdit]:
    cursor.at += 1
    edits = []
    while not (line := _line(cursor)).startswith(_END):
        cursor.at += 1
        if not line.strip():
            continue
        cursor.count_hunk()
        path = line.partition(":")[2].strip()
        if line.startswith(_ADD):
            lines = [line for hunk in _read_chunks(cursor, path) for line in hunk.lines]
            if any(sign != "+" and text for sign, text in lines):
                raise PatchError(Refusal.MALFORMED, f"Every line of the new file {clip(path)} must start with '+'.")
            edits.append(FileEdit(None, path, (Hunk(tuple(("+", text) for _, text in lines)),)))
        elif line.startswith(_DELETE):
            edits.append(FileEdit(path, None, _read_chunks(cursor, path)))
        elif line.startswith(_UPDATE):
            target = path
            if _line(cursor).startswith(_MOVE):
                target = _line(cursor).removeprefix(_MOVE).strip()
                cursor.at += 1
            edits.append(FileEdit(path, target, _read_chunks(cursor, path)))
        else:
            _line(cursor)
            raise PatchError(
                Refusal.MALFORMED,
                f"Expected '{_UPDATE} PATH', '{_ADD} PATH' or '{_DELETE} PATH', found '{clip(line)}'.",
            )
    cursor.at += 1
    return edits


def _line(cursor: Cursor) -> str:
    line = cursor.peek()
    if line is None:
        raise PatchError(Refusal.TRUNCATED, f"The reply ends before '{_END}'.")
    return line


def _read_chunks(cursor: Cursor, path: str) -> tuple[Hunk, ...]:
    hunks = []
    while not _line(cursor).startswith((_END, *OPERATIONS)):
        cursor.count_hunk()
        anchors = []
        while (line := _line(cursor)).startswith("@@"):
            anchors.append(line[2:].rpartition("@@ ")[2].removesuffix("@@").strip())
            cursor.at += 1
        lines = _read_lines(cursor, path)
        at_end = _line(cursor).startswith(_END_OF_FILE)
        cursor.at += at_end
        if lines:
            named = tuple(anchor for anchor in anchors if anchor.strip(".-+, 0123456789"))
            hunks.append(Hunk(lines, anchors=named, in_order=True, at_end=at_end))
    return tuple(hunks)


def _read_lines(cursor: Cursor, path: str) -> tuple[Line, ...]:
    lines: list[Line] = []
    kept = 0  # empty lines after the last real one only separate chunks
    while not (line := _line(cursor)).startswith(("@@", _END, _END_OF_FILE, *OPERATIONS)):
        cursor.at += 1
        if line.startswith("+++ b/") and _line(cursor).startswith("@@"):
            raise PatchError(Refusal.MALFORMED, f"The envelope for {clip(path)} holds a diff's '+++' header.")
        if line[:1] in ("", " ", "+", "-"):
            lines.append((line[:1] or " ", line[1:]))
        elif not line.startswith("\\ No newline"):
            cursor.repairs.append(Repair("context_marker", path, "a context line lacks its leading space"))
            lines.append((" ", line))
        if line:
            kept = len(lines)
    return tuple(lines[:kept])
