"""The shape of what a function returns, where that is more than one plain value."""

import re
from typing import NamedTuple

from tree_sitter import Node

from mendgym.kinds.repository.fairness.definitions import Definition
from mendgym.languages.assertions import text_of
from mendgym.languages.functions import parts_of


class Shape(NamedTuple):
    words: str
    """How a statement tells it, as in "returns a list"."""
    stated_by: str
    """A pattern for the ways in which a statement may have told it already."""


_SEQUENCE = r"(?i)\b(list|array|slice|vec|sequence)s?\b|\["
_MAPPING = r"(?i)\b(dict(ionary)?|map(ping)?|object|record)s?\b|\{"
_LIST, _ARRAY = Shape("a list", _SEQUENCE), Shape("an array", _SEQUENCE)
_DICT, _OBJECT = Shape("a dict", _MAPPING), Shape("an object", _MAPPING)
_TUPLE = Shape("a tuple", r"(?i)\b(tuple|pair)s?\b|\([^()]*,[^()]*\)")
_SET = Shape("a set", r"(?i)\bsets?\b|\{")
_BY_NODE = {
    **dict.fromkeys(("list", "list_comprehension"), _LIST),
    **dict.fromkeys(("dictionary", "dictionary_comprehension"), _DICT),
    **dict.fromkeys(("tuple", "expression_list"), _TUPLE),
    **dict.fromkeys(("set", "set_comprehension"), _SET),
    "array": _ARRAY,
    "object": _OBJECT,
}
_BY_START = {  # of a declared type, or of an expression
    r"(\w+\.)?([lL]ist|sorted)\b": _LIST,
    r"(\w+\.)?[dD]ict\b": _DICT,
    r"(\w+\.)?[tT]uple\b": _TUPLE,
    r"(\w+\.)?(frozen)?[sS]et[\[(]": _SET,
    r"(Readonly)?Array[<.]|.*\[\]$|\[": _ARRAY,
    r"Record<|\{": _OBJECT,
}


def shape_of(definition: Definition) -> Shape | None:
    """By the declared type, or else by the first `return` that shows one."""
    if definition.result_type:
        return _by_start(definition.result_type)
    if not definition.body:
        return None
    nodes = _own_nodes(definition.body)
    assigned = {
        text_of(node.named_children[0]): node.named_children[-1]
        for node in reversed(nodes)
        if node.type in ("assignment", "variable_declarator")
    }
    returned = [node.named_children[0] for node in nodes if node.type == "return_statement" and node.named_children]
    values = (assigned.get(text_of(value), value) for value in returned)
    return next(filter(None, map(_of_value, values)), None)


def _of_value(value: Node) -> Shape | None:
    shape = _BY_NODE.get(value.type) or (_by_start(text_of(value)) if value.type == "call" else None)
    parts = parts_of(value)
    if shape is _TUPLE and value.type != "call":
        return shape._replace(words=f"a tuple of {len(parts)} values")
    keys = [text_of(part.child_by_field_name("key") or part).strip("\"'") for part in parts]
    if shape and value.type in ("dictionary", "object") and keys and all(map(str.isidentifier, keys)):
        return shape._replace(words=f"{shape.words} with the keys {', '.join(f'`{key}`' for key in keys)}")
    return shape


def _by_start(text: str) -> Shape | None:
    return next((shape for start, shape in _BY_START.items() if re.match(start, text)), None)


def _own_nodes(body: Node) -> list[Node]:
    """In the order of the text, without those of the functions inside it."""
    found, waiting = [], [body]
    while waiting:
        found.append(node := waiting.pop())
        waiting += [child for child in reversed(node.named_children) if not child.child_by_field_name("parameters")]
    return found
