"""The numbers and strings that Python code holds. A patch cannot single out an input without one."""

import ast
import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from mendgym.patch.change import FileChange
from mendgym.similarity.syntax import parse_python

Literal = str | bytes | int | float
TABLES = (ast.List, ast.Tuple, ast.Set, ast.Dict)

_INPUT = re.compile(r"[A-Za-z]+|[0-9]+")
_NAME = re.compile(r"\w+")
_LITERAL_START = re.compile(r"""["']|\b(?![01]\b(?!\.))\d""")
_EVERYDAY: frozenset[Literal] = frozenset((0, 1, "", b""))
_LARGEST_COUNT = 3  # of those that code often compares a length with
_TAKES_A_NAME = frozenset(("hasattr", "getattr", "setattr", "delattr"))
_TAKES_A_MESSAGE = frozenset(("warn", "warning", "debug", "info"))
_SPECIAL_WORDS = frozenset(("nan", "inf", "infinity", "none", "null", "true", "false", "utf", "ascii", "utc"))


class _Found(NamedTuple):
    value: Literal
    lines: range
    is_name: bool = False
    """Whether it is the name of an attribute, a function or a class, instead of a literal."""
    variable: str = ""
    """The module's variable that it is only stored in."""


@dataclass
class Literals:
    """Of some changes to Python files."""

    added: set[Literal] = field(default_factory=set)
    removed: set[Literal] = field(default_factory=set)
    around: set[Literal] = field(default_factory=set)
    """All that the changed files held before."""
    added_names: set[Literal] = field(default_factory=set)
    names_around: set[Literal] = field(default_factory=set)

    @classmethod
    def of(cls, changes: Sequence[FileChange], unread: Container[str] = ()) -> "Literals":
        """What the changes put into the `unread` variables is left out."""
        found = cls()
        for change in changes:
            old_lines = {row + 1 for row in change.removed_rows}
            new_lines = added_line_numbers(change)
            for value, lines, is_name, variable in _found_in(change.after.joined):
                if not (new_lines.isdisjoint(lines) or variable in unread):
                    (found.added_names if is_name else found.added).add(value)
            for value, lines, is_name, _ in _found_in(change.before.joined):
                (found.names_around if is_name else found.around).add(value)
                if not (is_name or old_lines.isdisjoint(lines)):
                    found.removed.add(value)
        return found

    def beyond(self, gold: "Literals") -> set[Literal]:
        """What a patch brings that neither the gold's change nor the code that it replaces has."""
        return self.added - self.removed - gold.added - _EVERYDAY


def may_add_literals(change: FileChange) -> bool:
    """A quick look, which spares most patches the parsing of their files."""
    return any(map(_LITERAL_START.search, change.added_lines))


def unread_variables(changes: Sequence[FileChange], other_code: str) -> set[str]:
    """The new variables of modules that neither the changed files nor the `other_code` name a second time."""
    stored = {found.variable for change in changes for found in _found_in(change.after.joined) if found.variable}
    if not stored:
        return set()
    elsewhere = {*_NAME.findall(other_code), *(name for c in changes for name in _NAME.findall(c.before.joined))}
    mentions = Counter(name for change in changes for name in _NAME.findall(change.after.joined))
    return {name for name in stored - elsewhere if mentions[name] == 1}


def added_line_numbers(change: FileChange) -> set[int]:
    return {row + 1 for row in change.added_rows}


def inputs_in(literals: Iterable[Literal]) -> set[str]:
    """Their words and numbers, spelled as a probe spells its inputs."""
    found: set[str] = set()
    for value in literals:
        if isinstance(value, str | bytes):
            found.update(_INPUT.findall(value if isinstance(value, str) else value.decode("latin-1")))
        elif value < 1e30:
            found.add(str(int(value)) if value == int(value) else repr(value))
    return found


def is_plain_data(node: ast.expr) -> bool:
    """Whether it is a literal, or a table of literals."""
    return all(isinstance(part, (ast.Constant, ast.UnaryOp, ast.USub, ast.Load, *TABLES)) for part in ast.walk(node))


def looks_like_data(value: Literal) -> bool:
    """Whether it could be a tested value, or a length, a sum or a hash of one. Few right fixes bring such a literal."""
    if isinstance(value, str | bytes):
        return len(re.findall(r"\d", repr(value))) > 1
    return value > _LARGEST_COUNT


def keywords(patch: Literals, gold: Literals) -> set[str]:
    """The words, in lower case, that mean something to the project or the real fix. A right fix may single them out.

    Single letters of the existing code do not count, since its patterns and formats hold most of the alphabet.
    """
    names_as_text = patch.added & (patch.names_around | gold.names_around)
    existing = inputs_in(patch.around | gold.around | patch.added_names | names_as_text)
    words = {word for word in existing if len(word) > 1} | inputs_in(gold.added) | _SPECIAL_WORDS
    return {word.lower() for word in words if word.isalpha()}


@lru_cache(maxsize=32)
def _found_in(source: str) -> list[_Found]:
    """Docstrings and messages are left out, since they cannot single out an input."""
    module = parse_python(source)
    return [found for statement in (module.body if module else ()) for found in _found_under(statement)]


def _variable_set_by(statement: ast.stmt) -> str:
    """Empty unless setting it is all that the statement does."""
    match statement:
        case ast.Assign([ast.Name(name)], value) if is_plain_data(value):
            return name
    return ""


def _found_under(statement: ast.stmt) -> list[_Found]:
    found: list[_Found] = []
    waiting: list[ast.AST] = [statement]
    variable = _variable_set_by(statement)
    while waiting:
        match node := waiting.pop():
            case ast.Constant(bool()) | ast.Expr(ast.Constant()) | ast.Raise():
                continue
            case ast.Expr(ast.Call(ast.Attribute(attr=name))) if name in _TAKES_A_MESSAGE:
                continue
            case ast.Constant(str() | bytes() | int() | float() as value):
                lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
                found.append(_Found(value, lines, variable=variable))
            case ast.Call(ast.Name(callee), [owner, ast.Constant(str(name)), *rest]) if callee in _TAKES_A_NAME:
                found.append(_Found(name, range(node.lineno, node.lineno + 1), is_name=True))
                waiting += [owner, *rest]
                continue
            case ast.Attribute(attr=name) | ast.FunctionDef(name) | ast.ClassDef(name):
                found.append(_Found(name, range(node.lineno, node.lineno + 1), is_name=True))
        waiting += ast.iter_child_nodes(node)
    return found
