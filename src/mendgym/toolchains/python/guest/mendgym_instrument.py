"""Load test modules so that their inputs can be replaced, and their assertions report instead of failing.

With `probe` for an `Observer`, the statement `assert total(prices, 7) == 62` becomes about this:

    with probe.check("tests/test_shop.py:5", 2):
        assert probe.seen(0, total(probe.argument(prices), probe.argument(7))) == probe.seen(1, probe.literal(62))

Values are wrapped and calls are not, so the code under test finds the same frames above it as ever.
"""

import ast
import builtins
import os
import re
from importlib.machinery import SourceFileLoader
from typing import Any, Iterator, List, Optional

from mendgym_observer import Observer

_OBSERVER = "__mendgym_observer__"
_ASSERTS = re.compile(r"_*(assert|fail(If|Unless)|raises$|warns$)")
_EXPECTS_ERROR = re.compile(r"raises|warns", re.I)
# A decorator with such a name gives a test its cases, or says whether and how to run it.
_SETS_NOTHING = re.compile(r"param|expand|example|given|data|case|skip|xfail|timeout|warnings", re.I)
_CONSTANTS = ("Constant", "Num", "Str", "Bytes")
_IN_TEST_FOLDER = re.compile(r"(.*/)?(tests/.*|conftest\.py)")
# These mostly convert a result for an assertion. To vary that would make a constant answer seem to follow the input.
_CONVERSIONS = frozenset(("str", "repr", "list", "tuple", "set", "dict", "sorted", "len", "round", "abs", "sum"))


def instrument_tests(observer: Observer, modules: List[str], tests: List[str]) -> None:
    """From now on, rewrite these modules and the tests' helpers as they are imported. Other tests stay as they are."""
    setattr(builtins, _OBSERVER, observer)
    root, get_code, test_ids = os.path.join(os.getcwd(), ""), SourceFileLoader.get_code, "\n".join(tests)

    def get_instrumented_code(loader: Any, name: str) -> Any:
        whole_path = os.path.abspath(loader.path)
        path = whole_path[len(root) :]
        if not (whole_path.startswith(root) and (path in modules or _IN_TEST_FOLDER.fullmatch(path))):
            return get_code(loader, name)
        module = ast.parse(loader.get_data(loader.path), loader.path)
        for value in _settings_in(module, test_ids):
            observer.leave_alone(value)
        _instrument_functions(module.body, _Rewriter(path), test_ids)
        return compile(module, loader.path, "exec", dont_inherit=True)

    SourceFileLoader.get_code = get_instrumented_code  # type: ignore[method-assign, assignment]


def _instrument_functions(body: List[Any], rewriter: "_Rewriter", test_ids: str) -> None:
    """What runs on import is left alone, since an input is replaced only later."""
    for node in body:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            if not node.name.startswith("test") or _is_named(node, test_ids):
                ast.fix_missing_locations(rewriter.visit(node))
        elif isinstance(node, (ast.ClassDef, ast.If)):
            _instrument_functions(node.body, rewriter, test_ids)


def _settings_in(module: Any, test_ids: str) -> Iterator[Any]:
    """The values in the decorators that set these tests up, as `@override_settings(LANGUAGES=["en"])` does.

    They are read on import, and stay as they are. A right fix may look an input up in them, and find no other.
    """
    nodes: Iterator[Any] = ast.walk(module)
    for node in nodes:
        is_test = isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.name.startswith("test")
        if (is_test or isinstance(node, ast.ClassDef)) and _is_named(node, test_ids):
            settings = [each for each in node.decorator_list if not _SETS_NOTHING.search(_callee(each))]
            parts = (part for each in settings for part in ast.walk(each))
            yield from (ast.literal_eval(part) for part in parts if type(part).__name__ in _CONSTANTS)


def _is_named(node: Any, test_ids: str) -> bool:
    title = (ast.get_docstring(node) or node.name).split("\n")[0].strip()  # unittest's other name for a test
    return node.name in test_ids or title in test_ids


class _Rewriter(ast.NodeTransformer):
    def __init__(self, path: str) -> None:
        self._path = path

    def visit(self, node: Any) -> Any:
        kind = type(node).__name__
        if kind in _CONSTANTS:
            return _observed("literal", node)
        if kind.startswith("Match") and kind != "Match":  # a pattern can hold no call
            return node
        return super().visit(node)

    def visit_JoinedStr(self, node: Any) -> Any:
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                part.value = self.visit(part.value)
        return node

    def visit_Subscript(self, node: Any) -> Any:
        """Another position would show another part of the result, which the test does not ask about."""
        is_position = isinstance(node.ctx, ast.Load) and not any(map(_is_text, ast.walk(node.slice)))
        if is_position:
            node.value = self.visit(node.value)
            return node
        return self.generic_visit(node)

    def visit_arguments(self, node: Any) -> Any:
        """Annotations may be read as text."""
        node.defaults = [self.visit(default) for default in node.defaults]
        return node

    def visit_AnnAssign(self, node: Any) -> Any:
        node.value = node.value and self.visit(node.value)
        return node

    def visit_Call(self, node: Any) -> Any:
        if _callee(node) == "sleep":  # a longer wait would only take longer
            return node
        self.generic_visit(node)
        if not (isinstance(node.func, ast.Name) and node.func.id in _CONVERSIONS):
            node.args = [_given(argument) for argument in node.args]
            for keyword in node.keywords:
                keyword.value = _given(keyword.value)
        return node

    def visit_Assert(self, node: Any) -> Any:
        test = node.test
        if isinstance(test, ast.Compare):
            operands = self._operands([test.left, *test.comparators])
            test.left, test.comparators = operands[0], operands[1:]
            return self._checked(node, len(operands))
        node.test = self.visit(test)
        return self._checked(node, 0)

    def visit_Expr(self, node: Any) -> Any:
        call, name = node.value, _callee(node.value)
        if _is_text(call):  # a docstring
            return node
        if not _ASSERTS.match(name):
            return self.generic_visit(node)
        if _EXPECTS_ERROR.search(name) or any(isinstance(argument, ast.Starred) for argument in call.args):
            return self._checked(self.generic_visit(node), 0)
        call.func, call.keywords = self.visit(call.func), [self.visit(keyword) for keyword in call.keywords]
        call.args = self._operands(call.args)
        return self._checked(node, len(call.args))

    def visit_With(self, node: Any) -> Any:
        is_assertion = any(_ASSERTS.match(_callee(item.context_expr)) for item in node.items)
        self.generic_visit(node)
        return self._checked(node, 0) if is_assertion else node

    def _operands(self, nodes: List[Any]) -> List[Any]:
        """A variable may hold an input or an expected value, which must change as the literals do."""
        seen = [_observed("seen", self.visit(node), number) for number, node in enumerate(nodes)]
        return [_observed("literal", new) if isinstance(old, ast.Name) else new for old, new in zip(nodes, seen)]

    def _checked(self, statement: Any, operands: int) -> Any:
        place = f"{self._path}:{statement.lineno}"
        block: Any = _parsed(f"with {_OBSERVER}.check({place!r}, {operands}): pass", statement)
        block.body = [statement]
        return block


def _given(argument: Any) -> Any:
    if isinstance(argument, ast.Starred):
        argument.value = _observed("argument", argument.value)
        return argument
    return _observed("argument", argument)


def _observed(method: str, value: Any, number: Optional[int] = None) -> Any:
    """The call `observer.method(value)`, or `observer.method(number, value)`."""
    function = ast.Attribute(ast.Name(_OBSERVER, ast.Load()), method, ast.Load())
    arguments = [value] if number is None else [_parsed(str(number), value).value, value]
    return ast.copy_location(ast.Call(function, arguments, []), value)


def _parsed(source: str, place: Any) -> Any:
    """One statement, as if it stood at `place`. Parsing spells constants as this version of Python wants them."""
    statement = ast.parse(source).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement


def _callee(node: Any) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", "") or getattr(function, "id", ""))


def _is_text(node: Any) -> bool:
    return type(node).__name__ == "Str" or (type(node).__name__ == "Constant" and isinstance(node.value, str))
