"""Small changes to a function's syntax tree, of the sorts that programmers get wrong.

Each keeps every other byte as it was, and leaves code that a formatter would not touch.
"""

import random
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from tree_sitter import Node

from mendgym.encoding import decode, encode
from mendgym.languages.assertions import text_of
from mendgym.languages.functions import Function, is_docstring, line_bits, nodes_in, parts_of, shapes_of, statements_in
from mendgym.languages.splices import Splice
from mendgym.patch.text import Text, depth_of
from mendgym.turns import in_turns

_PAIRS = {
    "condition": (("==", "!="), ("===", "!=="), ("is", "is not"), ("in", "not in"), ("and", "or"), ("&&", "||")),
    "boundary": (("<", "<="), (">", ">="), ("..", "..=")),
    "operator": (("+", "-"), ("*", "/"), ("+=", "-="), ("&", "|"), ("<<", ">>")),
}
_OTHER_OPERATOR = {one: (kind, other) for kind in _PAIRS for pair in _PAIRS[kind] for one, other in (pair, pair[::-1])}
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}
_JOINING = ("and", "or", "&&", "||", "??")
_OTHER_WORD = {"True": "False", "False": "True", "true": "false", "false": "true"}
_OTHER_WORD |= {"break": "continue", "continue": "break"}
_KEYWORD_NODE = re.compile("true|false|boolean|break|continue")
_PLAIN_VALUE = re.compile(r"[\w.]+")
_WIDTH = 79  # no formatter breaks a line of this length
_MOST_DROPPED_LINES, _BODY_LINES = 6, range(3, 26)
_PER_LINE = 3

Change = tuple[str, Splice | None]


class Mutation(NamedTuple):
    kind: str
    splice: Splice


def mutations_in(function: Function, text: str, lines: int, rng: random.Random) -> list[Mutation]:
    """Those of the function's code on these lines of its file's text, which are given as `line_bits`.

    They come in a seeded order that takes the kinds in turn, with only a few for any one line.
    """
    by_kind: dict[str, list[Mutation]] = defaultdict(list)
    for kind, splice in dict.fromkeys(_Mutator(function, text, lines, rng).changes()):
        if splice:
            by_kind[kind].append(Mutation(kind, splice))
    last = by_kind.pop("body", [])  # nearly every function has one, so these would crowd a short run
    kinds = [rng.sample(mutations, len(mutations)) for mutations in by_kind.values()]
    chosen, on_line = [], Counter[int]()
    for mutation in in_turns([*rng.sample(kinds, len(kinds)), last]):
        on_line[mutation.splice.start] += 1
        if on_line[mutation.splice.start] <= _PER_LINE:
            chosen.append(mutation)
    return chosen


class _Mutator:
    """Each method yields the kind and the splice of the changes that fit a node. A splice of None is none."""

    def __init__(self, function: Function, text: str, reached: int, rng: random.Random) -> None:
        self._function, self._shapes, self._reached, self._rng = function, shapes_of(function.path), reached, rng
        self._lines = Text.of(text).lines
        own_lines = self._lines[function.start : function.end]
        first = function.node.start_byte - function.node.start_point.column
        self._offsets = [*accumulate((len(encode(line)) + 1 for line in own_lines), initial=first)]
        self._opposites = {a: b for pair in self._shapes.opposites for a, b in (pair, pair[::-1])}
        self._variables: dict[str, None] = {}  # that have been passed to a call so far

    def changes(self) -> Iterator[Change]:
        shapes = self._shapes
        if self._function.node.has_error:
            return
        yield "body", self._without_body()
        for node in nodes_in(self._function.body):
            if not self._is_reached(node):
                continue
            if node.type in shapes.operations:
                yield from self._of_operation(node)
            elif node.type in shapes.calls:
                yield from self._of_call(node)
            elif node.type in shapes.tries:
                yield "handler", self._without_handler(node)
            else:
                yield from self._of_word(node)
            if node.type in shapes.branches:
                yield from self._of_branch(node)
            if node.parent and node.parent.type in shapes.blocks:
                yield from self._of_statement(node, node.parent)

    def _of_operation(self, node: Node) -> Iterator[Change]:
        if node.child_count != 3 or not node.children[0].is_named:
            return
        left, operator, right = node.children
        symbol = text_of(operator)
        has_text = "string" in left.type or "string" in right.type
        if symbol in _OTHER_OPERATOR and not (has_text and _OTHER_OPERATOR[symbol][0] == "operator"):
            kind, other = _OTHER_OPERATOR[symbol]
            yield kind, self._replaced(operator, other)
        if symbol in _MIRRORED:
            yield "condition", self._replaced(operator, _MIRRORED[symbol])
        if symbol in _JOINING:
            yield "condition", self._shortened(node, text_of(self._rng.choice((left, right))))
        if symbol in ("+", "-") and text_of(right) == "1":
            yield "boundary", self._shortened(node, text_of(left))
        if symbol in ("+=", "|="):
            yield "operator", self._replaced(operator, "=")

    def _of_word(self, node: Node) -> Iterator[Change]:
        shapes, holder = self._shapes, node.parent
        if node.type in shapes.negations and text_of(node.children[0]) == shapes.not_word.strip():
            operand = node.named_children[-1]
            if operand.type != "parenthesized_expression":
                yield "condition", self._shortened(node, text_of(operand))
        elif node.named_child_count or not holder:
            return
        elif node.type in shapes.numbers and holder.type not in shapes.members:
            if re.fullmatch(r"0|[1-9]\d{0,3}", text := text_of(node)):
                yield "boundary", self._replaced(node, str(abs(int(text) + self._rng.choice((-1, 1)))))
        elif _KEYWORD_NODE.match(node.type) and (other := _OTHER_WORD.get(word := text_of(node).rstrip(";"))):
            yield "operator", self._replaced(node, text_of(node).replace(word, other))

    def _of_branch(self, node: Node) -> Iterator[Change]:
        condition = node.child_by_field_name("condition")
        if condition and condition.type == "parenthesized_expression":
            condition = parts_of(condition)[0]
        if condition and condition.type in ("identifier", *self._shapes.members, *self._shapes.calls):
            yield "condition", self._replaced(condition, self._shapes.not_word + text_of(condition))
        for alternative in node.children_by_field_name("alternative"):
            before = alternative.prev_named_sibling
            if before and "comment" not in before.type and _height(alternative) <= _MOST_DROPPED_LINES:
                yield "statement", self._splice(before.end_byte, alternative.end_byte, "")

    def _of_call(self, node: Node) -> Iterator[Change]:
        callee = node.child_by_field_name("function") or node.child_by_field_name("name")
        listed = node.child_by_field_name("arguments")
        if not (callee and listed and text_of(listed).startswith("(")) or "generator" in listed.type:
            return
        is_method = callee.type in self._shapes.members
        name, arguments = callee.named_children[-1] if is_method else callee, parts_of(listed)
        if other := self._opposites.get(text_of(name)):
            yield "operator", self._replaced(name, other)
        for first, second in pairwise(arguments):
            one, two = text_of(first), text_of(second)
            if one != two and _PLAIN_VALUE.fullmatch(one) and _PLAIN_VALUE.fullmatch(two) and _height(listed) == 1:
                yield "argument", self._splice(first.start_byte, second.end_byte, f"{two}, {one}")
        if self._shapes.is_dynamic and text_of(name) not in ("isinstance", "super", "getattr", "hasattr", "require"):
            yield from self._of_loose_call(node, callee.named_children[0] if is_method else None, arguments)

    def _of_loose_call(self, node: Node, receiver: Node | None, arguments: Sequence[Node]) -> Iterator[Change]:
        """An argument that is forgotten or mixed up, and a conversion that is left out."""
        if len(arguments) > 1:
            kept = (node.text or b"")[: arguments[-2].end_byte - node.start_byte]
            yield "argument", self._shortened(node, f"{decode(kept)})")
        passed = [argument for argument in arguments if argument.type == "identifier"]
        if passed and (others := [name for name in self._variables if name not in map(text_of, arguments)]):
            yield "argument", self._replaced(self._rng.choice(passed), self._rng.choice(others[-3:]))
        self._variables |= dict.fromkeys(map(text_of, passed))
        if node.parent and node.parent.type not in (*self._shapes.effects, "await", "await_expression"):
            if len(arguments) == 1 and _PLAIN_VALUE.fullmatch(text_of(arguments[0])):
                yield "argument", self._shortened(node, text_of(arguments[0]))
            elif receiver and not arguments and text_of(receiver) not in ("self", "this", "cls", "super()"):
                yield "argument", self._shortened(node, text_of(receiver))

    def _of_statement(self, node: Node, block: Node) -> Iterator[Change]:
        shapes, others = self._shapes, [part for part in parts_of(block) if part != node and not is_docstring(part)]
        is_guard = node.type in shapes.branches and not node.child_by_field_name("alternative")
        if not (others and (is_guard or node.type in shapes.effects)) or _height(node) > _MOST_DROPPED_LINES:
            return
        if not (is_docstring(node) or self._binds_a_new_name(node)):
            handles_error = shapes.error_check and shapes.error_check.match(text_of(node))
            yield "handler" if handles_error else "statement", self._without_statement(node, others)

    def _binds_a_new_name(self, statement: Node) -> bool:
        """Without such a statement the name would be undefined, which any linter finds."""
        assigned = re.match(r"([\w, ()]+)(:[^=]+)?=(?!=)", text_of(statement))
        if not (assigned and statement.named_children[0].type == "assignment"):
            return False
        earlier = "\n".join(self._lines[self._function.start : statement.start_point.row])
        return not all(re.search(rf"(?<![\w.]){name}\b", earlier) for name in re.findall(r"\w+", assigned[1]))

    def _without_statement(self, node: Node, others: Sequence[Node]) -> Splice | None:
        """A blank line goes with it if that would be left doubled, or at an end of the block."""
        start, end, lines = node.start_point.row, node.end_point.row + 1, self._lines
        neighbours = [row for other in others for row in (other.start_point.row, other.end_point.row)]
        if node.start_point.column != depth_of(lines[start]) or start in neighbours or end - 1 in neighbours:
            return None
        is_first, is_last = all(row >= end for row in neighbours), all(row < start for row in neighbours)
        ends_paragraph = is_last or not lines[end].strip()
        if ends_paragraph and node.prev_named_sibling and "comment" in node.prev_named_sibling.type:
            return None  # the comment would be left speaking of nothing
        if ends_paragraph and not lines[start - 1].strip():
            start -= 1
        elif ends_paragraph and is_first:
            end += 1
        return Splice(self._function.path, start, end)

    def _without_handler(self, node: Node) -> Splice | None:
        """Only the statements that were tried are left."""
        body, *clauses = parts_of(node)
        statements = statements_in(body, self._shapes)
        if not statements or any(re.match("else|finally", clause.type) for clause in clauses):
            return None
        start, first, last = node.start_point.row, statements[0].start_point.row, statements[-1].end_point.row
        tried = self._lines[start + 1 : last + 1]
        if first == start or len(tried) > _MOST_DROPPED_LINES or re.search("\"\"\"|'''|`", text_of(body)):
            return None
        outer, inner = depth_of(self._lines[start]), depth_of(self._lines[first])
        moved = (line[:outer] + line[inner:] if line.strip() else line for line in tried)
        return Splice(self._function.path, start, node.end_point.row + 1, tuple(moved))

    def _without_body(self) -> Splice | None:
        """The docstring stays. Comments go, since they would speak of nothing."""
        body, lines = self._function.body, self._lines
        statements = statements_in(body, self._shapes)
        if not (code := statements[1:] if statements and is_docstring(statements[0]) else statements):
            return None
        start, end = code[0].start_point.row, code[-1].end_point.row + 1
        if end - start not in _BODY_LINES or code[0].start_point.column != depth_of(lines[start]):
            return None
        if text_of(body).startswith("{"):
            start, end = body.start_point.row + 1, body.end_point.row
        while lines[start - 1].lstrip().startswith("#"):
            start -= 1
        indentation, stub = lines[code[0].start_point.row][: code[0].start_point.column], self._shapes.stub
        if not any(text_of(statement).endswith(";") for statement in code):
            stub = stub.removesuffix(";")
        if self._shapes.is_dynamic and sum(line.count("'") - line.count('"') for line in lines) > 0:
            stub = stub.replace('"', "'")
        ending = "\r" if lines[start].endswith("\r") else ""
        return Splice(self._function.path, start, end, (indentation + stub + ending,))

    def _is_reached(self, node: Node) -> bool:
        """By its own line or by its statement's first, since not every tool counts the lines that follow that."""
        rows = node.start_point.row, self._statement_of(node).start_point.row
        return any(self._reached & line_bits(row, row + 1) for row in rows)

    def _statement_of(self, node: Node) -> Node:
        while node != self._function.body and node.parent and node.parent.type not in self._shapes.blocks:
            node = node.parent
        return node

    def _replaced(self, node: Node, text: str) -> Splice | None:
        return self._splice(node.start_byte, node.end_byte, text)

    def _shortened(self, node: Node, text: str) -> Splice | None:
        """Only on a statement's first line. In one that was broken to fit, a formatter might now join the lines."""
        row = node.start_point.row
        is_broken = self._lines[row].rstrip().endswith((",", "(", "[", "&&", "||", "\\"))
        if is_broken or _height(node) > 1 or self._statement_of(node).start_point.row != row:
            return None
        return self._replaced(node, text)

    def _splice(self, start_byte: int, end_byte: int, text: str) -> Splice | None:
        """None if nothing changes, or if a line gets so long that a formatter might break it."""
        first, last = (bisect_right(self._offsets, byte) - 1 for byte in (start_byte, end_byte))
        start, end = self._function.start + first, self._function.start + last + 1
        old = self._lines[start:end]
        data, offset = encode("\n".join(old)), self._offsets[first]
        new = decode(data[: start_byte - offset] + encode(text) + data[end_byte - offset :]).split("\n")
        new[-1] += "\r" if old[-1].endswith("\r") and not new[-1].endswith("\r") else ""  # a comment takes it in
        if new == old or _width(new) > max(_WIDTH, _width(old)):
            return None
        return Splice(self._function.path, start, end, tuple(new))


def _height(node: Node) -> int:
    return node.end_point.row - node.start_point.row + 1


def _width(lines: list[str]) -> int:
    return max(len(line.expandtabs(4)) for line in lines)
