"""TypeScript, which is JavaScript with grammars of its own."""

from dataclasses import replace

from tree_sitter import Node

from mendgym.languages.assertions import text_of
from mendgym.languages.javascript import GRAMMAR, JAVASCRIPT, SHAPES


def _empty_body(function: Node) -> str:
    """Some runners check types. `never` fits every result, but a constructor and a setter may have none."""
    is_constructor = text_of(function.child_by_field_name("name")) == "constructor"
    is_setter = any(child.type == "set" for child in function.children)
    return "{}" if is_constructor or is_setter else "{ return undefined as never; }"


_SHAPES = replace(SHAPES, fence="ts", stubbing=replace(SHAPES.stubbing, empty_body=_empty_body))
_PLAIN = replace(GRAMMAR, package="tree_sitter_typescript", entry_point="language_typescript")

TYPESCRIPT = replace(JAVASCRIPT, name="TypeScript", suffixes=("ts", "mts", "cts"), grammar=_PLAIN, shapes=_SHAPES)
TSX = replace(TYPESCRIPT, name="TSX", suffixes=("tsx",), grammar=replace(_PLAIN, entry_point="language_tsx"))
