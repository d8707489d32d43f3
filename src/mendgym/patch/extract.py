"""Find the answer in a whole reply: drop the reasoning, then prefer what answer tags enclose."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from mendgym.patch.model import PatchError, Refusal
from mendgym.patch.search_replace import CLOSER, OPENER
from mendgym.patch.special import without_special_tokens

_ANSWERS, _WRAPPERS = ("answer", "solution"), ("patch", "diff")
_TAG = re.compile(
    r"<(?P<slash>/?)(?:(?P<name>answer|solution|patch|diff)|(?i:think|thinking|thought|reasoning|seed:think))>"
    r"|[\[◁](?P<bracket_slash>/?)(?:THINK\]|think▷)"
    r"|<\|begin_of_thought\|>|<\|START_THINKING\|>|<\|channel>thought|<\|channel\|>analysis<\|message\|>"
    r"|(?P<ending><\|end_of_thought\|>|<\|END_THINKING\|>(?:<\|START_RESPONSE\|>)?|<channel\|>"
    r"|<\|channel\|>(?:final<\|message\|>|commentary(?= to=)))"
)
_MAY_HOLD_TAG = re.compile(r"<[/|a-zA-Z]")  # with one first character, it is searched far faster
_HUNK_BODY = re.compile(r"^([ \t]*+)(?:@@|\*\*\* Add File:).*+(?:\n(?:\r?\n)*+\1[-+ \\].*+)*+", re.M)
_BLOCK_MARKER = re.compile(rf"^[ \t]*+(?:({OPENER})|{CLOSER}|>{{5,9}} ?REPLACE)", re.M)
PATCH_START = re.compile(rf"^[ \t]*+(?:@@|diff --git |{OPENER}|\*\*\* Begin Patch)", re.M)
_BULLET_AFTER_GAP = re.compile(r"\n\n(?:- \w.*\n)*- \w.*\Z")
_QUOTES = "`'\""
_MAX_NESTING = 8


class _Tag(NamedTuple):
    name: str  # "think" for every spelling of reasoning
    closes: bool
    start: int
    end: int


def extract_answer(reply: str) -> tuple[str, bool]:
    """Return the part of a reply that counts, and whether a closing tag proves that it is whole."""
    text, whole = without_special_tokens(reply), False
    for _ in range(_MAX_NESTING):
        if not ((_MAY_HOLD_TAG.search(text) or "THINK]" in text or "▷" in text) and _TAG.search(text)):
            break
        text = _without_reasoning(text)
        if blocks := _enclosed(text, _ANSWERS):
            text, whole = ([block for block in blocks if PATCH_START.search(block)] or blocks)[-1], True
        elif blocks := _enclosed(text, _WRAPPERS):  # used like fences, often one for each file
            return "\n".join(blocks), True
        else:
            break
    return text, whole


def after_reasoning(reply: str) -> str:
    """Raises `PatchError` if the reasoning never ends."""
    return _without_reasoning(without_special_tokens(reply))


def continuing(prompt: str, reply: str) -> str:
    """The reply, with the opening tag of its reasoning if that is where the prompt ends."""
    ending = prompt[-200:].rstrip()
    last = [*_TAG.finditer(ending)][-1:]
    opens = last and last[0].end() == len(ending) and not any(last[0].groups())
    return f"<think>\n{reply}" if opens else reply


def _without_reasoning(reply: str) -> str:
    kept: list[str] = []
    position, opening = 0, None
    for tag in (tag for tag in _tags(reply) if tag.name == "think"):
        if not tag.closes:
            opening = opening or tag
            continue
        if opening:
            kept.append(reply[position : opening.start])
        else:  # the chat template held the opening tag
            kept.clear()
        position, opening = tag.end, None
    if opening and not _is_mention(reply, opening):
        raise PatchError(Refusal.TRUNCATED, "The reply ends inside its reasoning, which is never closed.")
    return "\n".join([*kept, reply[position:]])


def _is_mention(text: str, tag: _Tag) -> bool:
    """Whether a tag that is never closed is just a word in a sentence."""
    return tag.start > 1 and text[tag.start - 2].isalpha() and text[tag.start - 1] == " "


def _enclosed(text: str, names: tuple[str, ...]) -> list[str]:
    blocks = []
    opening: _Tag | None = None
    for tag in (tag for tag in _tags(text) if tag.name in names):
        if not tag.closes:
            opening = tag
        elif opening:
            if opening.name != tag.name:
                raise PatchError(Refusal.MALFORMED, f"<{opening.name}> is closed by </{tag.name}>.")
            blocks.append(text[opening.end : tag.start])
            opening = None
    if opening and not _is_mention(text, opening):
        raise PatchError(Refusal.TRUNCATED, f"The reply ends before <{opening.name}> is closed.")
    return blocks


def _tags(text: str) -> Iterator[_Tag]:
    """The tags that structure a reply, without those that are quoted or are content of a patch."""
    hunks = [match.span() for match in _HUNK_BODY.finditer(text)]
    blocks = list(_search_replace_spans(text))
    tags = [
        _Tag(m["name"] or "think", bool(m["slash"] or m["bracket_slash"] or m["ending"]), *m.span())
        for m in _TAG.finditer(text)
    ]
    last_closer = {tag.name: tag for tag in tags if tag.closes}
    opened: set[str] = set()
    for tag in tags:
        before, after = text[tag.start - 1 : tag.start], text[tag.end : tag.end + 1]
        is_quoted = before and before == after and before in _QUOTES and text[tag.start - 3 : tag.start] != "```"
        if is_quoted or _inside(blocks, tag.start):
            continue
        if _inside(hunks, tag.start):
            # The last closer may end a patch's last line, or a list under a draft, which looks like removed lines.
            ends_line = tag is last_closer.get(tag.name) and after in ("", "\n", "\r")
            if not (
                ends_line
                and (tag.name in opened or _BULLET_AFTER_GAP.search(text, max(0, tag.start - 2_000), tag.start))
            ):
                continue
        (opened.discard if tag.closes else opened.add)(tag.name)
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
