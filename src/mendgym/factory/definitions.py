"""Find where a failed test is written, from its id and the frames in its message."""

import re
from functools import lru_cache
from typing import NamedTuple

from tree_sitter import Node

from mendgym.factory.codebase import Codebase
from mendgym.languages import language_of
from mendgym.languages.assertions import call_of, text_of
from mendgym.languages.functions import nodes_in, parse, parts_of, shapes_of

FRAME = re.compile(r"""([\w./@+-]+\.\w+)(?:", line |:)(\d+)""")
_DECLARES_A_TEST = re.compile(r"(it|test|specify)\b")


class Failure(NamedTuple):
    id: str
    message: str
    again: str = ""
    """Its message in a second run."""


class Definition(NamedTuple):
    path: str
    node: Node
    """The whole function, or the call that declares the test."""
    body: Node
    owner: str = ""

    def holds(self, row: int) -> bool:
        return self.node.start_point.row <= row <= self.node.end_point.row


def definition_of(failure: Failure, codebase: Codebase) -> Definition | None:
    """None for a test that a macro or a framework makes."""
    unit, _, title = failure.id.partition("::")
    if unit in codebase.tree and language_of(unit).tests_have_titles:
        declared = _declared_in(unit, codebase.tree[unit])
        by_title = (found for found in declared if _title_of(found) == title.rpartition(" > ")[2])
        return next(iter([*filter(lambda found: rows_in(failure, found), declared), *by_title]), None)
    namesakes = codebase.test_functions.get(name_of(failure.id), ())
    found = (Definition(function.path, function.node, function.body, function.owner) for function in namesakes)
    words = re.findall(r"\w+", failure.id)

    def likeness(one: Definition) -> tuple[bool, bool, bool, int]:
        shared_words = sum(word in words for word in re.findall(r"\w+", one.path))
        return bool(rows_in(failure, one)), one.path == unit, one.owner in words, shared_words

    return max(found, key=likeness, default=None)


def name_of(test_id: str) -> str:
    """The name of a test's function, without its parameters or subtests."""
    name = re.split(r"[\[/]", test_id.partition("::")[2] or test_id)[0]
    return re.split(r"::|\.", name)[-1]


def rows_in(failure: Failure, definition: Definition) -> list[int]:
    """The rows of the definition that the failure's frames point to. Go names a file without its folder."""
    path = f"/{definition.path}"
    frames = ((f"/{where}", int(line[:9]) - 1) for where, line in FRAME.findall(failure.message))
    return [row for where, row in frames if (path.endswith(where) or where.endswith(path)) and definition.holds(row)]


@lru_cache(maxsize=256)
def _declared_in(path: str, text: str) -> list[Definition]:
    """The calls such as `it("adds", () => {})`, the innermost first."""
    found = []
    for node in nodes_in(parse(path, text)):
        callee, arguments = call_of(node)
        functions = (argument for argument in arguments if argument.type in shapes_of(path).functions)
        if _DECLARES_A_TEST.match(callee) and (function := next(functions, None)):
            found.append(Definition(path, node, function.child_by_field_name("body") or function))
    return found[::-1]


def _title_of(definition: Definition) -> str:
    arguments = definition.node.child_by_field_name("arguments")
    return text_of(parts_of(arguments)[0])[1:-1] if arguments else ""
