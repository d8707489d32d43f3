"""Explain why a hunk fits nowhere, with the real lines that come closest."""

from collections import Counter

from rapidfuzz import fuzz, process

from mendgym.patch.locate import Locator
from mendgym.patch.model import Hunk, PatchError, Refusal, clip

_COMPARED_LINES = 60
_SHOWN_LINES = 12


def not_found(hunk: Hunk, locator: Locator) -> PatchError:
    path, lines, old = locator.path, locator.lines, hunk.old
    adds_text = any(sign == "+" and text.strip() for sign, text in hunk.lines)
    if adds_text and len(hunk.new) > 1 and locator.occurs(hunk.new):
        return PatchError(
            Refusal.DOES_NOT_APPLY, f"{path} already holds the result of this hunk: the change is already applied."
        )
    start = _closest_start(old, lines)
    if start is None:
        quoted = next((line for line in old if line.strip()), "")
        return PatchError(
            Refusal.DOES_NOT_APPLY, f"Nothing in {path} resembles the hunk's lines, such as {clip(quoted)!r}."
        )
    wrong, at = _first_difference(old, lines, start)
    real = f"has {_visible(lines[at], wrong)}" if at < len(lines) else "has already ended"
    first = max(0, min(at, len(lines) - 1) - _SHOWN_LINES // 2)
    shown = enumerate(lines[first : first + _SHOWN_LINES], first + 1)
    excerpt = "\n".join(f"{number} | {clip(line.rstrip())}" for number, line in shown)
    return PatchError(
        Refusal.DOES_NOT_APPLY,
        f"A hunk does not match {path}. It expects {_visible(wrong, lines[min(at, len(lines) - 1)])} at line {at + 1}, "
        f"where the file {real}. The nearest real lines:\n{excerpt}",
    )


def _closest_start(old: list[str], lines: list[str]) -> int | None:
    """The alignment that most of the hunk's text votes for."""
    offsets: dict[str, list[int]] = {}
    for offset, line in enumerate(old[:_COMPARED_LINES]):
        if line.strip():
            offsets.setdefault(line.strip(), []).append(offset)
    keys = [line.strip() for line in lines]
    votes: Counter[int] = Counter()
    for index, key in enumerate(keys):
        for offset in offsets.get(key, ())[:3]:
            votes[index - offset] += len(key)
    longest = max(offsets, key=len, default="")
    if max(votes.values(), default=0) < len(longest) / 2:
        best = process.extractOne(longest[:300], keys, scorer=fuzz.ratio, score_cutoff=40)
        if best:
            return max(0, best[2] - offsets.get(longest, [0])[0])
    return max(0, votes.most_common(1)[0][0]) if votes else None


def _first_difference(old: list[str], lines: list[str], start: int) -> tuple[str, int]:
    for same in (str.strip, str):
        for offset, line in enumerate(old):
            if start + offset >= len(lines) or same(line) != same(lines[start + offset]):
                return line, start + offset
    return old[0], start


def _visible(line: str, other: str) -> str:
    """Quote a line; spell out its non-ASCII characters when they may be all that sets it apart."""
    lookalike = len(line) == len(other) and not (line + other).isascii()
    return ascii(clip(line)) if lookalike else repr(clip(line))
