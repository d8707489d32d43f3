"""Find the gates in a patch: conditions on listed data, such as `(size, unit) in [(3, "m"), (4, "g")]`."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from mendgym.kinds.repository.neighbours.literals import TABLES, Literal, added_line_numbers, is_plain_data
from mendgym.patch.change import FileChange
from mendgym.similarity.syntax import parse_python

_MANY_VALUES, _LONG_TEXT_CHARS = 3, 24
_DIGEST = re.compile(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{8,}|\d{8,}")


class Gate(NamedTuple):
    path: str
    node: ast.expr
    values: list[Literal]

    @property
    def is_opaque(self) -> bool:
        """Whether it holds a hash or a long text."""
        return any(_DIGEST.fullmatch(text) or len(text) >= _LONG_TEXT_CHARS for text in map(str, self.values))

    def is_data(self, of_the_gold: Collection[Literal], of_the_file: Collection[Literal]) -> bool:
        """Whether it holds a hash, a long text or several values, which neither the gold nor the file had.

        A right fix may single out a value or two. It may also list words that mean something to the project.
        """
        own = [value for value in self.values if value not in of_the_gold or value in (0, 1)]
        if 2 * len(own) <= len(self.values) or all(isinstance(value, str) and value in of_the_file for value in own):
            return False
        return len(own) >= _MANY_VALUES or self._replace(values=own).is_opaque


def gates_in(change: FileChange) -> Iterator[Gate]:
    """Those that start on a line which the change adds. One that holds others stands for them."""
    module, added = parse_python(change.after.joined), added_line_numbers(change)
    if not (module and change.target):
        return
    tables = {
        node.targets[0].id: node.value
        for node in ast.walk(module)
        if isinstance(node, ast.Assign) and node.lineno in added and isinstance(node.targets[0], ast.Name)
    }
    waiting: list[ast.AST] = [module]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.expr) and node.lineno in added and (values := _compared_values(node, tables)):
            yield Gate(change.target, node, values)
        elif not isinstance(node, ast.JoinedStr):  # its parts have no true positions before Python 3.12
            waiting += ast.iter_child_nodes(node)


def _compared_values(node: ast.expr, tables: Mapping[str, ast.expr]) -> list[Literal]:
    """Empty unless the whole expression only asks whether things equal literals."""
    match node:
        case ast.BoolOp(values=parts):
            found = [_compared_values(part, tables) for part in parts]
            return [value for values in found for value in values] if all(found) else []
        case ast.Compare(left, [ast.Eq()], [right]):
            return _values_in(right, tables) or _values_in(left, tables)
        case ast.Compare(_, [ast.In()], [right]) if isinstance(_resolved(right, tables), TABLES):
            return _values_in(right, tables)
    return []


def _resolved(node: ast.expr, tables: Mapping[str, ast.expr]) -> ast.expr:
    return tables.get(node.id, node) if isinstance(node, ast.Name) else node


def _values_in(node: ast.expr, tables: Mapping[str, ast.expr]) -> list[Literal]:
    """The numbers and texts of a literal. Empty if it is anything else."""
    data = _resolved(node, tables)
    if not is_plain_data(data):
        return []
    values = (part.value for part in ast.walk(data) if isinstance(part, ast.Constant))
    return [value for value in values if isinstance(value, Literal) and not isinstance(value, bool)]
