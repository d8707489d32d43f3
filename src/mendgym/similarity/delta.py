"""Reduce a changed file to the tokens that went out and came in, and where."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

from mendgym.languages import syntax_of
from mendgym.languages.model import Syntax
from mendgym.languages.python import PYTHON
from mendgym.patch.change import FileChange
from mendgym.patch.linediff import Block, changed_blocks
from mendgym.patch.text import Text
from mendgym.similarity.conditions import Condition, Header, headers_in, turned_towards
from mendgym.similarity.fragments import Fragment
from mendgym.similarity.lexer import lex, words
from mendgym.similarity.live import live_rows
from mendgym.similarity.statements import Row, Statement, read_statements
from mendgym.similarity.syntax import syntax_error
from mendgym.similarity.window import windows

_NEARBY_LINES = 10
_TEXT_TOKEN = re.compile(r"^[ \t]+|\w+|\S|[ \t]{2,}|\s+$|^$")

Headers = Mapping[Condition, Header]


class Site(NamedTuple):
    """One run of changed lines. `start` and `end` are line indexes in the old file."""

    path: str
    start: int
    end: int
    removed: list[str]
    added: list[str]
    rows: list[tuple[str, ...]]  # the new lines, whole
    copies: frozenset[tuple[str, ...]] = frozenset()  # new lines that repeat an unchanged line nearby
    old_rows: Sequence[tuple[str, ...]] = ()

    def with_rows(self, rows: list[tuple[str, ...]]) -> Iterator["Site"]:
        """What is left of it with other new lines, some of which may equal the old ones."""
        if rows == self.rows:
            yield self
            return
        old = [Row(min(self.start + index, self.end - 1), tokens) for index, tokens in enumerate(self.old_rows)]
        yield from _compare_rows(self.path, old, [Row(0, tokens) for tokens in rows], self.start, self.copies)


@dataclass(frozen=True, slots=True)
class CodeDelta:
    sites: list[Site]
    syntax_error: str | None = None
    headers: Headers = field(default_factory=dict)
    """Each `if` with an `else`, in and around the new lines."""


class _Read(NamedTuple):
    rows: list[Row]
    closer: str
    brackets: int
    statements: list[Statement]


def code_delta(
    change: FileChange, unused: frozenset[str], *, check_syntax: bool, headers: Headers | None = None
) -> CodeDelta:
    """What changed in the code that can run. `unused` names new functions that nothing calls.

    Given the gold's `headers`, an `if` that is the other way round is turned. Without them, its own are collected.
    """
    syntax = syntax_of(change.target or change.path)
    old, new = change.before.lines, change.after.lines
    spans = windows(change, syntax)
    read_new = partial(_read, syntax, new, unused=unused, headers=headers)
    reads = [(_read_old(change.before, syntax, *span[:2]), read_new(*span[2:])) for span in spans]
    if any(before.closer != after.closer for before, after in reads):  # an opened string reaches past its window
        spans = [Block(0, len(old), 0, len(new))]
        reads = [(_read(syntax, old, 0, len(old)), read_new(0, len(new)))]
    copies = _copies(syntax, old, new, change.blocks)
    sites: list[Site] = []
    for span, (before, after) in zip(spans, reads, strict=True):
        sites += _compare_rows(change.path, before.rows, after.rows, span.old_start, copies)
    balanced = sum(after.brackets - before.brackets for before, after in reads) == 0
    balanced = balanced and all(before.closer == after.closer for before, after in reads)
    error = syntax_error(change, syntax, spans, balanced=balanced) if change.target and check_syntax else None
    own = dict(found for _, after in reads for found in headers_in(after.statements)) if headers is None else {}
    return CodeDelta(sites + file_sites(change), error and f"{change.target}: {error}", own)


def syntax_error_in(change: FileChange) -> str | None:
    """That of `code_delta`, at less cost. Python's compiler needs no help with brackets."""
    syntax = syntax_of(change.target or change.path)
    if syntax is not PYTHON.syntax or not change.target:
        return code_delta(change, frozenset(), check_syntax=True).syntax_error
    error = syntax_error(change, syntax, windows(change, syntax), balanced=True)
    return error and f"{change.target}: {error}"


def fragments_delta(path: str, fragments: list[Fragment], unused: frozenset[str]) -> CodeDelta:
    """The same for the hunks of a file that we do not have."""
    syntax = syntax_of(path)
    sites: list[Site] = []
    brackets = 0
    for fragment in fragments:
        closer = _likely_closer(syntax, fragment.old)
        old, new = (read_statements(syntax, lines, fragment.start, closer) for lines in (fragment.old, fragment.new))
        before, after = (live_rows(syntax, passage.statements, unused) for passage in (old, new))
        copies = _copies(syntax, fragment.old, fragment.new, fragment.blocks)
        sites += _compare_rows(path, before, after, fragment.start, copies)
        brackets += new.brackets - old.brackets
    # Hunks cut statements in two, so compiling them would blame good patches. Brackets are all that can be checked.
    unmatched = brackets and (syntax.pythonic or syntax.blocks == "braces")
    return CodeDelta(sites, f"{path}: a bracket is left unmatched" if unmatched else None)


def text_sites(passage: Fragment) -> list[Site]:
    """What changed when every character counts: for docs, comments and formatting."""
    path, offset, old, new, blocks = passage
    sites = []
    for i, j, k, m in blocks:
        before, after = ([tuple(_TEXT_TOKEN.findall(line)) for line in lines] for lines in (old[i:j], new[k:m]))
        removed, added = _token_changes([t for row in before for t in row], [t for row in after for t in row])
        sites.append(Site(path, offset + i, offset + j, removed, added if added or removed else ["\n"], after))
    return sites


def file_sites(change: FileChange) -> list[Site]:
    """Changes that have no lines, each as one token."""
    facts = []
    if change.source != change.target and not (change.blocks and None in (change.source, change.target)):
        facts.append(f"→{change.target}")
    if change.old_mode != change.new_mode:
        facts.append(f"mode {change.new_mode}")
    return [Site(change.path, 0, 0, [], facts, [tuple(facts)])] if facts else []


def _compare_rows(
    path: str, before: list[Row], after: list[Row], first_line: int, copies: frozenset[tuple[str, ...]]
) -> Iterator[Site]:
    old, new = [row.tokens for row in before], [row.tokens for row in after]
    for i, j, k, m in changed_blocks(old, new):
        removed, added = _token_changes(words(old[i:j]), words(new[k:m]))
        if removed or added:
            start = before[i].line if i < j else before[i - 1].line + 1 if i else first_line
            end = before[j - 1].line + 1 if i < j else start
            yield Site(path, start, end, removed, added, new[k:m], copies, old[i:j])


def _copies(syntax: Syntax, old: list[str], new: list[str], blocks: list[Block]) -> frozenset[tuple[str, ...]]:
    copied: set[str] = set()
    for i, j, k, m in blocks:
        reach = m - k + _NEARBY_LINES
        copied |= set(new[k:m]).intersection(old[max(0, i - reach) : i] + old[j : j + reach])
    return frozenset(lex(syntax, line, "")[0] for line in copied)


def _token_changes(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    if not (old and new):
        return old, new
    blocks = changed_blocks(old, new)
    removed = [token for block in blocks for token in old[block.old_start : block.old_end]]
    return removed, [token for block in blocks for token in new[block.new_start : block.new_end]]


def _read(
    syntax: Syntax,
    lines: list[str],
    start: int,
    end: int,
    unused: frozenset[str] = frozenset(),
    headers: Headers | None = None,
) -> _Read:
    passage = read_statements(syntax, lines[start:end], start)
    statements = turned_towards(passage.statements, headers) if headers else passage.statements
    return _Read(live_rows(syntax, statements, unused), passage.closer, passage.brackets, statements)


@lru_cache(maxsize=64)
def _read_old(text: Text, syntax: Syntax, start: int, end: int) -> _Read:
    return _read(syntax, text.lines, start, end)


def _likely_closer(syntax: Syntax, lines: list[str]) -> str:
    """Guess whether a hunk starts inside a docstring or block comment, from the first mark that it shows."""
    previous = ""
    for line in lines:
        text = line.strip()
        for opener, closer in syntax.block_comments:
            if opener in text:
                return ""
            if closer in text:
                return closer
        for quote in syntax.long_quotes:
            if quote in text:
                starts_a_value = text.removesuffix(quote).rstrip("rf ").endswith(("=", "(", ","))
                closes = text.count(quote) == 1 and text.endswith(quote) and not starts_a_value
                return quote if closes and not (text == quote and previous.endswith(":")) and len(quote) > 1 else ""
        previous = text or previous
    return ""
