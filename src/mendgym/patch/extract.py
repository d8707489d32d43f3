"""Find the answer in a whole reply: drop the reasoning, then prefer what answer tags enclose."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from mendgym.patch.model import PatchError, Refusal

_REASONING = frozenset({"think", "thinking", "reasoning"})
_TAG = re.compile(r"<(/?)(think|thinking|reasoning|answer|solution|patch)>")
_HUNK_BODY = re.compile(r"^([ \t]*+)(?:@@|\*\*\* Add File:).*+(?:\n(?:\1[-+ \\].*+|\r?(?=\n+\1[-+ ])))*+", re.M)
_BLOCK_MARKER = re.compile(r"^[ \t]*+(?:(<{5,9} ?SEARCH)|>{5,9} ?REPLACE)", re.M)
_PATCH_START = re.compile(r"^[ \t]*+(?:@@|diff --git |<{5,9} ?SEARCH|\*\*\* Begin Patch)", re.M)
_QUOTES = "`'\""


def extract_answer(reply: str) -> tuple[str, bool]:
    """Return the part of a reply that counts, and whether a closing tag proves that it is whole."""
    if not _TAG.search(reply):
        return reply, False
    text = _without_reasoning(reply)
    for names in (("answer", "solution"), ("patch",)):
        blocks = _enclosed(text, names)
        with_edits = [block for block in blocks if _PATCH_START.search(block)]
        if with_edits and names == ("patch",):  # used like a fence, often one for each file
            return "\n".join(with_edits), True
        if blocks:
            return extract_answer((with_edits or blocks)[-1])[0], True
    return text, False


def _without_reasoning(reply: str) -> str:
    kept: list[str] = []
    position, opened = 0, None
    for tag in _tags(reply):
        if tag[2] not in _REASONING:
            continue
        if tag[1]:
            if opened is None:  # the chat template held the opening tag
                kept.clear()
            if opened in (None, tag[2]):
                position, opened = tag.end(), None
        elif opened is None:
            kept.append(reply[position : tag.start()])
            opened = tag[2]
    if opened:
        raise PatchError(Refusal.TRUNCATED, f"The reply ends inside its reasoning: <{opened}> is never closed.")
    return "\n".join([*kept, reply[position:]])


def _enclosed(text: str, names: tuple[str, ...]) -> list[str]:
    blocks = []
    opening: re.Match[str] | None = None
    for tag in _tags(text):
        if tag[2] not in names:
            continue
        if not tag[1]:
            opening = tag
        elif opening:
            if opening[2] != tag[2]:
                raise PatchError(Refusal.MALFORMED, f"{opening[0]} is closed by {tag[0]}.")
            blocks.append(text[opening.end() : tag.start()])
            opening = None
    # A tag left open after the patch, with more words behind it, is prose that mentions the tag.
    if opening and (_PATCH_START.search(text, opening.end()) or not _PATCH_START.search(text)):
        raise PatchError(Refusal.TRUNCATED, f"The reply ends before {opening[0]} is closed.")
    return blocks


def _tags(text: str) -> Iterator[re.Match[str]]:
    """The tags that structure a reply, without those that are quoted or are content of a patch."""
    hunks = [match.span() for match in _HUNK_BODY.finditer(text)]
    blocks = list(_search_replace_spans(text))
    seen: set[str] = set()
    last = {tag[0]: tag.start() for tag in _TAG.finditer(text)}
    for tag in _TAG.finditer(text):
        start, end = tag.span()
        before, after = text[start - 1 : start], text[end : end + 1]
        if before and before == after and before in _QUOTES and text[start - 3 : start] != "```":
            continue
        if _inside(blocks, start):
            continue
        if _inside(hunks, start):
            # A model may close a tag on its patch's last line. That needs an opener and no later closer.
            closes = tag[1] and f"<{tag[2]}>" in seen and last[tag[0]] == start and after in ("", "\n", "\r")
            if not closes:
                continue
        if tag[1]:
            seen.discard(f"<{tag[2]}>")
        else:
            seen.add(tag[0])
        yield tag


def _search_replace_spans(text: str) -> Iterator[tuple[int, int]]:
    start = None
    for marker in _BLOCK_MARKER.finditer(text):
        if marker[1]:
            start = marker.start()
        elif start is not None:
            yield start, marker.start()
            start = None


def _inside(spans: list[tuple[int, int]], position: int) -> bool:
    index = bisect_right(spans, position, key=lambda span: span[0])
    return index > 0 and position < spans[index - 1][1]
