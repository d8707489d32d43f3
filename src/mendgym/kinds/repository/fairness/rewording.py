"""Old texts that the gold changes only a little, as by putting a value in quotes or adding one after a colon."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from mendgym.kinds.repository.fairness.given import Given, spaced, tokens_of
from mendgym.kinds.repository.fairness.literals import Literal, with_values_as

_VALUE = "\0"
_ANY_VALUE = r'[^\s"]+(?: [^\s"]+){0,7}'
_ALIKE = 0.6
_CONTEXT_TOKENS, _TELLING_TOKENS = 2, 3


class Rewording(NamedTuple):
    added: list[str]
    """The fixed tokens that are new at one place in the text."""
    pattern: re.Pattern[str]
    """That place with the tokens around it, whichever values are filled in."""

    def is_in(self, tokens: Sequence[str]) -> bool:
        return bool(self.pattern.search(spaced(tokens)))

    def is_given(self, given: Given) -> bool:
        """A statement gives new words by using them, and new marks by quoting them."""
        words = [token for token in self.added if re.match(r"\w", token)]
        if words:
            is_stated = all(map(given.states_name, words))
        else:
            is_stated = bool(re.search(rf"""["'`] ?{" ?".join(map(re.escape, self.added))} ?["'`]""", given.statement))
        return is_stated or given.shows(self.pattern)


def rewordings(new: Literal, removed: Sequence[Literal]) -> Iterator[Rewording]:
    """How a text differs from the most similar one that the gold removes."""
    tokens = _tokens(new)
    matchers = (SequenceMatcher(None, _tokens(old), tokens, autojunk=False) for old in removed)
    best = max(matchers, key=SequenceMatcher.ratio, default=None)
    if best is None or best.ratio() < _ALIKE:
        return
    has_words = any(map(str.isalpha, tokens))
    context = _CONTEXT_TOKENS if has_words else len(tokens)  # a few marks are found anywhere
    for action, _, _, start, end in best.get_opcodes():
        added = _fixed(tokens[start:end])
        around = tokens[max(start - context, 0) : end + context]
        if action != "equal" and added and len(_fixed(around)) >= _TELLING_TOKENS:
            parts = [_ANY_VALUE if token == _VALUE else re.escape(token) for token in around]
            yield Rewording(added, re.compile(spaced(parts)))


def _tokens(literal: Literal) -> list[str]:
    """Values that follow each other count as one."""
    return tokens_of(re.sub(rf"{_VALUE}[{_VALUE}\s]*", _VALUE, with_values_as(_VALUE, literal.template)))


def _fixed(tokens: Sequence[str]) -> list[str]:
    return [token for token in tokens if token != _VALUE]
