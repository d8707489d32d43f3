"""Cut a failed test down to the code that a user would paste into a report."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from tree_sitter import Node

from mendgym.factory.codebase import Codebase
from mendgym.factory.definitions import Definition, Failure, rows_in
from mendgym.factory.functions import functions_in, is_docstring, nodes_in, shapes_of, statements_in
from mendgym.kinds.repository.outline import outline
from mendgym.languages import language_of
from mendgym.languages.assertions import text_of
from mendgym.patch.text import Text, depth_of

_MOST_LINES, _FIRST_LINES, _LAST_LINES, _MATCHING_LINES = 36, 6, 18, 8
_MOST_HELPER_LINES, _MOST_HELPERS, _MOST_CHARS = 14, 4, 240
_SET_UP = ("setUp", "setup_method", "setup")
_TEST_TOOLS = re.compile(r"\b(pytest|unittest|vitest|jest|mocha|chai|node:test|assert|testing|super)\b")
_PARAMETER = re.compile(r"(?m)^P   (.*)$")
_QUOTED = re.compile(r"""["'`]([^"'`\n]{2,80})["'`]""")

_outline = lru_cache(maxsize=256)(outline)


class Reproduction(NamedTuple):
    code: str
    last_statement: str
    """The innermost one at which the test failed. Empty if that is not known."""
    own_code: str
    """`code` without the imports and helpers before it."""


def reproduction_of(failure: Failure, definition: Definition, codebase: Codebase) -> Reproduction:
    """The test's statements up to the one that failed, after its parameters and whatever it needs from its file."""
    path, shapes = definition.path, shapes_of(definition.path)
    lines = [line.rstrip() for line in Text.of(codebase.tree[path]).lines]
    statements = [found for found in statements_in(definition.body, shapes) if not is_docstring(found)]
    statements = statements or [definition.body]
    row = next((row for row in rows_in(failure, definition) if row >= statements[0].start_point.row), None)
    if row is not None:
        *earlier, last = [statement for statement in statements if statement.start_point.row <= row]
        statements = [*_needed(earlier, definition), last]
    own = _dedented([line for statement in statements for line in _lines_of(statement, lines)])
    own = [*_PARAMETER.findall(failure.message), *_shortened(own, failure, path)]
    context = [*_context("\n".join(own), definition, codebase)]
    code = "\n\n".join([*context, "\n".join(own)])
    clipped = (line if len(line) <= _MOST_CHARS else f"{line[:_MOST_CHARS]} ..." for line in code.split("\n"))
    last_statement = "" if row is None else text_of(_innermost(statements[-1], row, path))
    return Reproduction("\n".join(clipped), last_statement, "\n".join(own))


def _needed(earlier: Sequence[Node], definition: Definition) -> list[Node]:
    """Without the checks that have passed, unless they call a method of something that the test has made."""
    assertion = shapes_of(definition.path).assertion
    actions = [statement for statement in earlier if not assertion.match(text_of(statement))]
    made = {name for action in actions for name in re.findall(r"(\w+)(?:: \w+)? :?= ", text_of(action))}

    def may_act(check: Node) -> bool:
        return any(re.search(rf"\b{name}\.\w+\(|next\({name}\)", text_of(check)) for name in made)

    return [statement for statement in earlier if statement in actions or may_act(statement)]


def _lines_of(statement: Node, lines: Sequence[str]) -> list[str]:
    """Indented as in its file, and without whatever else stands on its first and last lines."""
    first = lines[statement.start_point.row]
    return (first[: depth_of(first)] + text_of(statement)).replace("\r", "").split("\n")


def _dedented(lines: Sequence[str]) -> list[str]:
    indentation = lines[0][: depth_of(lines[0])]
    return [line.removeprefix(indentation) for line in lines]


def _shortened(lines: list[str], failure: Failure, path: str) -> list[str]:
    """A long test is mostly a table. Its start and end stay, with the rows that the failure seems to speak of."""
    if len(lines) <= _MOST_LINES:
        return lines
    hints = [*_QUOTED.findall(failure.message), *failure.id.partition("::")[2].replace("_", " ").split("/")[1:]]
    middle = range(_FIRST_LINES, len(lines) - _LAST_LINES)
    scores = {at: sum(len(hint) for hint in hints if hint in lines[at].replace("_", " ")) for at in middle}
    best = sorted((at for at in middle if scores[at]), key=lambda at: -scores[at])[:_MATCHING_LINES]
    kept = {*range(_FIRST_LINES), *best, *range(middle.stop, len(lines))}
    gap = f"{language_of(path).syntax.line_comments[0]} ..."
    return [line if at in kept else gap for at, line in enumerate(lines) if at in kept or at - 1 in kept]


def _context(code: str, definition: Definition, codebase: Codebase) -> Iterator[str]:
    """The imports that the code needs, and the short helpers, fixtures and constants that it names."""
    path, text = definition.path, codebase.tree[definition.path]
    words, parts = set(re.findall(r"\w+", code)), _outline(path, text)
    used = (part for part in parts if not part.is_import and part.names & words and path not in codebase.sources)
    helpers = ["\n".join(part.lines).strip() for part in used]
    for method in functions_in(path, text) if definition.owner else ():
        is_used = method.name in _SET_UP or re.search(rf"\bself\.{re.escape(method.name)}\b", code)
        if is_used and method.owner == definition.owner and method.node != definition.node:
            helpers.append(textwrap.dedent("\n".join(Text.of(text).lines[method.start : method.end])))
    own = text_of(definition.node).partition("\n")[0]
    helpers = [one for one in helpers if one.count("\n") < _MOST_HELPER_LINES and own not in one][:_MOST_HELPERS]
    words.update(re.findall(r"\w+", "\n".join(helpers)))
    imports = (part.key[0] for part in parts if part.is_import and part.names & words and path not in codebase.sources)
    if needed := [line for line in imports if not _TEST_TOOLS.search(line)]:
        yield "\n".join(needed)
    yield from helpers


def _innermost(statement: Node, row: int, path: str) -> Node:
    """The check at that row if there is one, or else the smallest statement."""
    shapes = shapes_of(path)
    inner = (node for node in nodes_in(statement) if node.parent and node.parent.type in shapes.blocks)
    holders = [statement, *(node for node in inner if node.start_point.row <= row <= node.end_point.row)]
    return next((node for node in holders if shapes.assertion.match(text_of(node))), holders[-1])
