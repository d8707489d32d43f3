"""What a patch did to one file, and that as a git diff."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from mendgym.patch.linediff import Block, changed_blocks
from mendgym.patch.model import REGULAR
from mendgym.patch.paths import quote
from mendgym.patch.text import Text

_CONTEXT_LINES = 3
_NO_NEWLINE = "\n\\ No newline at end of file"


@dataclass(frozen=True)
class FileChange:
    """`source` is None for a new file and `target` is None for a deleted one; that side's text is empty."""

    source: str | None
    target: str | None
    before: Text
    after: Text
    old_mode: str = REGULAR
    new_mode: str = REGULAR

    @property
    def path(self) -> str:
        """The name that the file had, or has if it is new."""
        return self.source or self.target or ""

    @property
    def paths(self) -> list[str]:
        """Its names before and after."""
        return [path for path in dict.fromkeys((self.source, self.target)) if path]

    @cached_property
    def blocks(self) -> list[Block]:
        return changed_blocks(_marked_lines(self.before), _marked_lines(self.after))

    @property
    def changed_lines(self) -> list[str]:
        """The removed lines and then the added ones, each with its sign."""
        removed = ("-" + line for b in self.blocks for line in self.before.lines[b.old_start : b.old_end])
        return [*removed, *("+" + line for line in self.added_lines)]

    @property
    def added_lines(self) -> list[str]:
        return [line for block in self.blocks for line in self.after.lines[block.new_start : block.new_end]]

    @property
    def added_rows(self) -> set[int]:
        """The positions of the added lines in `after`, counted from 0."""
        return {row for block in self.blocks for row in range(block.new_start, block.new_end)}

    @property
    def removed_rows(self) -> set[int]:
        """The positions of the removed lines in `before`, counted from 0."""
        return {row for block in self.blocks for row in range(block.old_start, block.old_end)}

    def render(self) -> str:
        source, target = self.path, self.target or self.path
        out = [f"diff --git {quote('a/' + source)} {quote('b/' + target)}"]
        if self.source is None:
            out.append(f"new file mode {self.new_mode}")
        elif self.target is None:
            out.append(f"deleted file mode {self.old_mode}")
        elif self.old_mode != self.new_mode:
            out += [f"old mode {self.old_mode}", f"new mode {self.new_mode}"]
        if source != target:
            out += [f"rename from {quote(source)}", f"rename to {quote(target)}"]
        if self.blocks:
            out += [f"--- {_label('a/', self.source)}", f"+++ {_label('b/', self.target)}"]
            old, new = _marked_lines(self.before), _marked_lines(self.after)
            for group in _nearby(self.blocks):
                out += _hunk(group, old, new)
        return "\n".join(out) + "\n"


def _marked_lines(text: Text) -> list[str]:
    """Lines where an unterminated last one differs from its terminated twin, and prints with git's marker."""
    return text.lines if text.terminated else [*text.lines[:-1], text.lines[-1] + _NO_NEWLINE]


def _label(prefix: str, path: str | None) -> str:
    return "/dev/null" if path is None else quote(prefix + path) + ("\t" if " " in path else "")


def _nearby(blocks: list[Block]) -> Iterator[list[Block]]:
    group = [blocks[0]]
    for block in blocks[1:]:
        if block.old_start - group[-1].old_end > 2 * _CONTEXT_LINES:
            yield group
            group = []
        group.append(block)
    yield group


def _hunk(group: list[Block], old: list[str], new: list[str]) -> list[str]:
    first, last = group[0], group[-1]
    lead, trail = min(_CONTEXT_LINES, first.old_start), min(_CONTEXT_LINES, len(old) - last.old_end)
    old_range = _range(first.old_start - lead, last.old_end + trail)
    out = [f"@@ -{old_range} +{_range(first.new_start - lead, last.new_end + trail)} @@"]
    done = first.old_start - lead
    for block in group:
        out += [" " + line for line in old[done : block.old_start]]
        out += ["-" + line for line in old[block.old_start : block.old_end]]
        out += ["+" + line for line in new[block.new_start : block.new_end]]
        done = block.old_end
    return out + [" " + line for line in old[done : done + trail]]


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"
