"""Decide conditions that do not depend on the program's state, such as `1 == 2` or `False and ready`."""

import ast
import operator
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any

from mendgym.similarity.lexer import STRING

_SPELLINGS = {"true": "True", "false": "False", "null": "None", "nil": "None", "!": "not", "&&": "and", "||": "or"}
_SPELLINGS |= {"TYPE_CHECKING": "False", "__debug__": "True"}
_DECIDERS = frozenset({"True", "False", "None", "true", "false", "0", "1"})
_EDGES = frozenset({"and", "or", "&&", "||", "(", ")", "not", "!"})  # of an operand
_LITERAL_WORDS = frozenset(
    {*_SPELLINGS, *_SPELLINGS.values(), "in", "is", "range", "bool", "len", "list", "tuple", "set", "dict"}
)
_MAX_TOKENS = 80
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.Is: operator.eq, ast.IsNot: operator.ne, ast.Add: operator.add, ast.Sub: operator.sub,
    ast.Mult: lambda a, b: float(a) * float(b), ast.Mod: lambda a, b: float(a) % float(b),
    ast.In: lambda item, group: item in group, ast.NotIn: lambda item, group: item not in group,
}  # fmt: skip
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "range": lambda *bounds: list(range(*bounds)[:1_000]),
    **{function.__name__: function for function in (bool, len, list, tuple, set, dict)},
}


@lru_cache(maxsize=4096)
def constant_truth(tokens: tuple[str, ...]) -> bool | None:
    """The condition's truth, or None if it depends on anything."""
    if tokens[:2] == ("__name__", "==") and len(tokens) == 3 and tokens[2][0] == STRING:
        return None if tokens[2] == STRING + "__main__" else False
    names = any(token.isidentifier() and token not in _LITERAL_WORDS for token in tokens)
    if (names and not _has_deciding_operand(tokens)) or len(tokens) > _MAX_TOKENS:
        return None
    source = " ".join(repr(token[1:]) if token[0] == STRING else _SPELLINGS.get(token, token) for token in tokens)
    try:
        mended = source.replace("== =", "==").replace("!= =", "!=").replace(" . ", ".")
        return _truth(ast.parse(mended, mode="eval").body)
    except (SyntaxError, ValueError):
        return None


def _has_deciding_operand(tokens: tuple[str, ...]) -> bool:
    if _DECIDERS.isdisjoint(tokens):
        return False
    padded = ("and", *tokens, "and")
    deciding = (at for at, token in enumerate(tokens) if token in _DECIDERS)
    return any(padded[at] in _EDGES and padded[at + 2] in _EDGES for at in deciding)


def _truth(node: ast.expr) -> bool | None:
    if isinstance(node, ast.BoolOp):
        decisive = isinstance(node.op, ast.Or)
        truths = [_truth(value) for value in node.values]
        return decisive if decisive in truths else None if None in truths else not decisive
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        truth = _truth(node.operand)
        return None if truth is None else not truth
    try:
        return bool(_value(node))
    except (ValueError, TypeError, KeyError, ArithmeticError):
        return None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](_value(left), _value(right))
        case ast.Compare(left, ops, others):
            values = pairwise(map(_value, (left, *others)))
            return all(_OPERATORS[type(op)](*pair) for op, pair in zip(ops, values, strict=True))
        case ast.Call(ast.Name(name), arguments, []):
            return _FUNCTIONS[name](*map(_value, arguments))
    return ast.literal_eval(node)
