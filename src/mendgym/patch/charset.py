"""Files that are not UTF-8: how a model sees them, and the bytes that its edits to them stand for.

A file's text holds each byte that is not UTF-8 as a surrogate, here called a raw byte. A model can neither read nor
write those. It sees U+FFFD in their place, or the real characters if the file declares its encoding.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

from rapidfuzz import fuzz, process

from mendgym.patch.linediff import changed_blocks
from mendgym.patch.model import Line, PatchError, Refusal, Repair, Splice, clip
from mendgym.patch.text import Text, as_unicode, bytes_of

_UTF8, _UNKNOWN_BYTE = "utf-8", "\ufffd"
_RAW_BYTE = re.compile("[\udc80-\udcff]")
# As Python, Ruby, Emacs, Vim and XML write it, in one of the first two lines.
_DECLARATION = re.compile(r"""(?:.*\n)??[ \t]*+[#/<;%*-].*?coding[:=][ \t]*+["']?([\w.-]+)""", re.A)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_WORD = re.compile(r"(?<![A-Za-z])[A-Za-z]*+[^\x00-\x7f](?:[A-Za-z]|[^\x00-\x7f])*+")  # that is not all ASCII


def has_raw_bytes(text: str) -> bool:
    try:
        if not text.isascii():
            text.encode("utf-16")  # fails only on a surrogate, and is many times faster than searching for one
    except UnicodeEncodeError:
        return bool(_RAW_BYTE.search(text))
    return False


def readable(text: str) -> str:
    """A whole file as a prompt shows it. Its lines keep their numbers."""
    return _read_as(text, _declared_encoding(text) or _UTF8) if has_raw_bytes(text) else text


def recoded(path: str) -> Repair:
    return Repair("encoding", path, "the file is not UTF-8, and keeps its own bytes")


class NonUtf8File:
    """Finds out how a reply read the file, and turns the lines that it wrote into the file's own bytes."""

    def __init__(self, path: str, text: Text, edits: Iterable[Line]) -> None:
        """`edits` are the lines that the reply removes and adds, since they may change what the file declares."""
        self._path, self._text = path, text
        declared = _declared_encoding(text.joined)
        # A shell reads every file as UTF-8. Latin-1 is tried only because a model may write out what it guesses.
        self._encodings = (declared, _UTF8) if declared else (_UTF8, "latin-1")
        self._declared_after = declared
        for sign, line in sorted(edits, reverse=True):  # removed lines first
            if sign != " " and (named := _encoding_named_in(line)):
                self._declared_after = named if sign == "+" else _UTF8

    def encoding_of(self, quoted: Iterable[str]) -> str:
        """The encoding in which the file has most of the words that a reply quotes from it."""
        words = {word for line in quoted for word in _WORD.findall(line)}
        return max(self._encodings, key=lambda encoding: len(words & _words_in(self._text, encoding)))

    def read_as(self, encoding: str) -> Text:
        return Text.of(_read_as(self._text.joined, encoding))

    def in_own_bytes(self, splice: Splice, read_as: str) -> Splice:
        """Lines that only repeat the old ones keep their bytes. So do the copied words of the others."""
        old, lines = self._text.lines[splice.start : splice.end], list[str]()
        shown = self.read_as(read_as).lines[splice.start : splice.end]
        done = 0
        for block in changed_blocks(shown, splice.lines):
            lines += old[done : block.old_start]
            replaced = old[block.old_start : block.old_end]
            new = splice.lines[block.new_start : block.new_end]
            lines += self._new_lines(new, replaced, self._declared_after or read_as)
            done = block.old_end
        return splice._replace(lines=(*lines, *old[done:]))

    def _new_lines(self, new: Sequence[str], replaced: Sequence[str], encoding: str) -> list[str]:
        unused = [line for line in replaced if not line.isascii()]
        shown = [as_unicode(line) for line in unused]
        lines = []
        for line in new:
            if line.isascii():
                lines.append(line)
            elif moved := self._lines_shown_as.get(line.strip()):
                lines.append(line.replace(line.strip(), moved))
            else:
                nearest = process.extractOne(line, shown, scorer=fuzz.ratio)
                if nearest:
                    del shown[nearest[2]]
                lines.append(self._new_line(line, unused.pop(nearest[2]) if nearest else "", replaced, encoding))
        return lines

    def _new_line(self, line: str, original: str, replaced: Sequence[str], encoding: str) -> str:
        """`original` is the old line that this one was most likely made from."""
        own_words: dict[str, list[str]] = defaultdict(list)
        for word in _WORD.findall(original):
            own_words[as_unicode(word)].append(word)

        def word_in_bytes(found: re.Match[str]) -> str:
            word = found[0]
            if own_words[word]:
                return own_words[word].pop(0)
            if _UNKNOWN_BYTE not in word:
                return _written_as(word, encoding)
            for lines in ((original,), tuple(replaced), tuple(self._text.lines)):
                if known := _unambiguous(_WORD, lines).get(word):
                    return known
            return self._reworded(word, original)

        return _WORD.sub(word_in_bytes, line)

    def _reworded(self, word: str, original: str) -> str:
        """For a word whose ASCII letters were changed. Raises `PatchError` if nothing tells its other bytes."""
        known = _unambiguous(_NOT_ASCII, (original,))
        if not known.keys() >= set(_NOT_ASCII.findall(word)):
            raise PatchError(
                Refusal.AMBIGUOUS,
                f"{self._path} is not UTF-8, and it is unclear which bytes {_UNKNOWN_BYTE} stands for in "
                f"'{clip(word)}'. Write the characters themselves, or escapes.",
            )
        return _NOT_ASCII.sub(lambda run: known[run[0]], word)

    @cached_property
    def _lines_shown_as(self) -> dict[str, str]:
        return _by_look(line.strip() for line in self._text.lines if has_raw_bytes(line))


def _by_look(parts: Iterable[str]) -> dict[str, str]:
    """Each part under what a model sees of it, unless a different part looks the same."""
    alike = defaultdict(set)
    for part in parts:
        alike[as_unicode(part)].add(part)
    return {look: found.pop() for look, found in alike.items() if len(found) == 1}


@lru_cache(maxsize=8)
def _unambiguous(pattern: re.Pattern[str], lines: tuple[str, ...]) -> dict[str, str]:
    return _by_look(pattern.findall("\n".join(lines)))


@lru_cache(maxsize=16)
def _words_in(text: Text, encoding: str) -> frozenset[str]:
    return frozenset(_WORD.findall(_read_as(text.joined, encoding)))


@lru_cache(maxsize=16)
def _read_as(text: str, encoding: str) -> str:
    return as_unicode(text) if encoding == _UTF8 else bytes_of(text).decode(encoding)


def _written_as(word: str, encoding: str) -> str:
    """A word that the encoding cannot hold stays as it was written, as it would under `git apply`."""
    with suppress(UnicodeError):
        return word.encode(encoding).decode(_UTF8, "surrogateescape")
    return word


@lru_cache(maxsize=16)
def _declared_encoding(text: str) -> str:
    """Empty unless the whole file can be read in it, and written back as the same bytes."""
    if encoding := _encoding_named_in(text):
        with suppress(UnicodeError):
            data = bytes_of(text)
            if data.decode(encoding).encode(encoding) == data:
                return encoding
    return ""


def _encoding_named_in(text: str) -> str:
    """Only one that leaves ASCII as it is, since no other could have been declared in ASCII."""
    if found := _DECLARATION.match(text):
        with suppress(LookupError, UnicodeError):
            if "a\\+\n".encode(found[1]) == b"a\\+\n":
                return found[1]
    return ""
