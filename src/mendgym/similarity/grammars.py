"""tree-sitter's parsers, for the languages whose grammar is a dependency."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module

from tree_sitter import Language, Node, Parser

from mendgym.encoding import encode

_GRAMMARS = {
    **dict.fromkeys(("js", "jsx", "mjs", "cjs"), ("javascript", "language")),
    **dict.fromkeys(("ts", "mts", "cts"), ("typescript", "language_typescript")),
    "tsx": ("typescript", "language_tsx"),
    "go": ("go", "language"),
    "rs": ("rust", "language"),
    "java": ("java", "language"),
    **dict.fromkeys(("c", "h"), ("c", "language")),
}


def grammar_of(path: str) -> str:
    """Empty if there is none."""
    return _GRAMMARS.get(path.rpartition(".")[2], ("",))[0]


def parse(path: str, text: str) -> Node:
    return Parser(_language(*_GRAMMARS[path.rpartition(".")[2]])).parse(encode(text)).root_node


def walk(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.children)


def first_error(node: Node) -> Node | None:
    if not node.has_error:
        return None
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    return node


@cache
def _language(grammar: str, function: str) -> Language:
    return Language(getattr(import_module(f"tree_sitter_{grammar}"), function)())
