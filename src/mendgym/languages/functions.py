"""The named functions of a file, found by its language's grammar."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from tree_sitter import Node

from mendgym.encoding import decode
from mendgym.languages import language_of
from mendgym.languages.assertions import text_of
from mendgym.languages.shapes import Shapes

_NAME_FIELDS = ("name", "left", "key", "property")  # of what a nameless function is assigned to
LEADS_IN = ("decorator", "attribute_item")


@dataclass(frozen=True)
class Function:
    """One that no other named function holds. Its lines run from `start` up to `end`, counted from 0."""

    path: str
    owner: str
    name: str
    node: Node
    body: Node
    is_test: bool
    """Whether it lies in a block of tests inside a source file."""

    @property
    def label(self) -> str:
        return f"{self.path}::{self.owner}.{self.name}" if self.owner else f"{self.path}::{self.name}"

    @property
    def start(self) -> int:
        return self.node.start_point.row

    @property
    def first_row(self) -> int:
        """Like `start`, but with its decorators or attributes."""
        return [*leading_nodes(self.node), self.node][0].start_point.row

    @property
    def end(self) -> int:
        return self.node.end_point.row + 1

    @property
    def bits(self) -> int:
        """The lines that run when it is called, as coverage has them. Its first line may run when it is defined."""
        statements = statements_in(self.body, shapes_of(self.path)) or [self.body]
        return line_bits(statements[0].start_point.row, statements[-1].end_point.row + 1)


def line_bits(start: int, end: int) -> int:
    """The lines from `start` up to `end`, counted from 0, as coverage has them: bit n stands for line n, from 1."""
    return (1 << (end + 1)) - (1 << (start + 1))


def shapes_of(path: str) -> Shapes:
    shapes = language_of(path).shapes
    assert shapes, path
    return shapes


@lru_cache(maxsize=512)
def parse(path: str, text: str) -> Node:
    language = language_of(path)
    grammar = language.shapes_grammar or language.grammar
    assert grammar, path
    return grammar.parse(text)


@lru_cache(maxsize=512)
def functions_in(path: str, text: str) -> list[Function]:
    shapes, marker = shapes_of(path), language_of(path).inline_tests

    found, waiting = [], [(parse(path, text), "", False)]
    while waiting:
        node, owner, is_test = waiting.pop()
        if marker and not is_test and node.parent:
            is_test = any(marker.match(decode((part.text or b"")[:80])) for part in (*leading_nodes(node), node))
        body = node.child_by_field_name("body")
        if node.type in shapes.functions and body and (name := _name_of(node)):
            found.append(Function(path, owner or _receiver_of(node), name, node, body, is_test))
        else:
            owner = _owner_name(node) if node.type in shapes.owners else owner
            waiting += [(child, owner, is_test) for child in reversed(node.named_children) if child.named_child_count]
    return found


def leading_nodes(node: Node) -> list[Node]:
    """The decorators or attributes that stand before a definition."""
    found: list[Node] = []
    while (before := (found[0] if found else node).prev_named_sibling) and before.type in LEADS_IN:
        found.insert(0, before)
    return found


def statements_in(body: Node, shapes: Shapes) -> list[Node]:
    """Without comments. A body that is one expression has none."""
    if body.type not in shapes.blocks:
        return next((parts_of(inner) for inner in body.named_children if inner.type in shapes.blocks), [])
    return parts_of(body)


def parts_of(node: Node) -> list[Node]:
    return [child for child in node.named_children if "comment" not in child.type]


def nodes_in(node: Node) -> Iterator[Node]:
    """The node and all the named ones inside it, in the order of the text."""
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.named_children)


def is_docstring(statement: Node) -> bool:
    return statement.type == "expression_statement" and statement.named_children[0].type == "string"


def _name_of(function: Node) -> str:
    holder = function.parent
    names = (function.child_by_field_name("name"), *(holder and holder.child_by_field_name(f) for f in _NAME_FIELDS))
    return next((text_of(name).rpartition(".")[2] for name in names if name), "")


def _owner_name(owner: Node) -> str:
    return text_of(owner.child_by_field_name("name") or owner.child_by_field_name("type")).partition("<")[0]


def _receiver_of(function: Node) -> str:
    """The type of a Go method."""
    found = re.search(r"(\w+)(\[.*\])?\)$", text_of(function.child_by_field_name("receiver")))
    return found[1] if found else ""
