"""Walk an answer's prose and fences, and hand each patch in it to the parser of its format."""

import re
from dataclasses import replace

from mendgym.patch import envelope, search_replace, toolcalls, unified
from mendgym.patch.cursor import FENCE, Cursor
from mendgym.patch.extract import extract_answer
from mendgym.patch.model import MAX_REPLY_CHARS, FileEdit, Patch, PatchError, Refusal, Repair, clip

_EMPTY_FENCE = re.compile(r"^[ \t]*+(?:```|~~~)(?:diff|patch)[ \t]*+\n\s*+(?:```|~~~)", re.M)
_FENCED = re.compile(r"^```.*\n?", re.M)
_NO_PATCH = (
    "The reply holds no patch. Expected a unified diff: a '--- a/PATH' line, a '+++ b/PATH' line, "
    "then hunks that start with '@@'."
)


def parse_reply(reply: str, *, strict: bool = False) -> Patch:
    """Read every edit in a reply's answer. With `strict`, a diff's counts alone decide where its hunks end."""
    if len(reply) > MAX_REPLY_CHARS:
        raise PatchError(
            Refusal.TOO_LARGE, f"The reply has {len(reply):,} characters; the limit is {MAX_REPLY_CHARS:,}."
        )
    repairs = []
    reply = reply.removeprefix("\ufeff")
    if "\r\n" in reply and reply.count("\r\n") == reply.count("\n"):
        reply = reply.replace("\r\n", "\n").removesuffix("\r")
        repairs.append(Repair("line_endings", "", "the reply has CRLF line endings"))
    elif "\r" in reply and "\n" not in reply:
        reply = reply.replace("\r", "\n")
        repairs.append(Repair("line_endings", "", "the reply has CR line endings"))
    answer, whole = extract_answer(reply)
    if whole and answer.endswith("```") and not answer.endswith(("\n```", "+```", " ```")) and "```" in answer[:-3]:
        answer = answer[:-3] + "\n```"  # the fence was closed on the patch's last line
    cursor = _cursor(answer, whole=whole, strict=strict)
    edits = _read_edits(cursor)
    if edits:
        return Patch(tuple(edits), (*repairs, *cursor.repairs))
    if not answer.strip(" \t\r\n`") or _EMPTY_FENCE.search(answer) or envelope.BEGIN in answer:
        raise PatchError(Refusal.ABSTAINED, "The patch is empty.")
    if cursor.fence and not whole:
        raise PatchError(Refusal.TRUNCATED, "The reply ends inside a code fence, before any patch.")
    raise PatchError(Refusal.MALFORMED, _NO_PATCH)


def parse_diff(diff: str) -> Patch:
    """Read a diff that a tool wrote, such as a gold patch: no tags are looked for, and the counts must be right."""
    if "\r\n" in diff and diff.count("\r\n") == diff.count("\n"):
        diff = diff.replace("\r\n", "\n")
    edits = _read_edits(_cursor(diff.removeprefix("\ufeff"), whole=True, strict=True))
    if not edits:
        raise PatchError(Refusal.MALFORMED, "The text holds no diff.")
    return Patch(tuple(edits))


def diff_text(reply: str) -> str:
    """The answer's diff exactly as it was typed: its last fenced block that holds a hunk, or else all of it."""
    answer, _ = extract_answer(reply)
    fenced = [block for block in _FENCED.split(answer)[1:-1:2] if "@@" in block]
    text = fenced[-1] if fenced else answer.lstrip("\n")
    if "@@" not in text and "diff --git" not in text:
        raise PatchError(Refusal.MALFORMED, _NO_PATCH)
    return text


def _cursor(text: str, *, whole: bool, strict: bool) -> Cursor:
    return Cursor(text.removesuffix("\n").split("\n"), whole, text.endswith("\n"), strict)


def _read_edits(cursor: Cursor, *, in_call: bool = False) -> list[FileEdit]:
    edits: list[FileEdit] = []
    fence_line, in_diff_fence = 0, False
    strays = []  # changed lines in a diff fence, after a patch, that belong to no hunk
    unread = ""
    while cursor.at < len(cursor.lines):
        line = cursor.lines[cursor.at]
        text = line.lstrip(" \t")
        cursor.margin = line[: len(line) - len(text)]
        previous_path = edits[-1].path if edits else ""
        if (found := _read_patch(cursor, text, previous_path)) is not None:
            edits += (replace(edit, fence=fence_line + 1) for edit in found) if cursor.fence else found
        elif not in_call and toolcalls.starts_here(text):
            edits += (edit for call in toolcalls.read(cursor) for edit in _read_call(call, cursor))
        else:
            if cursor.closes_fence(text):
                cursor.fence, in_diff_fence = "", False
            elif not cursor.fence and (fence := FENCE.fullmatch(line)):
                cursor.fence, fence_line, in_diff_fence = fence[2], cursor.at, fence[3].strip() in ("diff", "patch")
            elif search_replace.REPLACE.match(text):
                raise PatchError(Refusal.MALFORMED, "A '>>>>>>> REPLACE' line has no '<<<<<<< SEARCH' line before it.")
            elif text.startswith(envelope.OPERATIONS):
                raise PatchError(Refusal.MALFORMED, f"A file operation stands outside '{envelope.BEGIN}'.")
            elif in_diff_fence and edits and line.startswith(("+", "-")) and line.strip("+- "):
                strays.append(line[1:].strip())
            elif search_replace.OTHER_MARKER.match(text):
                unread = text
            cursor.at += 1
    # A lone fence at the very end closes a diff that had none before it.
    is_open = cursor.fence and (in_diff_fence or any(map(str.strip, cursor.lines[fence_line + 1 :])))
    if edits and not cursor.whole and (is_open or cursor.lines[-1].startswith("<<<")):
        raise PatchError(Refusal.TRUNCATED, "The reply ends inside a code fence or a block.")
    if edits and unread:
        raise PatchError(Refusal.MALFORMED, f"The block at '{clip(unread)}' cannot be read. Mark it as the others.")
    if strays:
        _refuse_strays(strays, edits)
    return edits


def _read_patch(cursor: Cursor, line: str, previous_path: str) -> list[FileEdit] | None:
    """None if no patch starts at this line."""
    if line.startswith(envelope.BEGIN):
        return envelope.read(cursor)
    if search_replace.SEARCH.match(line):
        return [search_replace.read(cursor, previous_path)]
    return [unified.read(cursor, previous_path)] if unified.starts_here(cursor) else None


def _read_call(call: toolcalls.Call, outer: Cursor) -> list[FileEdit]:
    edits = []
    for item in toolcalls.contents(call):
        if isinstance(item, FileEdit):
            edits.append(item)
        else:
            inner = replace(_cursor(item, whole=True, strict=outer.strict), hunks=outer.hunks, repairs=outer.repairs)
            edits += _read_edits(inner, in_call=True)
            outer.hunks = inner.hunks
    return edits


def _refuse_strays(strays: list[str], edits: list[FileEdit]) -> None:
    """Quoting the patch again is harmless. Anything else would be a change left out."""
    known = {text.strip() for edit in edits for hunk in edit.hunks for _, text in hunk.lines}
    if lost := next((text for text in strays if text not in known), None):
        raise PatchError(
            Refusal.MALFORMED, f"The change to '{clip(lost)}' has no file header and no '@@' line before it."
        )
