"""A task's two patches as changed files: the fix's code, and the tests."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from tree_sitter import Node

from mendgym.errors import DataError
from mendgym.filekinds import Kind, kind_of
from mendgym.languages import language_of
from mendgym.patch.apply import apply_patch
from mendgym.patch.change import FileChange
from mendgym.patch.model import FileEdit, Patch, PatchError
from mendgym.patch.parse import parse_diff
from mendgym.patch.text import Text
from mendgym.task import Task
from mendgym.toolchains.inline import split_change, with_tests_of

_NEVER_TESTED = re.compile(r"^(examples?|benche?s|benchmarks?|fuzz)/|\.(pyi|d\.[cm]?ts)$")


class Edits(NamedTuple):
    code: list[FileChange]
    tests: list[FileChange]

    @classmethod
    def of(cls, task: Task) -> "Edits":
        """A task without target tests has no use for whole test files, so the clone is not asked for them."""
        base = task.tree if task.fail_to_pass else task.files
        edits = cls([], [_applied(edit, base) for edit in _edits_in(task.test_patch)])
        for edit in _edits_in(task.gold):
            kind = kind_of(edit.path)
            if kind is Kind.TEST:
                edits.tests.append(_applied(edit, base))
            elif kind is Kind.SOURCE and not _NEVER_TESTED.search(edit.path):
                code, inline_tests = _split(_applied(edit, task.files if edit.path in task.files else task.tree))
                edits.code.extend([code] if code else [])
                edits.tests.extend([inline_tests] if inline_tests else [])
        return edits


def _edits_in(diff: str) -> list[FileEdit]:
    try:
        return [edit for edit in parse_diff(diff).edits if edit.is_text and edit.target] if diff.strip() else []
    except PatchError:
        return []


def _applied(edit: FileEdit, tree: Mapping[str, str]) -> FileChange:
    """If the base file is not at hand, the hunks stand for the whole of it."""
    with suppress(PatchError, DataError):
        if edit.source and edit.source in tree:
            return apply_patch({edit.source: tree[edit.source]}, Patch((edit,)))[0][0]
    before = [line for hunk in edit.hunks for line in hunk.old]
    after = [line for hunk in edit.hunks for line in hunk.new]
    return FileChange(edit.source, edit.target, Text(before), Text(after))


def _split(change: FileChange) -> tuple[FileChange | None, FileChange | None]:
    """A change to a source file's code, and one to the tests inside it."""
    marker, text = language_of(change.path).inline_tests, change.after.joined
    if change.source or not (marker and marker.search(text)):
        return split_change(change)
    code, tests = with_tests_of(text, "", change.path, marker), with_tests_of("", text, change.path, marker)
    return replace(change, after=Text.split(code)), replace(change, after=Text.split(tests))


@lru_cache(maxsize=32)
def parsed(path: str, text: Text) -> Node | None:
    """None for a language that has no grammar here."""
    language = language_of(path)
    grammar = language.shapes_grammar or language.grammar
    return grammar.parse(text.joined) if grammar else None


def touches(rows: set[int], node: Node) -> bool:
    return not rows.isdisjoint(range(node.start_point.row, node.end_point.row + 1))


def nodes_on(rows: set[int], root: Node) -> Iterator[Node]:
    """The named nodes that touch any of the rows, in the order of the text."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if touches(rows, node):
            yield node
            waiting += reversed(node.named_children)


def is_compiled(path: str) -> bool:
    """Whether one wrong type in a test keeps all the tests beside it from running."""
    shapes = language_of(path).shapes
    return shapes is not None and not shapes.is_dynamic
