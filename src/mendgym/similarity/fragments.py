"""Read edits to files that we do not have. Each hunk stands for the passage that it quotes."""

from collections.abc import Sequence
from typing import NamedTuple

from mendgym.patch.apply import require_text
from mendgym.patch.change import FileChange
from mendgym.patch.linediff import Block, changed_blocks
from mendgym.patch.model import FileEdit, Hunk, PatchError, Refusal
from mendgym.patch.paths import inside_tree
from mendgym.patch.text import EMPTY, Text

_FAR_LINES = 1_000_000
_TELLING_CHARS = 8


class Fragment(NamedTuple):
    path: str
    start: int
    old: list[str]
    new: list[str]
    blocks: list[Block]


def read_fragments(edits: Sequence[FileEdit], gold: Sequence[Fragment] = ()) -> tuple[list[Fragment], list[FileChange]]:
    """The hunks that change something, and the renames, deletions and mode changes that have no lines."""
    fragments, moves = [], []
    for edit in edits:
        require_text(edit)
        path = inside_tree(edit.path or (gold[0].path if gold else ""), {})
        target = edit.target and inside_tree(edit.target, {})
        if edit.path and (edit.mode or (target != path and (target or not edit.hunks))):
            moves.append(FileChange(path, target, EMPTY, EMPTY, new_mode=edit.mode or FileChange.new_mode))
        for hunk in dict.fromkeys(edit.hunks or _as_hunks(edit.swap)):
            old, new = ([line.removesuffix("\r") for line in side] for side in (hunk.old, hunk.new))
            if old == new:  # only the line endings change
                old, new = hunk.old, hunk.new
            if hunk.old_unterminated != hunk.new_unterminated:
                (new if hunk.old_unterminated else old).append("")
            if blocks := changed_blocks(old, new):
                start = _start(hunk, old, [fragment for fragment in gold if fragment.path == path])
                fragments.append(Fragment(path, start, old, new, blocks))
    if fragments and all(any(_undoes(f, g) and not _repeats(f, gold) for g in gold) for f in fragments):
        raise PatchError(Refusal.DOES_NOT_APPLY, "A hunk is reversed: it expects the lines that the fix would write.")
    return fragments, [move for move in moves if move.source != move.target or move.old_mode != move.new_mode]


def _as_hunks(swap: tuple[str, str] | None) -> list[Hunk]:
    sides = zip("-+", swap or (), strict=False)
    return [Hunk(tuple((sign, line) for sign, text in sides for line in Text.split(text).lines))] if swap else []


def _undoes(fragment: Fragment, gold: Fragment) -> bool:
    return (fragment.path, fragment.old, fragment.new) == (gold.path, gold.new, gold.old)


def _repeats(fragment: Fragment, gold: Sequence[Fragment]) -> bool:
    return any((fragment.old, fragment.new) == (other.old, other.new) for other in gold)


def _start(hunk: Hunk, old: list[str], gold: list[Fragment]) -> int:
    """Models' line numbers are often wrong, so lines shared with a gold hunk place a hunk first."""
    best, start = 0, _FAR_LINES if hunk.start is None else hunk.start
    offsets = {line.strip(): offset for offset, line in enumerate(old) if len(line.strip()) >= _TELLING_CHARS}
    for fragment in sorted(gold, key=lambda fragment: abs(fragment.start - start)):
        if fragment.old == old:
            return fragment.start
        for at, line in enumerate(fragment.old):
            if line.strip() in offsets:
                shift = at - offsets[line.strip()]
                overlap = list(zip(fragment.old[max(0, shift) :], old[max(0, -shift) :], strict=False))
                if len(overlap) > best and all(ours.split() == theirs.split() for ours, theirs in overlap):
                    best, start = len(overlap), fragment.start + shift
                break
    return start
