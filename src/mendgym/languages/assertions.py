"""The edits with which a language makes an assertion false, built from the nodes of its grammar."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tree_sitter import Node

from mendgym.encoding import decode

WRONG_TEXT = "zq7"
_COLLECTIONS = ("array", "object", "pair", "token_tree", "unary_expression")


class Edit(NamedTuple):
    """In bytes of the file."""

    start: int
    end: int
    text: str


class Falsehood(NamedTuple):
    edit: Edit
    """No deterministic program passes the assertion both with and without it."""
    changes_value: bool = False
    """As against negating the assertion, which an object that equals anything also fails."""


def wrong_value(nodes: Iterable[Node]) -> Falsehood | None:
    """Replace the first number or string in these literals by another, which any type that held it can hold."""
    for node in nodes:
        text = text_of(node)
        if number := re.fullmatch(r"(0|[1-9]\d*)(\.\d+)?", text):
            other = int(number[1]) // 2 if int(number[1]) > 1 else 3
            return replaced(node, f"{other}{number[2] or ''}", changes_value=True)
        if "string" in node.type and (quote := re.match(r"""\w*#*["'`]""", text)):
            inside = node.start_byte + quote.end()
            return Falsehood(Edit(inside, inside, WRONG_TEXT), changes_value=True)
        if node.type in _COLLECTIONS:
            values = node.named_children[1:] if node.type == "pair" else node.named_children
            if wrong := wrong_value(values):
                return wrong
    return None


def negated(node: Node) -> Falsehood:
    return replaced(node, f"!({text_of(node)})")


def replaced(node: Node, text: str, *, changes_value: bool = False) -> Falsehood:
    return Falsehood(Edit(node.start_byte, node.end_byte, text), changes_value)


def call_of(node: Node) -> tuple[str, list[Node]]:
    """What a node calls, on one line, and its arguments. Both are empty if it is no call."""
    listed = node.child_by_field_name("arguments") if node.type in ("call_expression", "method_invocation") else None
    if not listed:
        return "", []
    callee = re.sub(r"\s*\n\s*(?=\.)", "", text_of(node.child_by_field_name("function")))
    return callee, [argument for argument in listed.named_children if argument.type != "comment"]


def text_of(node: Node | None) -> str:
    return decode(node.text or b"") if node else ""
