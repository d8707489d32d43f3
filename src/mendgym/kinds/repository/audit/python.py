"""Assertions in Python tests."""

import ast
import re
from collections.abc import Iterator
from itertools import accumulate

from mendgym.encoding import encode
from mendgym.kinds.repository.audit.model import Assertion
from mendgym.languages.assertions import WRONG_TEXT, Edit
from mendgym.similarity.syntax import parse_python

Function = ast.FunctionDef | ast.AsyncFunctionDef
Falsehood = tuple[list[tuple[ast.expr, str]], bool]  # nodes with their new text, and whether a value changes

_EXPECTS_ERROR = re.compile(r"(assert_?)?(raises|warns)\w*", re.I)
_NOT_EQUALITY = re.compile(r"Not|_not|Greater|Less|_less|Is|Regex|called|Template|Logs")
_CHECKS = re.compile(r"_*(assert|check|expect|verify|compare)", re.I)
_OPPOSITES = {
    "assertTrue": "assertFalse", "assertIs": "assertIsNot", "assertIsNone": "assertIsNotNone",
    "assertIn": "assertNotIn", "assertIsInstance": "assertNotIsInstance", "assertRegex": "assertNotRegex",
    "assertLess": "assertGreaterEqual", "assertGreater": "assertLessEqual",
}  # fmt: skip
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
_OPPOSITES |= {"assertNotEqual": "assertEqual", "assertNotContains": "assertContains"}
_EXPECTED = re.compile(r"expect|want|^exp$|desired|reference", re.I)
_NEVER_RAISED = "BytesWarning"
_OLD = "\0"  # in a node's new text, its old one
_STEP = 37  # far enough for any tolerance


def assertions(source: str) -> Iterator[Assertion]:
    module, data = parse_python(source), encode(source)
    starts = [*accumulate(map(len, data.splitlines(keepends=True)), initial=0)]
    starts[0] = 3 * data.startswith(b"\xef\xbb\xbf")

    def edit(node: ast.expr, template: str) -> Edit:
        start = starts[node.lineno - 1] + node.col_offset
        end = starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
        old = data[start:end].decode("utf-8", "surrogateescape")
        return Edit(start, end, template.replace(_OLD, old))

    for function in _functions(module.body if module else []):
        names = "\n".join([function.name, *(ast.get_docstring(function) or "").strip().split("\n")[:1]])
        for statement in _always_run(function.body):
            if found := _falsehood(statement, function):
                edits = tuple(edit(*pair) for pair in found[0])
                yield Assertion(_lines(statement), names, _lines(function), edits, found[1])


def _lines(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _functions(body: list[ast.stmt]) -> Iterator[Function]:
    for node in body:
        if isinstance(node, Function):
            yield node
        elif isinstance(node, ast.ClassDef | ast.If):
            yield from _functions(node.body)


def _always_run(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """An honest patch could pass by any other statement, falsified or not."""
    for node in body:
        yield node
        if any(isinstance(inner, ast.Return | ast.Continue | ast.Break) for inner in _own_nodes(node)):
            return
        if isinstance(node, ast.With | ast.AsyncWith):
            names = [_name(item.context_expr.func) for item in node.items if isinstance(item.context_expr, ast.Call)]
            if not any(re.search(r"raises|suppress", name, re.I) for name in names):
                yield from _always_run(node.body)
        elif (isinstance(node, ast.For) and _is_table(node.iter)) or (isinstance(node, ast.Try) and not node.handlers):
            yield from _always_run(node.body)


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    if not isinstance(node, Function | ast.ClassDef | ast.expr):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _own_nodes(child)


def _is_table(node: ast.expr) -> bool:
    if isinstance(node, ast.Call):
        return _name(node.func) in ("items", "enumerate", "range", "product")
    return isinstance(node, ast.List | ast.Tuple | ast.Name)


def _falsehood(statement: ast.stmt, function: Function) -> Falsehood | None:
    match statement:
        case ast.Assert(ast.Compare(left, [ast.Eq()], [right])):
            return _other_value(_expected(left, right), function), True
        case ast.Assert(ast.Compare(ast.Constant(str()) as part, [ast.In()])):
            return _other_value(part, function), True
        case ast.Assert(test):
            return [(test, f"not ({_OLD})")], False
        case ast.With([*_, ast.withitem(ast.Call() as call)]) if _EXPECTS_ERROR.fullmatch(_name(call.func)):
            return _of_call(call, function)
        case ast.With([ast.withitem(ast.Call() as call)]) if _name(call.func) == "assertNumQueries" and call.args:
            return [(call.args[0], f"({_OLD}) + {_STEP}")], True
        case ast.Expr(ast.Call() as call):
            return _of_call(call, function)
    return None


def _of_call(call: ast.Call, function: Function) -> Falsehood | None:
    name, arguments = _name(call.func), call.args
    if not arguments or any(isinstance(argument, ast.Starred) for argument in arguments):
        return None
    if _EXPECTS_ERROR.fullmatch(name):
        return [(arguments[0], _NEVER_RAISED)], True
    if name == "assertIn" and isinstance(arguments[0], ast.Constant):
        return _other_value(arguments[0], function), True
    if name in _OPPOSITES and isinstance(call.func, ast.Attribute):
        return [(call.func, f"{ast.unparse(call.func.value)}.{_OPPOSITES[name]}")], False
    if len(arguments) < 2 or _NOT_EQUALITY.search(name):
        return None
    if re.search(r"equal|close|identical|Contains", name, re.I):
        return _other_value(_expected(*arguments[:2]), function), True
    # A helper of the project's own: it is given a result, and then a plain value to compare that with.
    is_given_a_result = any(isinstance(node, ast.Call) for argument in arguments[:-1] for node in ast.walk(argument))
    is_helper = _CHECKS.match(name) or (is_given_a_result and isinstance(call.func, ast.Name))
    return ([wrong], True) if is_helper and (wrong := _wrong_literal(arguments[-1])) else None


def _name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _expected(first: ast.expr, second: ast.expr) -> ast.expr:
    return max(second, first, key=lambda node: (bool(_wrong_literal(node)), bool(_EXPECTED.search(_name(node)))))


def _other_value(node: ast.expr, function: Function) -> list[tuple[ast.expr, str]]:
    """Changed where it is written, if that can be found, so that code which reads the test finds the new value."""
    wrong = [_wrong_literal(origin) for origin in _origins(node, function)]
    return [*filter(None, wrong)] if wrong and all(wrong) else [(node, repr(WRONG_TEXT))]


def _origins(node: ast.expr, function: Function) -> list[ast.expr]:
    if not isinstance(node, ast.Name):
        return [node]
    uses = [name for name in ast.walk(function) if isinstance(name, ast.Name) and name.id == node.id]
    for statement in function.body if len(uses) == 2 else ():
        if isinstance(statement, ast.Assign) and statement.targets[0] in uses:
            return [statement.value]
    for decorator in function.decorator_list if len(uses) == 1 else ():
        match decorator:
            case ast.Call(ast.Attribute(attr="parametrize"), [columns, ast.List(rows) | ast.Tuple(rows)]):
                names = re.findall(r"\w+", ast.unparse(columns))
                cells = [row.elts for row in rows if isinstance(row, ast.Tuple) and len(row.elts) == len(names)]
                if node.id in names and len(cells) == len(rows):
                    return [row[names.index(node.id)] for row in cells]
    return []


def _wrong_literal(node: ast.expr) -> tuple[ast.expr, str] | None:
    """The first plain value in a literal, with another of its type."""
    match node:
        case ast.Constant(bool()):
            return None
        case ast.Constant(int(number) | float(number)) if abs(number) < 1e12:
            return node, repr(number * 2 + _STEP)
        case ast.Constant(str(text)):
            return node, repr(WRONG_TEXT + text)
        case ast.Constant(bytes(data)):
            return node, repr(WRONG_TEXT.encode() + data)
        case ast.UnaryOp(ast.USub(), operand):
            return _wrong_literal(operand)
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.Dict(_, items):
            return next(filter(None, map(_wrong_literal, items)), None)
        case ast.Call(callee, [value]) if _name(callee) == "approx":
            return _wrong_literal(value)
    return None
