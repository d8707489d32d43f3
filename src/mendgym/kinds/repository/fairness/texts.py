"""The messages, other texts and exception types that a test expects, and that only the gold has."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher

from mendgym.kinds.repository.fairness.edits import Edits
from mendgym.kinds.repository.fairness.given import Given, spaced, tokens_of
from mendgym.kinds.repository.fairness.literals import Literal, exceptions_raised, literals_added
from mendgym.kinds.repository.fairness.model import Need
from mendgym.kinds.repository.fairness.usage import Usage

_MATCHES_A_MESSAGE = re.compile(r"(?i)match|regex|throw|message|contains|\berr|\bexc|stderr|\bstr\(|should_panic")
_EXPECTS_AN_EXCEPTION = re.compile(r"(?i)raises|throw|rejects|instanceof")
_SURE_RUN_WORDS, _TELLING_LETTERS = 3, 4


class Texts:
    def __init__(self, edits: Edits, given: Given) -> None:
        self._code, self._given = edits.code, given
        self._literals = [literal for change in edits.code for literal in literals_added(change)]
        self._pieces = [[*map(tokens_of, literal.pieces)] for literal in self._literals]

    def needs(self, usage: Usage, declared: Collection[str]) -> Iterator[Need]:
        """`declared` has the names that the gold defines, which are told as such."""
        expected = [(tokens_of(text), line.text) for text, line in usage.strings] if self._literals else []
        told = set()  # an exception's type comes with its message
        for literal, pieces in zip(self._literals, self._pieces, strict=True):
            if "".join(literal.pieces) in declared:
                continue
            words = {word for piece in pieces for word in _words(piece)}
            alike = ((tokens, line) for tokens, line in expected if not words.isdisjoint(tokens))
            if self._is_unknown_key(literal, usage):
                yield Need("name", f"the name {literal.shown}, in {literal.path}")
            elif any(self._is_unknown_text(literal, pieces, tokens, line) for tokens, line in alike):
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

    def _is_unknown_text(self, literal: Literal, pieces: list[list[str]], expected: list[str], line: str) -> bool:
        runs = _shared_runs(literal, pieces, expected, line)
        if all(self._is_known(run, literal) for run in runs) or self._given.states_text(expected):
            return False
        longest = max(literal.pieces, key=lambda piece: sum(map(str.isalpha, piece))).strip(" '")
        if self._given.was_in_changed_files(tokens_of(longest)):  # so the gold has changed what stands around it
            return len(_words(tokens_of(longest))) > 1
        return "\n" in longest or not self._given.is_in_base(longest)

    def _is_known(self, run: list[str], literal: Literal) -> bool:
        """It may also be an old text whose start or end the statement gives anew."""
        given, words = self._given, _words(run)
        if given.states_text(run) or given.was_in_changed_files(run):
            return True
        if not literal.is_message and " ".join(words).lower() in given.statement.lower():
            return True
        halves = [(run[:at], run[at:]) for at in range(1, len(run))]
        pairs = (pair for half in halves for pair in (half, half[::-1]) if len(_words(pair[0])) >= _SURE_RUN_WORDS)
        return any(_words(new) and given.was_in_changed_files(old) and given.states_text(new) for old, new in pairs)

    def _exception_needs(self, usage: Usage, told: set[str]) -> Iterator[Need]:
        """A type is given if the statement names it, or if it is the one that the file raises most."""
        lines = (line for line in usage.lines if _EXPECTS_AN_EXCEPTION.search(line.text))
        expected = {token for line in lines for token in line.tokens} - {"Error", "Exception", *told}
        for change in self._code:
            before, after = (Counter(exceptions_raised(text.joined)) for text in (change.before, change.after))
            usual = [name for name, count in before.items() if 2 * count >= max(before.values())]
            for name in after - before:
                if name in expected and name not in usual and not self._given.states_name(name):
                    yield Need("exception", f"an error of the type `{name}`, from {change.path}")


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
