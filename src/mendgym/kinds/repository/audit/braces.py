"""Assertions in JavaScript, TypeScript, Go, Rust and Java tests."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from tree_sitter import Node

from mendgym.encoding import decode
from mendgym.kinds.repository.audit.model import WRONG_TEXT, Assertion, Edit
from mendgym.similarity.grammars import grammar_of, parse, walk

Falsehood = tuple[Edit, bool] | None  # and whether it changes a value

_FUNCTIONS = ("function_declaration", "function_item", "method_declaration")
_BRANCHES = re.compile(
    r"(if|switch|expression_switch|type_switch|select)_statement|(if|match|ternary)_expression|catch.*"
)
_COLLECTIONS = ("array", "object", "pair", "token_tree", "unary_expression")
_TEST_CALL = re.compile(r"(it|test|specify)(\.(?!skip|todo)\w+)*(\(.*\))?", re.S)
_EQUALITY = re.compile(
    r"(?i:(to|deep|strict)*(equals?|eql|eq))|toBe|is|toHaveLength|toMatchObject|toMatchInlineSnapshot"
)


def assertions(path: str, source: str) -> Iterator[Assertion]:
    falsify = _FALSIFIERS.get(grammar_of(path))
    for node in walk(parse(path, source)) if falsify else ():
        if falsify and (found := falsify(node)) and (test := _holding_test(node)):
            yield Assertion(_lines(node), test[1], _lines(test[0]), (found[0],), found[1])


def _holding_test(node: Node) -> tuple[Node, str] | None:
    """With its name. None if the node runs only under some condition."""
    while (above := node.parent) and not _BRANCHES.fullmatch(above.type):
        if above.type in _FUNCTIONS:
            return above, _text(above.child_by_field_name("name"))
        callee, arguments = _call(above)
        if arguments and _TEST_CALL.fullmatch(callee):
            return above, _text(arguments[0])[1:-1]
        node = above
    return None


def _in_javascript(node: Node) -> Falsehood:
    callee, arguments = _call(node)
    subject, _, method = callee.rpartition(".")
    is_chained = subject.startswith(("expect(", "await expect(")) or ".should" in subject
    if re.search(r"\.not\b[.\w]*$", subject):
        return (_replaced(node.children[0], re.sub(r"\.not\b(?=[.\w]*$)", "", callee)), False) if is_chained else None
    if _EQUALITY.fullmatch(method) and len(arguments) >= 2 - is_chained:
        wrong = next(filter(None, map(_wrong_literal, reversed(arguments[: 2 - is_chained]))), None)
        return wrong or _replaced(arguments[1 - is_chained], f'"{WRONG_TEXT}"'), True
    if is_chained and method.startswith("to") and "Snapshot" not in method:
        return _replaced(node.children[0], f"{subject}.not.{method}"), False
    if method == "expect" and subject and arguments and (wrong := _wrong_literal(arguments[0])):  # supertest
        return wrong, True
    if callee in ("assert", "assert.ok", "t.ok", "t.true", "assert.isTrue") and arguments:
        return _negated(arguments[0]), False
    return (_replaced(node.children[0], "assert.doesNotThrow"), False) if callee == "assert.throws" else None


def _in_go(node: Node) -> Falsehood:
    condition, body = node.child_by_field_name("condition"), _text(node.child_by_field_name("consequence"))
    if node.type == "if_statement" and condition and re.match(r"\{\s*\w+\.(Error|Fatal|Fail)", body):
        is_inequality = _text(condition.child_by_field_name("operator")) == "!="
        wrong = next(filter(None, map(_wrong_literal, condition.named_children)), None) if is_inequality else None
        return (wrong, True) if wrong else (_negated(condition), False)
    callee, arguments = _call(node)
    if re.fullmatch(r"(assert|require)\.Equal", callee) and len(arguments) > 2:
        wrong = _wrong_literal(arguments[1]) or _wrong_literal(arguments[2])
        return (wrong, True) if wrong else (_replaced(node.children[0], callee.replace(".", ".Not")), False)
    is_truth = re.fullmatch(r"(assert|require)\.(True|False)", callee) and len(arguments) > 1
    return (_negated(arguments[1]), False) if is_truth else None


def _in_rust(node: Node) -> Falsehood:
    if node.type != "macro_invocation" or (name := _text(node.children[0])) not in ("assert", "assert_eq", "assert_ne"):
        return None
    tokens = node.children[-1].children[1:-1]
    arguments = [[*group] for is_comma, group in groupby(tokens, lambda token: token.type == ",") if not is_comma]
    if name == "assert" and arguments:
        first = arguments[0]
        return Edit(first[0].start_byte, first[-1].end_byte, f"!({_span(node, first)})"), False
    for argument in reversed(arguments[:2]) if name == "assert_eq" else ():
        is_plain = not re.search(r"\b[a-z_]\w*\(", re.sub(r'"[^"]*"', "", _span(node, argument)))
        if is_plain and (wrong := next(filter(None, map(_wrong_literal, argument)), None)):
            return wrong, True
    return _replaced(node.children[0], "assert_ne" if name == "assert_eq" else "assert_eq"), False


def _in_java(node: Node) -> Falsehood:
    name = _text(node.child_by_field_name("name")) if node.type == "method_invocation" else ""
    arguments = _call(node)[1] if name else []
    if name in ("assertTrue", "assertFalse") and len(arguments) == 1:
        return _negated(arguments[0]), False
    is_equality = (name, len(arguments)) in (("assertEquals", 2), ("isEqualTo", 1))
    return (wrong, True) if is_equality and (wrong := _wrong_literal(arguments[0])) else None


def _wrong_literal(node: Node) -> Edit | None:
    """The first plain value in a literal, as another that any type which held it can hold."""
    text = _text(node)
    if number := re.fullmatch(r"(0|[1-9]\d*)(\.\d+)?", text):
        return _replaced(node, f"{int(number[1]) // 2 if int(number[1]) > 1 else 3}{number[2] or ''}")
    if "string" in node.type and (quote := re.match(r"""\w*#*["'`]""", text)):
        return Edit(node.start_byte + quote.end(), node.start_byte + quote.end(), WRONG_TEXT)
    inside = node.named_children[node.type == "pair" :] if node.type in _COLLECTIONS else []
    return next(filter(None, map(_wrong_literal, inside)), None)


def _call(node: Node) -> tuple[str, list[Node]]:
    listed = node.child_by_field_name("arguments") if node.type in ("call_expression", "method_invocation") else None
    if not listed:
        return "", []
    callee = re.sub(r"\s*\n\s*(?=\.)", "", _text(node.child_by_field_name("function")))
    return callee, [argument for argument in listed.named_children if argument.type != "comment"]


def _negated(node: Node) -> Edit:
    return _replaced(node, f"!({_text(node)})")


def _replaced(node: Node, text: str) -> Edit:
    return Edit(node.start_byte, node.end_byte, text)


def _text(node: Node | None) -> str:
    return decode(node.text or b"") if node else ""


def _span(holder: Node, nodes: Sequence[Node]) -> str:
    return decode(
        (holder.text or b"")[nodes[0].start_byte - holder.start_byte : nodes[-1].end_byte - holder.start_byte]
    )


def _lines(node: Node) -> range:
    return range(node.start_point[0] + 1, node.end_point[0] + 2)


_FALSIFIERS: dict[str, Callable[[Node], Falsehood]] = {
    "javascript": _in_javascript,
    "typescript": _in_javascript,
    "go": _in_go,
    "rust": _in_rust,
    "java": _in_java,
}
