"""Find the assertions of a test file, in any language that can make them false."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from mendgym.kinds.repository.audit import python
from mendgym.kinds.repository.audit.model import Assertion
from mendgym.languages import language_of
from mendgym.languages.assertions import call_of, text_of
from mendgym.languages.model import Grammar
from mendgym.languages.python import PYTHON

_TEST_CALL = re.compile(r"(it|test|specify)(\.(?!skip|todo)\w+)*(\(.*\))?", re.S)


def assertions_in(path: str, source: str) -> Iterator[Assertion]:
    """Those that run whenever their test does."""
    language = language_of(path)
    if language is PYTHON:
        yield from python.assertions(source)
    elif language.grammar and language.falsify:
        for node in _walk(language.grammar.parse(source)):
            if (falsehood := language.falsify(node)) and (found := _holding_test(node, language.grammar)):
                test, name = found
                yield Assertion(_lines(node), name, _lines(test), (falsehood.edit,), falsehood.changes_value)


def _holding_test(node: Node, grammar: Grammar) -> tuple[Node, str] | None:
    """With its name. None if the node runs only under some condition."""
    while (above := node.parent) and above.type not in grammar.branches:
        if above.type in grammar.functions:
            return above, text_of(above.child_by_field_name("name"))
        callee, arguments = call_of(above)
        if arguments and _TEST_CALL.fullmatch(callee):
            return above, text_of(arguments[0])[1:-1]
        node = above
    return None


def _walk(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.children)


def _lines(node: Node) -> range:
    return range(node.start_point[0] + 1, node.end_point[0] + 2)
