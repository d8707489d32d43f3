"""Where a change lies, in the terms of an `Index`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mendgym.languages import language_of, syntax_of
from mendgym.languages.assertions import text_of
from mendgym.languages.functions import Function, functions_in
from mendgym.patch.change import FileChange
from mendgym.patch.linediff import Block
from mendgym.patch.text import depth_of
from mendgym.similarity.lexer import lex

_ASSIGNED = re.compile(r"(\w+)\s*(?::[^=]*)?=(?!=)")
_IS_OF_A_HEADER = re.compile(r"\s*([@)}#]|(async +)?def |.*\{\s*$)")  # or of a function's end


class Places(NamedTuple):
    functions: list[str]
    """The labels of the old functions that it changes, or that use a variable which it sets outside any function."""
    goes_outside: bool
    """Whether it changes code outside the old functions, such as a constant, a new method or a data file."""


def places_of(change: FileChange) -> Places:
    functions = functions_in(change.path, change.before.joined) if language_of(change.path).shapes else []
    changed: list[Function] = []
    outside: list[str] = []
    for block in change.blocks:
        holders = [function for function in functions if _is_changed(function, block, change)]
        changed += holders
        outside += _lines_outside(holders, block, change)
    assigned = {found[1] for line in outside if (found := _ASSIGNED.search(line))}
    users = [found for found in functions if assigned and assigned & {*re.findall(r"\w+", text_of(found.body))}]
    return Places(
        functions=[*dict.fromkeys(function.label for function in (*changed, *users))],
        goes_outside=any(lex(syntax_of(change.path), line, "")[0] for line in outside)
        or change.source != change.target,
    )


def _is_changed(function: Function, block: Block, change: FileChange) -> bool:
    """New lines just after a function are its own if they are indented, and just before if they decorate it."""
    if block.old_start < function.end and function.first_row < block.old_end:
        return True
    added = [line for line in change.after.lines[block.new_start : block.new_end] if line.strip()]
    if added and block.old_start == function.end:
        return depth_of(added[0]) > depth_of(change.before.lines[function.start])
    return bool(added) and block.old_end == function.first_row and added[-1].lstrip().startswith(("@", "#["))


def _lines_outside(holders: Sequence[Function], block: Block, change: FileChange) -> list[str]:
    """The block's old and new lines that belong to none of the functions which it changes."""
    rows = range(block.old_start, block.old_end)
    old = [change.before.lines[row] for row in rows if not any(f.first_row <= row < f.end for f in holders)]
    new = change.after.lines[block.new_start : block.new_end]
    if not holders:
        return old + new
    depth = min(depth_of(change.before.lines[function.start]) for function in holders)
    return old + [line for line in new if depth_of(line) <= depth and not _IS_OF_A_HEADER.match(line)]
