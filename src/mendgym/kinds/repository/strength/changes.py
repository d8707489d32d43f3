"""The functions that a fix changes in one file."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from mendgym.languages import language_of
from mendgym.languages.assertions import text_of
from mendgym.languages.functions import Function, functions_in, is_docstring, parts_of


class ChangedFunction(NamedTuple):
    old: Function | None
    new: Function

    @property
    def has_new_code(self) -> bool:
        """Whether its body differs in more than comments, docstrings and layout."""
        return not self.old or list(_tokens(self.old.body)) != list(_tokens(self.new.body))


@dataclass(frozen=True)
class ChangedFile:
    path: str
    base: str
    """Empty for a new file."""
    gold: str

    @cached_property
    def functions(self) -> list[ChangedFunction]:
        """Those whose text is new. Several may share a name, as overloads do, and then the last ones are paired."""
        old, new = ([f for f in functions_in(self.path, text) if not f.is_test] for text in (self.base, self.gold))
        unchanged = {_identity(function) for function in old} & {_identity(function) for function in new}
        unpaired: dict[str, list[Function]] = defaultdict(list)
        for function in old:
            if _identity(function) not in unchanged:
                unpaired[function.label].append(function)
        changed = []
        for function in reversed(new):
            if _identity(function) not in unchanged:
                namesakes = unpaired[function.label]
                changed.append(ChangedFunction(namesakes.pop() if namesakes else None, function))
        return changed[::-1]


def changed_files(base: Mapping[str, str], gold: Mapping[str, str]) -> list[ChangedFile]:
    """Of the gold's files, those in a language whose code can be taken apart."""
    return [ChangedFile(path, base.get(path, ""), gold[path]) for path in sorted(gold) if language_of(path).shapes]


def _identity(function: Function) -> tuple[str, bytes | None]:
    return function.label, function.node.text


def _tokens(body: Node) -> Iterator[tuple[str, int]]:
    """Each node with the number of its parts, so that a statement which moves to another block makes a difference."""
    waiting = [body]
    while waiting:
        node = waiting.pop()
        if not node.child_count or "string" in node.type:
            yield text_of(node), 0
            continue
        ignored = {part for part in parts_of(node) if is_docstring(part)}
        parts = [part for part in node.children if "comment" not in part.type and part not in ignored]
        yield node.type, len(parts)
        waiting += parts
