"""SEARCH/REPLACE blocks.

PATH
<<<<<<< SEARCH
whole lines to find; none to create the file
=======
lines to put in their place
>>>>>>> REPLACE
"""

import re

from mendgym.patch.cursor import FENCE, Cursor
from mendgym.patch.linediff import changed_blocks
from mendgym.patch.model import FileEdit, Hunk, Line, PatchError, Refusal, clip

OPENER = r"(?:<{3,12}|-{4,12}) *+(?i:SEARCH|ORIGINAL|FIND)[ >:<-]*+\r?$"
CLOSER = r"(?:>{4,12} *+(?i:REPLACE|UPDATED)|(?:>>>|\+{4,12}) *+REPLACE)[ >:+]*+\r?$"
SEARCH, REPLACE = re.compile(OPENER), re.compile(CLOSER)
OTHER_MARKER = re.compile(r"[-+=<>~]{3,}+ *+(?:SEARCH|REPLACE)\b|<{5,}+ *+\w|</?(?:search|replace|(?:old|new)_str\w*)>")
"""What is left of a block in a spelling that is not read."""
_LINE_HINT = re.compile(r":(?:start|end)_line: *\d+\s*")
_DECORATION = re.compile(r"^(?:#+ +|[-*] +|\d+\. +|// *)|</?\w+>|\*\*| \([\w ]+\):?$")
_FILE_NAME = re.compile(r"\.\w+$")
_QUOTED_PATH = re.compile(r"`([^`\s()]+\.\w{1,5}|[^`\s]+/[^`\s]+)`")
_LOOK_BACK_LINES = 6


def read(cursor: Cursor, previous_path: str) -> FileEdit:
    """Read one block. Without a path above it, it goes on with `previous_path`."""
    cursor.count_hunk()
    path = _path_above(cursor, previous_path)
    opener = cursor.peek() or ""
    width = len(opener) - len(opener.lstrip(opener[:1]))
    cursor.at += 1
    body = []
    while not REPLACE.match(line := cursor.peek() or ""):
        if cursor.peek() is None and not cursor.whole:
            raise PatchError(Refusal.TRUNCATED, f"The reply ends inside a SEARCH/REPLACE block for {clip(path)}.")
        if cursor.peek() is None or SEARCH.match(line):
            raise PatchError(Refusal.MALFORMED, f"A block for {clip(path)} has no '>>>>>>> REPLACE' line.")
        body.append(line)
        cursor.at += 1
    cursor.at += 1
    if body and _LINE_HINT.fullmatch(body[0]) and "-------" in body[:3]:
        del body[: body.index("-------") + 1]
    divider = _divider(body, width, path)
    old, new = body[:divider], body[divider + 1 :]
    return FileEdit(path if old else None, path, (Hunk(_signed(old, new)),))


def _divider(body: list[str], width: int, path: str) -> int:
    for divider in ("=" * width, "=" * 7):
        found = [index for index, line in enumerate(body) if line.rstrip() == divider]
        if len(found) == 1:
            return found[0]
        # A seven-letter heading's underline looks the same, and stands under its title.
        found = [index for index in found if index == 0 or len(body[index - 1].rstrip()) != len(divider)] or found
        if len(found) == 1:
            return found[0]
        if found:
            raise PatchError(
                Refusal.AMBIGUOUS, f"A block for {clip(path)} has several '=======' lines. Use a unified diff."
            )
    raise PatchError(Refusal.MALFORMED, f"A block for {clip(path)} has no '=======' line.")


def _signed(old: list[str], new: list[str]) -> tuple[Line, ...]:
    lines: list[Line] = []
    done = 0
    for block in changed_blocks(old, new):
        lines += [(" ", text) for text in old[done : block.old_start]]
        lines += [("-", text) for text in old[block.old_start : block.old_end]]
        lines += [("+", text) for text in new[block.new_start : block.new_end]]
        done = block.old_end
    return (*lines, *((" ", text) for text in old[done:]))


def _path_above(cursor: Cursor, previous_path: str) -> str:
    for line in reversed(cursor.lines[max(0, cursor.at - _LOOK_BACK_LINES) : cursor.at]):
        text = clip(line.strip(), 1_000)
        if fence := FENCE.fullmatch(text):
            text = re.split(r"[ :=]", fence[3])[-1].strip("\"'")
            if "." not in text and "/" not in text:
                continue
        if not text:
            continue
        if REPLACE.match(text):
            break
        return _path_in(text) or previous_path
    return previous_path


def _path_in(text: str) -> str:
    """The file that a line names: alone, under a label, or quoted in a sentence."""
    if len(quoted := set(_QUOTED_PATH.findall(text))) == 1:
        return str(quoted.pop())
    name = _DECORATION.sub("", text).rpartition(": ")[2].strip("*`\"': ")
    words = name.split()
    if len(words) == 1:
        return name if _FILE_NAME.search(name) or (name[-1].isalnum() and not text.endswith(":")) else ""
    if not _FILE_NAME.search(name):
        return ""
    return words[-1] if words[0].istitle() or text.endswith(":") else name  # a sentence, or a path with spaces
