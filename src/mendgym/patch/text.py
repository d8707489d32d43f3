"""A file's content as lines. Scoring never needs a patched file as one string, so joining waits until asked."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

_STANDS_FOR_NO_BYTE = re.compile("[\ud800-\udc7f\udd00-\udfff]")


@dataclass(frozen=True, slots=True)
class Text:
    lines: list[str]
    """Without their "\\n". The list is shared: do not change it."""
    terminated: bool = True
    """Whether the last line has a newline. True for an empty text."""

    source: str = field(default="", compare=False, repr=False)
    """The text that the lines were split from, if they were."""

    @staticmethod
    @lru_cache(maxsize=64)
    def of(text: str) -> "Text":
        """`split`, cached: every reply to a task starts from the same files."""
        return Text.split(text)

    @staticmethod
    def split(text: str) -> "Text":
        lines = text.split("\n")  # str.splitlines would also break at form feeds and U+2028, which git does not
        if lines[-1]:
            return Text(lines, False, text)
        lines.pop()
        return Text(lines, True, text)

    def __hash__(self) -> int:
        return hash(self.joined)  # a string keeps its hash, and the texts that caches hold have a source

    @property
    def joined(self) -> str:
        ending = "\n" if self.terminated and self.lines else ""
        return self.source or "\n".join(self.lines) + ending


EMPTY = Text([])


def as_unicode(text: str) -> str:
    """With U+FFFD for bytes that are not UTF-8, just as a command's output has it.

    Tokenizers, servers, Arrow and `compile` all refuse the surrogates that stand for such bytes.
    """
    if text.isascii():
        return text
    return bytes_of(text).decode("utf-8", "replace")


def bytes_of(text: str) -> bytes:
    """The bytes that a text stands for. A surrogate that stands for none, such as half of an emoji, becomes U+FFFD."""
    return _STANDS_FOR_NO_BYTE.sub("\ufffd", text).encode("utf-8", "surrogateescape")


def fenced(code: str, language: str = "") -> str:
    fence = "````" if "```" in code else "```"
    return f"{fence}{language}\n{code}\n{fence}"


def depth_of(line: str) -> int:
    """The number of white space characters that indent a line."""
    return len(line) - len(line.lstrip())
