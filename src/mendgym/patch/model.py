"""The records that every patch format is read into, and the error that refuses one."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from mendgym.patch.text import as_unicode

MAX_REPLY_CHARS = 4_000_000
MAX_FILE_CHARS = 20_000_000
MAX_HUNKS = 5_000
MAX_UNWRITTEN_LINES = 30_000  # that a patch copies or deletes by only naming their files

REGULAR, EXECUTABLE = "100644", "100755"


class Refusal(StrEnum):
    """Why a reply changes nothing."""

    MALFORMED = "malformed"
    TRUNCATED = "truncated"
    TOO_LARGE = "too_large"
    UNSAFE_PATH = "unsafe_path"
    DOES_NOT_APPLY = "does_not_apply"
    AMBIGUOUS = "ambiguous"
    NO_CHANGE = "no_change"
    ABSTAINED = "abstained"


class PatchError(Exception):
    """A reply was refused, whole. The message is written for the model that will try again."""

    def __init__(self, kind: Refusal, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = as_unicode(message)

    def __str__(self) -> str:
        return self.message


class Repair(NamedTuple):
    """One leniency that a reply needed. `kind` is one of the names listed in docs/grade/patches.md."""

    kind: str
    path: str
    detail: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.path}: {self.detail}" if self.path else f"{self.kind}: {self.detail}"


# A hunk's line: its sign (" ", "-" or "+") and its text without the "\n".
Line = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Hunk:
    """One run of lines to find and rewrite, with whatever hints the reply gave about its place."""

    lines: tuple[Line, ...]
    start: int | None = None  # zero-based index of the first old line, as claimed
    anchors: tuple[str, ...] = ()  # lines that the hunk must come after, outermost first
    heading: str = ""  # like an anchor, but only a tie-breaker
    in_order: bool = False  # the format says that it comes after the hunk before it
    at_end: bool = False
    old_unterminated: bool = False  # "\ No newline at end of file", for each side
    new_unterminated: bool = False

    @property
    def old(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "+"]

    @property
    def new(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "-"]


@dataclass(frozen=True, slots=True)
class FileEdit:
    """What a reply asks of one file. `source` is None to create it, `target` is None to delete it.

    An empty path means that the reply named no file.
    """

    source: str | None
    target: str | None
    hunks: tuple[Hunk, ...] = ()
    mode: str | None = None
    copy: bool = False
    binary: bool = False
    link: bool = False  # a symbolic link or a submodule
    swap: tuple[str, str] | None = None  # any text to find, and what takes its place; nothing to find means the whole
    fence: int = field(default=0, compare=False)  # which of the reply's fenced blocks holds it, if any

    @property
    def is_text(self) -> bool:
        return not (self.binary or self.link)

    @property
    def path(self) -> str:
        return self.target if self.source is None and self.target else self.source or ""


@dataclass(frozen=True, slots=True)
class Patch:
    """A parsed reply."""

    edits: tuple[FileEdit, ...]
    repairs: tuple[Repair, ...] = ()


class Splice(NamedTuple):
    """Put `lines` in place of the old lines `start` up to `end`."""

    start: int
    end: int
    lines: tuple[str, ...]


def clip(text: str, limit: int = 200) -> str:
    """Shorten text that came from a reply before quoting it in a message."""
    return text if len(text) <= limit else text[:limit] + "..."
