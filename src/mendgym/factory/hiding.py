"""Take the tests that a bug fails out of the tree, and leave their files valid."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from tree_sitter import Node

from mendgym.factory.codebase import Codebase
from mendgym.factory.definitions import Failure, definition_of
from mendgym.languages import language_of
from mendgym.languages.assertions import text_of
from mendgym.languages.functions import is_docstring, leading_nodes, parts_of, shapes_of
from mendgym.languages.go import GO
from mendgym.languages.splices import Splice, spliced
from mendgym.patch.text import Text

_GO_IMPORT = re.compile(r"""(?:import |\t)(\w+ )?"(?:[^"]*/)?(?!v\d+")([\w-]+)(?:[./]v\d+)?"\r?""")


def holes_for(failures: Iterable[Failure], codebase: Codebase) -> list[Splice] | None:
    """The lines to take out. None if a test has no definition of its own, or others inherit its class."""
    by_path: dict[str, set[Node]] = defaultdict(set)
    for failure in failures:
        if not (definition := definition_of(failure, codebase)):
            return None
        by_path[definition.path].add(definition.node)
    holes: list[Splice] = []
    for path, nodes in by_path.items():
        lines = Text.of(codebase.tree[path]).lines
        gone = _with_emptied_holders(nodes, path)
        of_file = [*_merged(sorted(_lines_of(node, path, lines) for node in gone))]
        left = spliced(codebase.tree, of_file)[path]
        classes = (text_of(node.child_by_field_name("name")) for node in gone if node.type in shapes_of(path).owners)
        if any(re.search(rf"\b{re.escape(name)}\b", left) for name in classes):
            return None
        holes += [*of_file, *(_unused_imports(path, lines, left) if language_of(path) is GO else ())]
    return sorted(holes)


def _with_emptied_holders(nodes: set[Node], path: str) -> set[Node]:
    """A class, a group or a loop goes too if nothing else is left in it."""
    blocks = (*shapes_of(path).blocks, "declaration_list", "class_body")
    gone = {_statement_of(node, blocks) for node in nodes}
    waiting = list(gone)
    while waiting:
        block = waiting.pop().parent
        if not (block and block.parent and block.type in shapes_of(path).blocks):
            continue
        if all(part in gone or is_docstring(part) for part in parts_of(block)):
            waiting.append(_statement_of(block.parent, blocks))
            gone.add(waiting[-1])
    return gone


def _statement_of(node: Node, blocks: tuple[str, ...]) -> Node:
    while node.parent and node.parent.parent and node.parent.type not in blocks:
        node = node.parent
    return node


def _lines_of(statement: Node, path: str, lines: list[str]) -> Splice:
    """With its attributes, its comments and the blank lines before it. The first in a block takes those after it."""
    first = [*leading_nodes(statement), statement][0]
    while (before := first.prev_named_sibling) and "comment" in before.type:
        if before.start_point.row + 1 < first.start_point.row or before.start_point.column != first.start_point.column:
            break
        first = before
    start, end = first.start_point.row, statement.end_point.row + 1
    while not first.prev_named_sibling and end < len(lines) and not lines[end].strip():
        end += 1
    while start and not lines[start - 1].strip():
        start -= 1
    return Splice(path, start, end)


def _merged(holes: list[Splice]) -> Iterator[Splice]:
    current = holes[0]
    for hole in holes[1:]:
        if hole.start > current.end:
            yield current
            current = hole
        current = current._replace(end=max(current.end, hole.end))
    yield current


def _unused_imports(path: str, lines: list[str], left: str) -> Iterator[Splice]:
    """Go does not compile a file that has one."""
    for row, line in enumerate(lines):
        if line.startswith(("func ", "var ", "type ", "const ")):
            return
        found = _GO_IMPORT.fullmatch(line)
        name = found and (found[1] or found[2].rpartition("-")[2]).strip()
        if name and name != "_" and not re.search(rf"(?m)^(?!\s*//).*\b{name}\.[A-Z]", left):
            yield Splice(path, row, row + 1)
