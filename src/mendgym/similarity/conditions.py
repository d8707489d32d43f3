"""The conditions of `if` statements, read so that one can be told from its opposite."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from mendgym.similarity.lexer import BRACKETS
from mendgym.similarity.statements import Row, Statement

Tokens = tuple[str, ...]
Condition = tuple[Tokens, bool]  # in its positive form, and whether it is negated

_CONNECTIVES = frozenset({"and", "or", "&&", "||", "?", "if"})
_POSITIVE = {"!=": "==", ">=": "<", "<=": ">"}
_ELSE = (("else", ":"), ("}", "else", "{"))


class Header(NamedTuple):
    statement: Statement
    first_branch: frozenset[str]


def condition_of(header: Tokens) -> Condition | None:
    """None unless these are the tokens of an `if` or an `elif`, up to its block."""
    if header[0] not in ("if", "elif") or header[-1] not in (":", "{"):
        return None
    tokens, is_negated = header[1:-1], False
    while tokens:
        depths = [*accumulate(BRACKETS.get(token, 0) for token in tokens)]
        outer = [at for at, depth in enumerate(depths) if not depth]
        if tokens[0] == "(" and len(outer) == 1:
            tokens = tokens[1:-1]
        elif any(tokens[at] in _CONNECTIVES for at in outer):
            break
        elif (at := next((at for at in outer if tokens[at] in ("not", "!", *_POSITIVE)), None)) is not None:
            positive = [_POSITIVE[tokens[at]]] if tokens[at] in _POSITIVE else []
            tokens, is_negated = (*tokens[:at], *positive, *tokens[at + 1 :]), not is_negated
        else:
            break
    return tokens, is_negated


def headers_in(statements: Sequence[Statement]) -> Iterator[tuple[Condition, Header]]:
    """Each `if` that has an `else`."""
    for at, statement in enumerate(statements):
        if (branches := _branches(statements, at)) and (condition := condition_of(_tokens(statement))):
            yield condition, Header(statement, _all_tokens(statements[at + 1 : branches[0]]))


def turned_towards(statements: list[Statement], wanted: Mapping[Condition, Header]) -> list[Statement]:
    """Where an `if` has the opposite of a wanted condition and its branches swapped to match, the other way round."""
    statements = list(statements)
    for at in range(len(statements)):
        if (branches := _branches(statements, at)) and (own := condition_of(_tokens(statements[at]))):
            if own in wanted or not (other := wanted.get((own[0], not own[1]))):
                continue
            header, (middle, end) = statements[at], branches
            first, second = statements[at + 1 : middle], statements[middle + 1 : end]
            if len(_all_tokens(second) ^ other.first_branch) < len(_all_tokens(first) ^ other.first_branch):
                rows = [Row(header.rows[0].line, row.tokens) for row in other.statement.rows]
                turned = Statement(header.depth, rows, other.statement.tokens)
                statements[at:end] = turned, *second, statements[middle], *first
    return statements


def _branches(statements: Sequence[Statement], at: int) -> tuple[int, int] | None:
    """Where the `else` of the `if` at this index stands, and where its block ends."""
    if statements[at].tokens[0] not in ("if", "elif"):
        return None
    beside = (index for index in range(at + 1, len(statements)) if statements[index].depth <= statements[at].depth)
    middle = next(beside, at)
    has_else = statements[middle].tokens in _ELSE and statements[middle].depth == statements[at].depth
    return (middle, next(beside, len(statements))) if has_else else None


def _tokens(statement: Statement) -> Tokens:
    return tuple(token for row in statement.rows for token in row.tokens)


def _all_tokens(statements: Sequence[Statement]) -> frozenset[str]:
    return frozenset().union(*map(_tokens, statements))
