"""Edit a script at the positions of its syntax nodes, so that everything else stays as it was, byte for byte."""

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property

from mendgym.encoding import decode, encode, with_edits
from mendgym.kinds.script.guard import imported_names
from mendgym.similarity.syntax import parse_python

Node = ast.expr | ast.stmt | ast.keyword | ast.alias
Edit = tuple[int, int, str]  # a span of bytes, and what replaces it


class Script:
    def __init__(self, source: str) -> None:
        """Raises `ValueError` if the source is not valid Python."""
        tree = parse_python(source)
        if tree is None:
            raise ValueError("the script is not valid Python")
        self.source = source
        self.nodes = list(ast.walk(tree))
        self.imported = imported_names(self.nodes)
        self.data = encode(source)
        self._line_starts = [3 if source.startswith("\ufeff") else 0]
        for line in self.data[self._line_starts[0] :].splitlines(keepends=True):
            self._line_starts.append(self._line_starts[-1] + len(line))

    def span(self, node: Node) -> tuple[int, int]:
        end_line, end_column = node.end_lineno or node.lineno, node.end_col_offset or 0
        return self._line_starts[node.lineno - 1] + node.col_offset, self._line_starts[end_line - 1] + end_column

    def text(self, node: Node) -> str:
        return decode(self.data[slice(*self.span(node))])

    def edited(self, edits: Iterable[Edit]) -> str:
        """Of edits that overlap, the later one in the file is kept."""
        return with_edits(self.source, set(edits))

    def is_same(self, other: str) -> bool:
        """Whether the other text is the same program, however it is spelled."""
        tree = parse_python(other)
        return tree is not None and ast.dump(tree) == ast.dump(self.nodes[0])

    def calls(self, name: str = "") -> Iterator[ast.Call]:
        """The calls whose dotted name ends in `name`; all of them without one."""
        for node in self.nodes:
            if isinstance(node, ast.Call) and (not name or f".{ast.unparse(node.func)}".endswith(f".{name}")):
                yield node

    @cached_property
    def names(self) -> set[str]:
        return self.imported | {node.id for node in self.nodes if isinstance(node, ast.Name)}

    @cached_property
    def assignments(self) -> list[tuple[str, ast.expr]]:
        """Each `name = value`, in the order of the file."""
        assigning = (node for node in self.nodes if isinstance(node, ast.Assign))
        found = [(name.id, node.value) for node in assigning for name in node.targets if isinstance(name, ast.Name)]
        return sorted(found, key=lambda pair: pair[1].lineno)

    def class_of(self, node: ast.expr) -> str:
        """The class that an expression is or comes from, as far as the script shows."""
        classes = {name: name for name in self.imported}
        classes |= {n.name: ast.unparse(n.bases[0]) for n in self.nodes if isinstance(n, ast.ClassDef) and n.bases}
        for name, value in self.assignments:
            if isinstance(value, ast.Call):
                classes.setdefault(name, classes.get(_root(value), ""))
        return classes.get(_root(node), "")


def callee(call: ast.Call) -> str:
    """The last name in what is called."""
    match call.func:
        case ast.Attribute(attr=name) | ast.Name(name):
            return name
    return ""


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""
