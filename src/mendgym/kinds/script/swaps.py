"""Find where a repair only puts an unrelated name in the place of the one that failed."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mendgym.patch.linediff import changed_blocks
from mendgym.similarity.syntax import parse_python

_TOKEN = re.compile(r"\w+|\S")


class Swap(NamedTuple):
    old: str
    new: str
    without: str
    """The script with the new keyword left out, to see whether it does anything. Empty for an attribute."""


def swaps(broken: str, repaired: str, references: Sequence[str]) -> Iterator[Swap]:
    """Names that no reference has there, each in the place of one that the references drop too."""
    trees = [parse_python(text) for text in (broken, repaired, *references)]
    if not all(trees):
        return
    parsed = [tree for tree in trees if tree]
    replaced = list(_replacements(*parsed[:2]))
    had, has, *right = map(_keywords, parsed)
    gone = had.keys() - has.keys() - right[0].keys()
    for callee, name in has.keys() - set().union(had, *right):
        if old := min((old for owner, old in gone if owner == callee), default=""):
            same_value = ast.dump(had[callee, old]) == ast.dump(has[callee, name])
            if same_value or any((was, name) in replaced for _, was in gone):
                yield Swap(old, name, _without(repaired, name))
    read_before, read_now, *read_by_references = map(_attributes, parsed)
    unknown = read_now.difference(read_before, *read_by_references)
    yield from (Swap(old, new, "") for old, new in replaced if old in read_before and new in unknown)


def _keywords(tree: ast.Module) -> dict[tuple[str, str], ast.expr]:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {
        (ast.unparse(call.func).rpartition(".")[2], word.arg): word.value
        for call in calls
        for word in call.keywords
        if word.arg
    }


def _attributes(tree: ast.Module) -> set[str]:
    """Those that are read for their value alone."""
    nodes = list(ast.walk(tree))
    used = {node.func for node in nodes if isinstance(node, ast.Call)}
    used |= {node.value for node in nodes if isinstance(node, ast.Attribute | ast.Subscript)}
    return {node.attr for node in nodes if isinstance(node, ast.Attribute) and node not in used}


def _replacements(old: ast.Module, new: ast.Module) -> Iterator[tuple[str, str]]:
    before, after = (_TOKEN.findall(ast.unparse(tree)) for tree in (old, new))
    for i, j, k, m in changed_blocks(before, after):
        if j - i == m - k == 1:
            yield before[i], after[k]


def _without(script: str, name: str) -> str:
    tree = ast.parse(script.removeprefix("\ufeff"))
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        call.keywords = [word for word in call.keywords if word.arg != name]
    return ast.unparse(tree)
