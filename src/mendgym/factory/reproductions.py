"""Cut a failed test down to the code that a user would paste into a report."""

import posixpath
import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from tree_sitter import Node

from mendgym.factory.codebase import Codebase
from mendgym.factory.definitions import Definition, Failure, rows_in
from mendgym.kinds.repository.outline import outline
from mendgym.languages import language_of
from mendgym.languages.assertions import call_of, text_of
from mendgym.languages.functions import functions_in, is_docstring, nodes_in, parts_of, shapes_of, statements_in
from mendgym.patch.text import Text, depth_of

_MOST_HELPER_LINES, _MOST_HELPERS, _MOST_CHARS = 14, 4, 240
_SET_UP = ("setUp", "setup_method", "setup")
_TEST_TOOLS = re.compile(r"\b(vitest|jest|mocha|node:test|assert|testing|super)\b")
_DECLARATION = re.compile(r"(?:(?:const|let|var) [\[{ ]*)?(\w+)(?:[^=(\n]* :?= |;?$)")
_ASSIGNMENT = re.compile(r"(?:\w+ )*(\w+) = ")
_GROUP = re.compile(r"(describe|context|suite)\b(?!\.each)")
_TABLE = re.compile(r"\s*((const|let|var) )?\w+(: [^=]+)? :?= .*[\[{(]$")
_SHORT_TABLE_LINES = 20
_HOOK = re.compile(r"before(Each|All)?\(")
_LOOP = re.compile(r"for \((const|let|var) |.*\.(forEach|each)\(")
_PARAMETER = re.compile(r"(?m)^P   (.*)$")
_QUOTED = re.compile(r"""(["'`])(.{1,200}?)\1""")
_WHOLE = r"""(?<![^\s"'`(\[/]){}(?![^\s"'`)\],:])"""

_outline = lru_cache(maxsize=256)(outline)


class _Room(NamedTuple):
    """How many lines are shown whole, and how many of a longer text's first, matching and last lines."""

    whole: int
    first: int
    matching: int
    last: int


_OF_A_TEST, _OF_A_TABLE = _Room(50, 16, 6, 26), _Room(_MOST_HELPER_LINES, 2, 5, 1)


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
        statements = _without_overwritten([*_needed(earlier, definition), last])
    quoted = (_lines_of(statement, lines) for statement in statements)
    own = _dedented([line for one in quoted for line in (_table(one, failure, path) if _is_table(one) else one)])
    own = [*_PARAMETER.findall(failure.message), *_shortened(own, _OF_A_TEST, failure, path)]
    scope = _scope("\n".join(own), failure, definition, lines)
    context = _context("\n".join([*scope, *own]), failure, definition, codebase)
    code = "\n\n".join([*context, *scope, "\n".join(own)])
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


def _without_overwritten(statements: Sequence[Node]) -> list[Node]:
    """Without a value that the very next statement replaces, now that the checks between them have gone."""

    def is_overwritten(statement: Node, following: Node) -> bool:
        ours, theirs = (_ASSIGNMENT.match(text_of(node)) for node in (statement, following))
        return bool(ours and theirs and ours[0] == theirs[0] and len(re.findall(rf"\b{ours[1]}\b", theirs.string)) == 1)

    return [*(one for one, following in pairwise(statements) if not is_overwritten(one, following)), statements[-1]]


def _lines_of(statement: Node, lines: Sequence[str]) -> list[str]:
    """Indented as in its file, and without whatever else stands on its first and last lines."""
    first = lines[statement.start_point.row]
    return (first[: depth_of(first)] + text_of(statement)).replace("\r", "").split("\n")


def _dedented(lines: Sequence[str]) -> list[str]:
    indentation = lines[0][: depth_of(lines[0])]
    return [line.removeprefix(indentation) for line in lines]


def _shortened(lines: list[str], room: _Room, failure: Failure, path: str) -> list[str]:
    """The start and the end of long code stay, with the rows whose texts the failure's message or title has."""
    if len(lines) <= room.whole:
        return lines
    told = f"{failure.id.partition('::')[2]} {failure.message}".replace("_", " ")
    middle = range(room.first, len(lines) - room.last)
    scores = {at: _likeness(lines[at].replace("_", " "), told) for at in middle}
    best = sorted((at for at in middle if scores[at] > 0), key=lambda at: -scores[at])
    near_the_best = (at + step for at in best[:1] for step in (-1, 1, 2) if not lines[at].rstrip(",").endswith("}"))
    matching = [*dict.fromkeys([*best[:1], *near_the_best, *best])][: room.matching]
    kept = {*range(room.first), *matching, *range(middle.stop, len(lines))}
    gap = f"{language_of(path).syntax.line_comments[0]} ..."
    return [line if at in kept else gap for at, line in enumerate(lines) if at in kept or at - 1 in kept]


def _likeness(row: str, told: str) -> int:
    """Higher for each of the row's texts that is told whole, and lower for each that is not."""
    texts = (text for _, text in _QUOTED.findall(row))
    return sum(2 + len(text) if re.search(_WHOLE.format(re.escape(text)), told) else -1 for text in texts)


def _is_table(lines: Sequence[str]) -> bool:
    return len(lines) > _SHORT_TABLE_LINES and bool(_TABLE.match(lines[0]))


def _table(lines: list[str], failure: Failure, path: str) -> list[str]:
    """In Go, a table starts with its rows' type, which is kept whole."""
    head = next((at + 1 for at, line in enumerate(lines[:_MOST_HELPER_LINES]) if line.strip() == "}{"), 0)
    return _shortened(lines, _OF_A_TABLE._replace(first=head or _OF_A_TABLE.first), failure, path)


def _scope(code: str, failure: Failure, definition: Definition, lines: Sequence[str]) -> list[str]:
    """Where a test is a call inside others, as in JavaScript: the loops around it, and the hooks and values it uses."""
    found: list[str] = []
    path, node = definition.path, definition.node
    while language_of(path).tests_have_titles and (holder := node.parent) and holder.parent:
        if holder.type in shapes_of(path).blocks:
            for statement in reversed([part for part in parts_of(holder) if part.end_byte <= node.start_byte]):
                text = "\n".join(_dedented(_lines_of(statement, lines)))
                name = _DECLARATION.match(text)
                if _HOOK.match(text) or (name and re.search(rf"\b{name[1]}\b", "\n".join([code, *found]))):
                    found.insert(0, "\n".join(_table(text.split("\n"), failure, path)))
        elif holder.type.endswith("statement") and _LOOP.match(head := text_of(holder).partition("\n")[0]):
            found.insert(0, f"// For one turn of: {head.strip()}")
        elif (wrapper := call_of(holder)[0]) and not _GROUP.match(wrapper):
            found.insert(0, "// Inside: " + text_of(holder).partition("\n")[0].strip())
        node = holder
    return found


def _context(code: str, failure: Failure, definition: Definition, codebase: Codebase) -> Iterator[str]:
    """The imports that the code needs, and the short helpers, fixtures and constants that it names."""
    path, text = definition.path, codebase.tree[definition.path]
    words, parts = set(re.findall(r"\w+", code)), _outline(path, text)
    shared = (other for other in codebase.test_files if other != path and _is_shared_with(other, path))
    parts = [
        *parts,
        *(part for other in shared for part in _outline(other, codebase.tree[other]) if not part.is_import),
    ]
    parts = [part for part in parts if not (_TEST_TOOLS.search(part.key[0]) or path in codebase.sources)]
    used = (part for part in parts if not part.is_import and part.names & words)
    shown = ("\n".join(part.lines).strip().split("\n") for part in used)
    helpers = ["\n".join(_table(lines, failure, path) if _is_table(lines) else lines) for lines in shown]
    for method in functions_in(path, text) if definition.owner else ():
        is_used = method.name in _SET_UP or re.search(rf"\bself\.{re.escape(method.name)}\b", code)
        if is_used and method.owner == definition.owner and method.node != definition.node:
            helpers.append(textwrap.dedent("\n".join(Text.of(text).lines[method.start : method.end])))
    own = text_of(definition.node).partition("\n")[0]
    helpers = [one for one in helpers if one.count("\n") < _MOST_HELPER_LINES and own not in one][:_MOST_HELPERS]
    words.update(re.findall(r"\w+", "\n".join(helpers)))
    if imports := [part.key[0] for part in parts if part.is_import and part.names & words]:
        yield "\n".join(imports)
    yield from helpers


def _is_shared_with(other: str, path: str) -> bool:
    """Whether the tests in `path` can use what the other file defines with no import, as with a `conftest.py`."""
    pattern, folder = language_of(path).shared_test_files, posixpath.dirname(other)
    return bool(pattern and re.search(pattern, other)) and f"/{path}".startswith(posixpath.join("/", folder, ""))


def _innermost(statement: Node, row: int, path: str) -> Node:
    """The check at that row if there is one, or else the smallest statement."""
    shapes = shapes_of(path)
    inner = (node for node in nodes_in(statement) if node.parent and node.parent.type in shapes.blocks)
    holders = [statement, *(node for node in inner if node.start_point.row <= row <= node.end_point.row)]
    return next((node for node in holders if shapes.assertion.match(text_of(node))), holders[-1])
