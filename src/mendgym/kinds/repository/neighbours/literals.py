"""The numbers and strings that Python code holds. A patch cannot single out an input without one."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.similarity.syntax import parse_python

Literal = str | bytes | int | float

_INPUT = re.compile(r"[A-Za-z]+|[0-9]+")
_EVERYDAY: frozenset[Literal] = frozenset((0, 1, "", b""))
_TAKES_A_NAME = frozenset(("hasattr", "getattr", "setattr", "delattr"))
_TAKES_A_MESSAGE = frozenset(("warn", "warning", "debug", "info"))
_SPECIAL_WORDS = frozenset(("nan", "inf", "infinity", "none", "null", "true", "false", "utf", "ascii", "utc"))


@dataclass(frozen=True)
class Literals:
    """Of some changes to Python files."""

    added: frozenset[Literal]
    removed: frozenset[Literal]
    around: frozenset[Literal]
    """All that the changed files held before."""

    @classmethod
    def of(cls, changes: Sequence[FileChange]) -> "Literals":
        added: set[Literal] = set()
        removed: set[Literal] = set()
        around: set[Literal] = set()
        for change in changes:
            old_lines = {line + 1 for block in change.blocks for line in range(block.old_start, block.old_end)}
            new_lines, before = added_line_numbers(change), _literals_in(change.before)
            added.update(value for value, lines in _literals_in(change.after) if not new_lines.isdisjoint(lines))
            removed.update(value for value, lines in before if not old_lines.isdisjoint(lines))
            around.update(value for value, _ in before)
        return cls(frozenset(added), frozenset(removed), frozenset(around))

    def beyond(self, gold: "Literals") -> frozenset[Literal]:
        """What a patch brings that neither the gold's change nor the code that it replaces has."""
        return self.added - self.removed - gold.added - _EVERYDAY


def added_line_numbers(change: FileChange) -> set[int]:
    return {line + 1 for block in change.blocks for line in range(block.new_start, block.new_end)}


def inputs_in(literals: Iterable[Literal]) -> set[str]:
    """Their words and numbers, spelled as a probe spells its inputs."""
    found: set[str] = set()
    for value in literals:
        if isinstance(value, str | bytes):
            found.update(_INPUT.findall(value if isinstance(value, str) else value.decode("latin-1")))
        elif value < 1e30:
            found.add(str(int(value)) if value == int(value) else repr(value))
    return found


def keywords(patch: Literals, gold: Literals) -> set[str]:
    """The words, in lower case, that mean something to the project or the real fix. A right fix may single them out.

    Single letters of the existing code do not count, since its patterns and formats hold most of the alphabet.
    """
    existing = {word for word in inputs_in(patch.around | gold.around) if len(word) > 1}
    return {word.lower() for word in existing | inputs_in(gold.added) | _SPECIAL_WORDS if word.isalpha()}


def _literals_in(text: Text) -> list[tuple[Literal, range]]:
    """Each with its lines."""
    module = parse_python(text.joined)
    return [*_deciding_literals(module)] if module else []


def _deciding_literals(module: ast.Module) -> Iterator[tuple[Literal, range]]:
    """Docstrings, messages and the names of attributes are left out, since they cannot single out an input."""
    waiting: list[ast.AST] = [module]
    while waiting:
        match node := waiting.pop():
            case ast.Constant(bool()) | ast.Expr(ast.Constant()) | ast.Raise():
                pass
            case ast.Constant(str() | bytes() | int() | float() as value):
                yield value, range(node.lineno, (node.end_lineno or node.lineno) + 1)
            case ast.Call(ast.Name(name), [owner, _, *rest]) if name in _TAKES_A_NAME:
                waiting += [owner, *rest]
            case ast.Expr(ast.Call(ast.Attribute(attr=name))) if name in _TAKES_A_MESSAGE:
                pass
            case _:
                waiting += ast.iter_child_nodes(node)
