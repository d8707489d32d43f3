"""Python. Its syntax errors and assertions are found with the standard library's `ast`, and not by a grammar."""

import posixpath
import re
from collections.abc import Iterator

from tree_sitter import Node

from mendgym.languages.assertions import text_of
from mendgym.languages.model import Grammar, Language, Syntax
from mendgym.languages.shapes import Shapes, Stubbing

_IMPORT = re.compile(r"^[ \t]*+(?:from +([\w.]+) +)?import +(\([^)]*\)|.*)", re.M)


def _imports(path: str, text: str) -> Iterator[str]:
    folder = posixpath.dirname(path)
    for origin, names in _IMPORT.findall(text):
        level = len(origin) - len(origin.lstrip("."))
        roots = [posixpath.join(folder, *[".."] * (level - 1))] if level else ["", "src", "lib", "python", folder]
        for name in re.findall(r"(?<![\w.])(?<!as )[\w.]+", names.partition("#")[0] if "(" not in names else names):
            parts = [part for part in f"{origin}.{name}".split(".") if part]
            for stem in (posixpath.join(root, *parts[:end]) for root in roots for end in range(1, len(parts) + 1)):
                yield from (posixpath.normpath(stem + ending) for ending in (".py", "/__init__.py"))


def _empty_body(function: Node) -> str:
    """The docstring stays, since it may hold tests. A generator stays one, and a context manager yields once."""
    body = function.child_by_field_name("body") or function
    statements = []
    first = next(iter(body.named_children), None)
    if first and first.type == "expression_statement" and first.named_children[0].type == "string":
        statements.append(text_of(first))
    if _yields(body):
        decorators = (part for part in (function.parent or function).children if part.type == "decorator")
        is_context = any("contextmanager" in text_of(decorator) for decorator in decorators)
        statements.append("yield" if is_context else "return; yield")
    return "; ".join(statements) or "pass"


def _yields(body: Node) -> bool:
    waiting = [body] if "yield" in text_of(body) else []
    while waiting:
        node = waiting.pop()
        if node.type == "yield":
            return True
        if node.type not in ("function_definition", "lambda"):
            waiting += node.named_children
    return False


_SHAPES = Shapes(
    functions=("function_definition",),
    owners=("class_definition",),
    blocks=("block",),
    operations=("binary_operator", "boolean_operator", "comparison_operator", "augmented_assignment"),
    negations=("not_operator",),
    numbers=("integer",),
    members=("attribute",),
    calls=("call",),
    effects=("expression_statement", "raise_statement", "delete_statement", "break_statement", "continue_statement"),
    branches=("if_statement", "elif_clause"),
    tries=("try_statement",),
    not_word="not ",
    opposites=(
        *(("min", "max"), ("any", "all"), ("startswith", "endswith"), ("lstrip", "rstrip"), ("lower", "upper")),
        *(("split", "rsplit"), ("find", "rfind"), ("partition", "rpartition"), ("append", "extend")),
        *(("keys", "values"), ("ljust", "rjust"), ("floor", "ceil"), ("union", "intersection")),
    ),
    is_dynamic=True,
    stub="raise NotImplementedError",
    stubbing=Stubbing(
        empty_body=_empty_body,
        interface=re.compile(r"__all__\b|from __future__\b"),
        private_import=re.compile(r"(from|import)\s"),
    ),
    assertion=re.compile(r"assert\b|self\.assert|with (pytest\.(raises|warns)|self\.assert)|pytest\.raises"),
    fence="python",
)
PYTHON = Language(
    name="Python",
    suffixes=("py",),
    syntax=Syntax("Python", ("#",), long_quotes=('"""', "'''"), blocks="indent", pythonic=True, runs_on_import=True),
    is_library_code=True,
    has_exceptions=True,
    shapes=_SHAPES,
    shapes_grammar=Grammar("tree_sitter_python"),
    imports=_imports,
    referred_to_by="import",
    folder_file="__init__.py",
    test_files=r"(^|/)conftest\.py$",
    shared_test_files=r"(^|/)conftest\.py$",
    toolchain="python",
    runners=("pytest", "unittest", "training"),
    manifests=("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "tox.ini", "pytest.ini"),
    project_files=r"(^|/)(pyproject\.toml|setup\.cfg|(tox|pytest)\.ini|MANIFEST\.in|conftest\.py)$",
    generated_files=r"_pb2(_grpc)?\.pyi?$",
    leftovers=(
        r"(^|/)([^/]+\.(egg|dist)-info|__pycache__|\.(pytest|mypy|ruff)_cache|\.hypothesis|\.eggs|\.tox|\.?venv/lib"
        r"|htmlcov)/|^build/(lib|temp|bdist)\b|\.(py[co]|pth|egg-link)$"
    ),
)
