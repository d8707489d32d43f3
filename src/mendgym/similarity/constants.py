"""Decide conditions that do not depend on the program's state, such as `1 == 2` or `len(items) < 0`."""

import ast
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import filterfalse, pairwise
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
_MODULES_OWN = frozenset({"__file__", "__name__"})  # strings that are never empty, and that no program chooses
_NEVER_RETURN_NONE = ("len", "id", "abs", "hash", "str", "repr", "int", "bool", "object", "list", "dict", "globals")
_LEAST_RETURNED = {"len": 0, "abs": 0, "id": 1}
_COMPARES_A_KNOWN_VALUE = re.compile(
    r"\) (?:< 0|>= 0|[<>=!]=? -|(?:is|is not|[=!]=) None)|\b(?:self (?:is|[=!]=)|id \()|\b(\w++) (?:is|is not|<|>) \1\b"
)
_COMPARISONS = frozenset({"<", ">", "<=", ">=", "==", "!=", "is", "id"})
_CONNECTIVES = frozenset({"and", "or", "&&", "||"})
_BETWEEN_OPERANDS = re.compile(r" (?:and|or|&&|\|\|) ")
_SIGNS_OF_NEGATION = frozenset({"not", "!", "==", "!=", "(", ")"})  # in which two opposite operands may differ
_POSITIVE: dict[type, type[ast.cmpop]] = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}
_MIRRORED: dict[type, type[ast.cmpop]] = {ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.LtE: ast.GtE, ast.GtE: ast.LtE}
_WHEN_DIFFERENT: dict[type, bool] = {ast.Is: False, ast.Eq: False, ast.IsNot: True, ast.NotEq: True}
_WHEN_ABOVE = _WHEN_DIFFERENT | {ast.Lt: False, ast.LtE: False, ast.Gt: True, ast.GtE: True}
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
    names = any(map(str.isidentifier, filterfalse(_LITERAL_WORDS.__contains__, tokens)))
    if len(tokens) > _MAX_TOKENS or (names and not (_has_deciding_operand(tokens) or _may_be_known(tokens))):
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


def _may_be_known(tokens: tuple[str, ...]) -> bool:
    """Whether a condition with names is worth parsing: it has a value of known kind, or repeats an operand."""
    if not _MODULES_OWN.isdisjoint(tokens):
        return True
    if not _COMPARISONS.isdisjoint(tokens) and _COMPARES_A_KNOWN_VALUE.search(" ".join(tokens)):
        return True
    if _CONNECTIVES.isdisjoint(tokens):
        return False
    operands = _BETWEEN_OPERANDS.split(" ".join(filterfalse(_SIGNS_OF_NEGATION.__contains__, tokens)))
    return len(set(operands)) < len(operands)


def _truth(node: ast.expr) -> bool | None:
    if isinstance(node, ast.BoolOp):
        decisive = isinstance(node.op, ast.Or)
        truths = [_truth(value) for value in node.values]
        if decisive in truths or _has_opposites(node.values):
            return decisive
        return None if None in truths else not decisive
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        truth = _truth(node.operand)
        return None if truth is None else not truth
    if isinstance(node, ast.Compare) and len(node.ops) == 1:
        left, op, right = node.left, type(node.ops[0]), node.comparators[0]
        for sides in ((left, op, right), (right, _MIRRORED.get(op, op), left)):
            if (truth := _known_comparison(*sides)) is not None:
                return truth
    if _is_modules_own(node) or _least(node):
        return True
    try:
        return bool(_value(node))
    except (ValueError, TypeError, KeyError, ArithmeticError):
        return None


def _has_opposites(operands: list[ast.expr]) -> bool:
    """As `x and not x` has. Two calls may give two answers."""
    plain = (operand for operand in operands if not any(isinstance(part, ast.Call) for part in ast.walk(operand)))
    claims = set(map(_claim, plain))
    return any((text, not holds) in claims for text, holds in claims)


def _claim(node: ast.expr) -> tuple[str, bool]:
    """A condition in its positive form, and whether that is said to hold."""
    match node:
        case ast.UnaryOp(ast.Not(), operand):
            text, holds = _claim(operand)
            return text, not holds
        case ast.Compare(left, [op], right) if type(op) in _POSITIVE:
            return ast.dump(ast.Compare(left, [_POSITIVE[type(op)]()], right)), False
    return ast.dump(node), True


def _known_comparison(left: ast.expr, op: type[ast.cmpop], right: ast.expr) -> bool | None:
    """Decide a comparison from the kind of value on its left. `x != x` is left open, since it is a test for NaN."""
    if isinstance(left, ast.Name) and isinstance(right, ast.Name) and left.id == right.id:
        return {ast.Is: True, ast.IsNot: False, ast.Lt: False, ast.Gt: False}.get(op)
    try:
        other = ast.literal_eval(right)
    except (ValueError, TypeError):
        return None
    if isinstance(other, int | float) and (least := _least(left)) is not None:
        is_above = other < least or (other == least and op in (ast.Lt, ast.GtE))
        return _WHEN_ABOVE.get(op) if is_above else None
    differs = _is_never_none(left) if other is None else _is_modules_own(left) and other != "__main__"
    return _WHEN_DIFFERENT.get(op) if differs else None


def _is_modules_own(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id in _MODULES_OWN


def _is_never_none(node: ast.expr) -> bool:
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id in _NEVER_RETURN_NONE
    return _is_modules_own(node) or (isinstance(node, ast.Name) and node.id == "self")


def _least(node: ast.expr) -> int | None:
    """The lowest value that a call can return."""
    match node:
        case ast.Call(ast.Name("len"), [argument]) if _is_modules_own(argument):
            return 1
        case ast.Call(ast.Name(name)):
            return _LEAST_RETURNED.get(name)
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
