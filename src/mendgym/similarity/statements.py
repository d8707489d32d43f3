"""Group lexed lines into statements."""

from dataclasses import dataclass
from typing import NamedTuple

from mendgym.languages.model import Syntax
from mendgym.similarity.lexer import LONG_STRING, lexer_for

_TELLING_TOKENS = 80  # of a long statement, these are enough to tell what kind it is


@dataclass(slots=True)
class Row:
    """The tokens of one line, and the line's index in its file."""

    line: int
    tokens: tuple[str, ...]


@dataclass(slots=True)
class Statement:
    """A logical line in Python; in other languages, one line."""

    depth: int
    rows: list[Row]
    tokens: tuple[str, ...]


class Passage(NamedTuple):
    statements: list[Statement]
    closer: str  # of the comment or string left open at the end
    brackets: int


def read_statements(syntax: Syntax, lines: list[str], first: int, closer: str = "") -> Passage:
    statements: list[Statement] = []
    joins, lex = syntax.pythonic, lexer_for(lines)
    total = nested = 0
    continued = False
    for number, line in enumerate(lines, first):
        if not (line or closer):
            continue
        if closer and closer not in line and closer in syntax.long_quotes:  # most of a docstring
            tokens: tuple[str, ...] = (LONG_STRING + line.rstrip("\r"),)
            brackets = 0
        else:
            tokens, closer, brackets = lex(syntax, line, closer)
        if not tokens:
            continue
        backslash = tokens[-1] == "\\"
        if backslash:
            tokens = tokens[:-1]
        if continued:
            statements[-1].rows.append(Row(number, tokens))
            if len(statements[-1].tokens) < _TELLING_TOKENS and not (
                closer and statements[-1].tokens[-1].startswith(LONG_STRING)
            ):
                statements[-1].tokens += tokens
        elif tokens:
            statements.append(Statement(len(line) - len(line.lstrip()), [Row(number, tokens)], tokens))
        if brackets:
            total, nested = total + brackets, max(0, nested + brackets)
        continued = (nested > 0 or closer != "" or backslash) and joins and len(statements) > 0
    return Passage(statements, closer, total)
