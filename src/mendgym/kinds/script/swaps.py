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
    texts = broken, repaired, *references
    parsed = [tree for text in texts if (tree := parse_python(text))]
    if len(parsed) < len(texts):
        return
    replaced = [(old[0], new[0]) for old, new in token_edits(*parsed[:2]) if len(old) == len(new) == 1]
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


def token_edits(old: ast.Module, new: ast.Module) -> list[tuple[list[str], list[str]]]:
    """Each run of tokens that differs between two programs, and what replaces it. Layout and comments do not count."""
    before, after = (_TOKEN.findall(ast.unparse(tree)) for tree in (old, new))
    return [(before[i:j], after[k:m]) for i, j, k, m in changed_blocks(before, after)]


def _without(script: str, name: str) -> str:
    tree = ast.parse(script.removeprefix("\ufeff"))
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        call.keywords = [word for word in call.keywords if word.arg != name]
    return ast.unparse(tree)
