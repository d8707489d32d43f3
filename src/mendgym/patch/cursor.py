"""A reading position in an answer, shared by the parsers of the three formats."""

import re
from dataclasses import dataclass, field

from mendgym.patch.model import MAX_HUNKS, PatchError, Refusal, Repair

FENCE = re.compile(r"([ \t]*+)(`{3,}+|~{3,}+)[ \t]*+([^`]*+)")


@dataclass(slots=True)
class Cursor:
    lines: list[str]
    whole: bool  # a closing tag follows the last line
    terminated: bool  # the last line has its newline
    strict: bool
    at: int = 0
    margin: str = ""  # indentation of the patch being read, as under a list item
    fence: str = ""  # the open fence's ticks
    hunks: int = 0
    calls: int = 0
    repairs: list[Repair] = field(default_factory=list)

    def peek(self, ahead: int = 0) -> str | None:
        """A line without the margin, or None past the end."""
        index = self.at + ahead
        if index >= len(self.lines):
            return None
        line = self.lines[index]
        if not self.margin:
            return line
        return line[len(self.margin) :] if line.startswith(self.margin) else line.lstrip(" \t")

    def closes_fence(self, line: str) -> bool:
        return bool(self.fence) and line.startswith(self.fence) and not line.rstrip().strip(self.fence[0])

    def count_hunk(self) -> None:
        self.hunks += 1
        if self.hunks > MAX_HUNKS:
            raise PatchError(Refusal.TOO_LARGE, f"The patch has more than {MAX_HUNKS:,} hunks or files.")
