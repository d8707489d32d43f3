"""The messages, other texts and exception types that a test expects, and that only the gold has."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from mendgym.kinds.repository.fairness.edits import Edits
from mendgym.kinds.repository.fairness.given import Given, spaced, tokens_of
from mendgym.kinds.repository.fairness.literals import Literal, exceptions_raised, literals_on
from mendgym.kinds.repository.fairness.model import Need
from mendgym.kinds.repository.fairness.rewording import Rewording, rewordings
from mendgym.kinds.repository.fairness.usage import Usage
from mendgym.patch.change import FileChange

_MATCHES_A_MESSAGE = re.compile(r"(?i)match|regex|throw|message|contains|\berr|\bexc|stderr|\bstr\(|should_panic")
_EXPECTS_AN_EXCEPTION = re.compile(r"(?i)raises|throw|rejects|instanceof")
_SURE_RUN_WORDS, _TELLING_LETTERS = 3, 4


class _Text(NamedTuple):
    literal: Literal
    pieces: list[list[str]]
    """The tokens of each fixed part."""
    rewordings: list[Rewording]


class Texts:
    def __init__(self, edits: Edits, given: Given) -> None:
        self._code, self._given = edits.code, given
        self._texts = [text for change in edits.code for text in _texts_added(change)]

    def needs(self, usage: Usage, declared: Collection[str]) -> Iterator[Need]:
        """`declared` has the names that the gold defines. Those that a test uses as names are told as such."""
        expected = [(tokens_of(text), line.text) for text, line in usage.strings] if self._texts else []
        told = set()  # an exception's type comes with its message
        for text in self._texts:
            literal = text.literal
            if literal.template in declared and literal.template in usage.names:
                continue
            if self._is_unknown_key(literal, usage):
                yield Need("name", f"the name {literal.shown}, in {literal.path}")
            elif self._is_needed(text, expected):
                told.add(literal.exception.rpartition(".")[2])
                yield Need("text", _described(literal))
        yield from self._exception_needs(usage, told)

    def _is_unknown_key(self, literal: Literal, usage: Usage) -> bool:
        """One word, such as a key, a flag or the value of an option."""
        if len(literal.pieces) != 1 or not re.fullmatch(r"-{0,2}[A-Za-z_][\w-]{2,}", word := literal.pieces[0]):
            return False
        is_used = word in usage.keywords or word in usage.members
        is_used = is_used or any(word == text.partition("=")[0] for text, _ in usage.strings)
        return is_used and not self._given.states_name(word.lstrip("-")) and not self._given.is_in_base(word)

    def _is_needed(self, text: _Text, expected: list[tuple[list[str], str]]) -> bool:
        """A test may expect much of the text, one new word of it, or a small change that the gold makes to it."""
        words = {word for piece in text.pieces for word in _words(piece)}
        alike = ((tokens, line) for tokens, line in expected if not words.isdisjoint(tokens))
        if any(self._is_unknown_text(text.literal, text.pieces, tokens, line) for tokens, line in alike):
            return True
        if any(self._is_unknown_word(word, expected) for word in words):
            return True
        shown = (change for change in text.rewordings if any(change.is_in(tokens) for tokens, _ in expected))
        return any(not change.is_given(self._given) for change in shown)

    def _is_unknown_word(self, word: str, expected: list[tuple[list[str], str]]) -> bool:
        """The gold may put a text together from such words, so the test's word may go on after it."""
        is_expected = any(token.startswith(word) for tokens, _ in expected for token in tokens)
        return len(word) >= _TELLING_LETTERS and is_expected and not self._given.has_anywhere(word)

    def _is_unknown_text(self, literal: Literal, pieces: list[list[str]], expected: list[str], line: str) -> bool:
        runs = _shared_runs(literal, pieces, expected, line)
        if all(self._is_known(run, literal) for run in runs) or self._given.states_text(expected):
            return False
        longest = max(literal.pieces, key=lambda piece: sum(map(str.isalpha, piece))).strip(" '")
        if self._given.was_in_changed_files(tokens_of(longest)):  # so the gold has changed what stands around it
            return len(_words(tokens_of(longest))) > 1
        is_short = len(_words(tokens_of(longest))) < _SURE_RUN_WORDS
        is_in_base = self._given.is_quoted_in_base if is_short else self._given.is_in_base
        return "\n" in longest or not is_in_base(longest)

    def _is_known(self, run: list[str], literal: Literal) -> bool:
        """It may also be an old text in which the statement gives one stretch anew."""
        given, words = self._given, _words(run)
        if given.states_text(run) or given.was_in_changed_files(run):
            return True
        if not literal.is_message and " ".join(words).lower() in given.statement.lower():
            return True
        start = next(at for at in range(len(run), -1, -1) if not at or given.was_in_changed_files(run[:at]))
        end = next(at for at in range(start, len(run) + 1) if not run[at:] or given.was_in_changed_files(run[at:]))
        is_mostly_old = max(len(_words(run[:start])), len(_words(run[end:]))) >= _SURE_RUN_WORDS
        return is_mostly_old and any(map(str.isalnum, run[start:end])) and given.states_text(run[start:end])

    def _exception_needs(self, usage: Usage, told: set[str]) -> Iterator[Need]:
        """A type is given if the statement names it, or if the file usually raises it and it replaces no other."""
        lines = (line for line in usage.lines if _EXPECTS_AN_EXCEPTION.search(line.text))
        expected = {token for line in lines for token in line.tokens} - {"Error", "Exception", *told}
        for change in self._code:
            before, after = (Counter(exceptions_raised(text.joined)) for text in (change.before, change.after))
            usual = [name for name, count in before.items() if 2 * count >= max(before.values())]
            for name in after - before:
                is_given = self._given.states_name(name) or (name in usual and not _replaces_a_type(name, change))
                if name in expected and not is_given:
                    yield Need("exception", f"an error of the type `{name}`, from {change.path}")


def _texts_added(change: FileChange) -> Iterator[_Text]:
    removed = [*literals_on(change.removed_rows, change.path, change.before)]
    for literal in literals_on(change.added_rows, change.path, change.after):
        yield _Text(literal, [*map(tokens_of, literal.pieces)], [*rewordings(literal, removed)])


def _replaces_a_type(name: str, change: FileChange) -> bool:
    """Whether the gold raises it at a place where it stops raising another type."""
    for block in change.blocks:
        old = exceptions_raised("\n".join(change.before.lines[block.old_start : block.old_end]))
        new = exceptions_raised("\n".join(change.after.lines[block.new_start : block.new_end]))
        if name in new and name not in old and set(old) - set(new):
            return True
    return False


def _shared_runs(literal: Literal, pieces: list[list[str]], expected: list[str], line: str) -> list[list[str]]:
    """The parts of the gold's text that the test's text has too, if they are too much to be chance."""
    letters = sum(len(word) for piece in pieces for word in _words(piece))
    if all(spaced(piece) in spaced(expected) for piece in pieces) and letters >= _TELLING_LETTERS:
        return pieces
    runs = [_longest_run(piece, expected) for piece in pieces]
    most = max(len(_words(run)) for run in runs)
    is_all_of_the_test = most == len(_words(expected))
    if most >= _SURE_RUN_WORDS or (is_all_of_the_test and literal.is_message and _MATCHES_A_MESSAGE.search(line)):
        return [run for run in runs if len(_words(run)) >= min(most, 2)]
    return []


def _longest_run(one: list[str], other: list[str]) -> list[str]:
    start, _, size = SequenceMatcher(None, one, other, autojunk=False).find_longest_match()
    return one[start : start + size]


def _words(tokens: Sequence[str]) -> list[str]:
    return [token for token in tokens if token[0].isalpha() or token[0] == "_"]


def _described(literal: Literal) -> str:
    mark = "``" if "`" in literal.shown else "`"
    text = f"{mark} {literal.shown} {mark}" if "`" in literal.shown else f"`{literal.shown}`"
    if literal.exception:
        return f"the message {text}, in an error of the type `{literal.exception}`"
    if re.search(r"(?i)stderr|eprint|err=True|console\.error", literal.statement):
        return f"the message {text}, on standard error"
    if warning := re.search(r"\b[A-Z]\w*Warning\b", literal.statement):
        return f"the message {text}, in a warning of the type `{warning[0]}`"
    return f"the {'message' if literal.is_message else 'text'} {text}"
