"""Unified and git diffs.

    file  = ["diff --git" header*] ["--- PATH" "+++ PATH"] hunk*
    hunk  = "@@" [-START[,COUNT] +START[,COUNT] "@@"] [heading] line*

Models miscount, so a hunk ends where its lines end. The counts only settle what the lines leave open.
"""

import re
from dataclasses import dataclass, replace

from mendgym.patch.cursor import FENCE, Cursor
from mendgym.patch.model import EXECUTABLE, REGULAR, FileEdit, Hunk, Line, PatchError, Refusal, Repair, clip
from mendgym.patch.paths import unquote

_NUMBERS = re.compile(r"@@+ ?-(\d{1,9})(?:, ?(\d{1,9}))? \+(\d{1,9})(?:, ?(\d{1,9}))?(?: ?@@+|\s*$)(.*)", re.A)
_GIT_HEADER = re.compile(
    r"(old mode|new mode|new file mode|deleted file mode|rename from|rename to|copy from|copy to|"
    r"similarity index|dissimilarity index|index|Binary files|GIT binary) (.*)"
)
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_GIT_PATHS = re.compile(rf"({_QUOTED}|.+?) ({_QUOTED}|b/.+)|(\S+) (\S+)")
_REMARK = re.compile(r" ++(?:\d{4}-\d\d-\d\d[ T]\d\d:\d\d.*|\((?:new|new file|modified|original|deleted|updated)\)$)")
_BULLET = re.compile(r"[-+] [^ \t].*|---+ *|-- ")
_NULL = "/dev/null"
_MAX_HEADER_CHARS = 2_000


def starts_here(cursor: Cursor) -> bool:
    line = cursor.peek() or ""
    if line.startswith("@@"):
        return bool(_NUMBERS.match(line)) or (cursor.peek(1) or "")[:1] in ("-", "+", " ")
    return line.startswith("diff --git ") or _is_header_pair(cursor)


def read(cursor: Cursor, previous_path: str) -> FileEdit:
    """Read one file's headers and hunks. Hunks without headers go on with `previous_path`."""
    cursor.count_hunk()
    headers = _read_git_headers(cursor)
    source: str | None
    target: str | None
    if _is_header_pair(cursor):
        source, target = (_header_path((cursor.peek(ahead) or "")[4:]) for ahead in (0, 1))
        cursor.at += 2
    elif "diff" in headers:
        source, target = _git_paths(headers["diff"])
    else:
        source = target = previous_path
        cursor.repairs.append(Repair("path", previous_path, "a hunk has no file header"))
    prefixed = (source or "a/").startswith(("a/", "b/")) and (target or "b/").startswith(("a/", "b/"))
    prefixed = prefixed and (source != previous_path or target != previous_path)
    if prefixed:
        source, target = source and source[2:], target and target[2:]
    moved = next((verb for verb in ("rename", "copy") if f"{verb} from" in headers and f"{verb} to" in headers), None)
    if moved:
        source, target = unquote(headers[f"{moved} from"]), unquote(headers[f"{moved} to"])
    source = None if "new file mode" in headers else source
    target = None if "deleted file mode" in headers else target
    if source is None and target is None:
        raise PatchError(Refusal.MALFORMED, f"Both sides of a file header are {_NULL}.")
    hunks = _read_hunks(cursor, target or source or "")
    if source and target and source != target and not moved:
        if not hunks:
            raise PatchError(Refusal.MALFORMED, f"To rename {clip(source)}, use 'rename from' and 'rename to' lines.")
        source = target = _one_file(source, target, cursor)
    if source is None:  # in a new file, an empty line can only be an added one that lost its sign
        hunks = tuple(replace(hunk, lines=_as_added(hunk.lines)) for hunk in hunks)
    if _is_link(headers):
        return FileEdit(source, target, link=True)
    binary = "Binary files" in headers or "GIT binary" in headers
    mode = _mode(headers, target or source or "")
    if not (hunks or moved or binary or mode or "deleted file mode" in headers):
        _refuse_bare_header(cursor, target or source or "")
    return FileEdit(source, target, hunks, mode, moved == "copy", binary)


def _as_added(lines: tuple[Line, ...]) -> tuple[Line, ...]:
    last = max((index for index, (sign, _) in enumerate(lines) if sign == "+"), default=-1)
    inner = (("+", "") if line == (" ", "") else line for line in lines[: last + 1])
    return (*inner, *(line for line in lines[last + 1 :] if line != (" ", "")))


def _one_file(source: str, target: str, cursor: Cursor) -> str:
    """The file meant by two different paths without rename headers, as in `diff -u x.orig x`."""
    if target.startswith(source):
        return source
    if source.startswith(target):
        return target
    if source.partition("/")[2] == target.partition("/")[2] != "":
        return target.partition("/")[2]
    cursor.repairs.append(Repair("path", source, f"the header also names {clip(target)}, without 'rename to'"))
    return source


def _refuse_bare_header(cursor: Cursor, path: str) -> None:
    if not cursor.whole and cursor.at >= len(cursor.lines) - 1 and not cursor.closes_fence(cursor.peek() or ""):
        raise PatchError(Refusal.TRUNCATED, f"The reply ends after the header of {clip(path)}.")
    if (cursor.peek() or "")[:1] in ("+", "-", " ") and not _is_header_pair(cursor):
        raise PatchError(Refusal.MALFORMED, f"The changes to {clip(path)} have no '@@' line before them.")


def _is_link(headers: dict[str, str]) -> bool:
    stated = [headers[key] for key in ("new mode", "new file mode", "deleted file mode", "old mode") if key in headers]
    return bool({"120000", "160000"} & {*stated, headers.get("index", "").rpartition(" ")[2]})


def _mode(headers: dict[str, str], path: str) -> str | None:
    mode = headers.get("new mode") or headers.get("new file mode")
    if mode and not re.fullmatch(r"(100|0)?[0-7]{3}", mode):
        raise PatchError(
            Refusal.MALFORMED, f"{clip(path)} is given the mode {clip(mode)}; expected {REGULAR} or {EXECUTABLE}."
        )
    return mode and (EXECUTABLE if int(mode, 8) & 0o100 else REGULAR)


def _is_header_pair(cursor: Cursor) -> bool:
    return (cursor.peek() or "").startswith("--- ") and (cursor.peek(1) or "").startswith("+++ ")


def _read_git_headers(cursor: Cursor) -> dict[str, str]:
    line = cursor.peek() or ""
    if not line.startswith("diff --git "):
        return {}
    headers = {"diff": line.removeprefix("diff --git ").rstrip()}
    cursor.at += 1
    while header := _GIT_HEADER.match(cursor.peek() or ""):
        headers[header[1]] = header[2].rstrip("\r") if header[1].endswith(("from", "to")) else header[2].strip()
        cursor.at += 1
    return headers


def _git_paths(text: str) -> tuple[str, str]:
    half = len(text) // 2
    if text[half : half + 1] == " " and text[2:half] == text[half + 3 :]:  # the same path twice, spaces and all
        return unquote(text[:half]), unquote(text[half + 1 :])
    paths = _GIT_PATHS.fullmatch(text) if len(text) < _MAX_HEADER_CHARS else None
    if not paths:
        raise PatchError(Refusal.MALFORMED, f"Expected 'diff --git a/PATH b/PATH', found 'diff --git {clip(text)}'.")
    return unquote(paths[1] or paths[3]), unquote(paths[2] or paths[4])


def _header_path(text: str) -> str | None:
    path = unquote(_REMARK.sub("", text[:_MAX_HEADER_CHARS].partition("\t")[0]).strip())
    return None if path in (_NULL, "dev/null", "a" + _NULL, "b" + _NULL) else path


def _read_hunks(cursor: Cursor, path: str) -> tuple[Hunk, ...]:
    hunks: list[Hunk] = []
    while True:
        blanks = 0
        while (line := cursor.peek(blanks)) is not None and not line.strip():
            blanks += 1
        if not (line or "").startswith("@@"):
            return tuple(hunks)
        cursor.at += blanks
        cursor.count_hunk()
        hunks.append(_read_hunk(cursor, path))


@dataclass(slots=True)
class _Body:
    """A hunk's lines so far, and how many more the header promises on each side."""

    counted: bool
    old_left: int
    new_left: int
    lines: list[Line]
    unterminated: set[str]
    bare_blanks: int = 0  # empty lines not yet known to be context

    @property
    def complete(self) -> bool:
        return self.counted and self.old_left == self.new_left == 0

    def add(self, sign: str, text: str) -> None:
        blanks, self.bare_blanks = self.bare_blanks, 0
        self.lines += [(" ", "")] * blanks
        self.lines.append((sign, text))
        self.old_left -= blanks + (sign != "+")
        self.new_left -= blanks + (sign != "-")


def _read_hunk(cursor: Cursor, path: str) -> Hunk:
    header = (cursor.peek() or "").rstrip()
    cursor.at += 1
    start = None
    if numbers := _NUMBERS.match(header):
        body = _Body(True, int(numbers[2] or 1), int(numbers[4] or 1), [], set())
        start = max(0, int(numbers[1]) - (body.old_left > 0))
        heading = numbers[5].strip()
    else:
        body = _Body(False, 0, 0, [], set())
        heading = header.lstrip("@").rpartition("@@ ")[2].removesuffix("@@").strip(" .")
    promised_old = body.old_left
    _read_body(cursor, body, path)
    if not body.complete:
        _refuse_if_cut(cursor, body, path)
        if cursor.strict:
            raise PatchError(
                Refusal.MALFORMED, f"In {clip(path)}, the lines under '{clip(header)}' do not match its counts."
            )
        cursor.repairs.append(Repair("counts", path, f"'{clip(header)}' does not count its lines"))
    if promised_old > 1 and all(sign == "+" for sign, _ in body.lines):
        start = None  # the number belongs to context that was left out
    old_open, new_open = bool(body.unterminated - {"+"}), bool(body.unterminated - {"-"})
    return Hunk(tuple(body.lines), start, heading=heading, old_unterminated=old_open, new_unterminated=new_open)


def _read_body(cursor: Cursor, body: _Body, path: str) -> None:
    _read_plain_lines(cursor, body)
    context_until = 0  # unmarked lines before this index are known to be context
    while (line := cursor.peek()) is not None:
        sign = line[:1]
        if sign == "\\" and body.lines and line.startswith("\\ "):
            body.unterminated.add(body.lines[-1][0])
        elif line.startswith("+++ b/") and (cursor.peek(1) or "").startswith("@@") and body.new_left != 1:
            raise PatchError(Refusal.MALFORMED, f"'{clip(line)}' has no '---' line before it.")
        elif body.complete and (cursor.strict or _ends_here(cursor)):
            if sign in ("+", "-") and not _starts_file(cursor, body) and not _ends_here(cursor):
                body.old_left = -1  # more changes than the header counts
            return
        elif line in ("", "\r"):
            body.bare_blanks += 1
        elif sign in " +" or (sign == "-" and not _starts_file(cursor, body)):
            body.add(sign, line[1:])
        elif cursor.at < context_until or (context_until := _unmarked_context_until(cursor)):
            cursor.repairs.append(Repair("context_marker", path, "a context line lacks its leading space"))
            body.add(" ", line)
        else:
            break
        cursor.at += 1
    if body.counted and 0 < body.old_left == body.new_left <= body.bare_blanks:
        body.bare_blanks = body.old_left - 1
        body.add(" ", "")


def _read_plain_lines(cursor: Cursor, body: _Body) -> None:
    """Take the lines that raise no question, which is nearly all of them, in one tight loop."""
    old_left, new_left = body.old_left, body.new_left
    for line in cursor.lines[cursor.at : cursor.at + old_left + new_left] if not cursor.margin else ():
        sign = line[:1]
        if sign not in (" ", "+", "-") or not (old_left or new_left) or line.startswith(("--- ", "+++ ")):
            break
        body.lines.append((sign, line[1:]))
        old_left -= sign != "+"
        new_left -= sign != "-"
    cursor.at += len(body.lines)
    body.old_left, body.new_left = old_left, new_left


def _starts_file(cursor: Cursor, body: _Body) -> bool:
    """Whether '--- x' and '+++ y' open the next file, rather than remove '-- x' and add '++ y'."""
    if not _is_header_pair(cursor):
        return False
    if body.complete:
        return True
    if cursor.strict:
        return False
    names_path = (cursor.peek(1) or "").startswith(("+++ b/", "+++ " + _NULL))
    if (cursor.peek(2) or "").startswith("@@"):
        return names_path or not (body.counted and body.old_left == body.new_left == 1)
    return names_path and not (body.old_left > 0 and body.new_left > 0)


def _rest_of_section(cursor: Cursor) -> list[str]:
    """The lines from here to whatever next ends a hunk for certain."""
    rest: list[str] = []
    while (line := cursor.peek(len(rest))) is not None:
        if line.startswith(("@@", "diff --git ")) or cursor.closes_fence(line):
            break
        if line.startswith("--- ") and (cursor.peek(len(rest) + 1) or "").startswith("+++ "):
            break
        if not cursor.fence and line.startswith(("```", "~~~")) and FENCE.fullmatch(line):
            break
        rest.append(line)
    return rest


def _ends_here(cursor: Cursor) -> bool:
    """Whether a hunk whose counts are met is really over. Lines that go straight on are still its own."""
    line = cursor.peek() or ""
    if cursor.closes_fence(line.strip()) and not _goes_on(cursor.peek(1) or ""):
        return True
    if line.startswith("+") or (line.startswith(" ") and line.strip() and cursor.fence):
        return False
    if cursor.fence and line[:1] not in ("", " ", "-") and cursor.lines[cursor.at - 1].lstrip().startswith("+"):
        return not _rest_of_section(cursor)
    return _only_prose_follows(cursor)


def _goes_on(line: str) -> bool:
    return bool(line.strip()) and line.startswith(("@@", " ", "+", "-", "```", "~~~"))


def _only_prose_follows(cursor: Cursor) -> bool:
    """Whether the rest holds no change: list bullets after a bare diff look like removed lines."""
    signed = [line for line in _rest_of_section(cursor) if line[:1] in ("+", "-")]
    return not signed or ((not cursor.fence or signed == ["-- "]) and all(map(_BULLET.fullmatch, signed)))


def _unmarked_context_until(cursor: Cursor) -> int:
    """If the unmarked line here is context that lost its space, the index where that reading stops; else 0."""
    rest = _rest_of_section(cursor)
    if not rest or cursor.strict:
        return 0
    if not _only_prose_follows(cursor):
        return cursor.at + max(index for index, line in enumerate(rest) if line[:1] in ("+", "-"))
    # Trailing context is kept only where it cannot be prose: it still has to match the file.
    return cursor.at + len(rest) if cursor.fence and rest[0].strip(". ") else 0


def _refuse_if_cut(cursor: Cursor, body: _Body, path: str) -> None:
    """A hunk that is short of its counts at the very end of a reply was cut off, unless it visibly ended."""
    if cursor.whole or cursor.peek() is not None:
        return
    if body.lines:
        if body.old_left <= 0 and body.new_left <= 0:
            return
        last_sign = body.lines[-1][0]
        only_context_missing = body.old_left == body.new_left and cursor.terminated
        if last_sign == " " or only_context_missing:
            return
    raise PatchError(Refusal.TRUNCATED, f"The reply ends in the middle of a hunk of {clip(path)}.")
