"""The oracle view: a short prompt that shows only the functions which the gold patch changes, and its short replies.

It tells the model where the bug is. That suits a model which is too small to read whole files. A reply is in the format
of `apply_patch`, whose hunks name their class and function, so the model has no line numbers to count.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, takewhile
from typing import NamedTuple

from mendgym.errors import DataError
from mendgym.languages import language_of
from mendgym.languages.functions import Function, functions_in, shapes_of
from mendgym.patch.apply import apply_patch, apply_reply
from mendgym.patch.change import FileChange
from mendgym.patch.linediff import Block
from mendgym.patch.model import PatchError, clip
from mendgym.patch.parse import parse_diff
from mendgym.patch.text import as_unicode, fenced
from mendgym.task import Task

_STATEMENT_SHARE = 4  # it gets at most this fraction of the budget
_LINE_CHARS = 120  # of the statement
_LINES_AROUND = 4  # a change that lies in no function
_MOST_CONTEXT_LINES = 3


class Place(NamedTuple):
    """The code around a change: the rows from `start` up to `end`."""

    start: int
    end: int
    headers: tuple[str, ...] = ("@@",)
    """The lines that open a hunk there, such as `@@ class Box` and `@@ def size`."""


def oracle_prompt(task: Task, max_tokens: int, count_tokens: Callable[[str], int]) -> str:
    """The statement is cut to fit its share of `max_tokens`. The code is never cut, so the prompt may be longer."""
    parts, form = [_in_short(task.statement, max_tokens // _STATEMENT_SHARE, count_tokens)], []
    for change in gold_changes(task):
        form.append(f"*** Update File: {change.path}")
        for start, end, headers in dict.fromkeys(_place_of(block, change) for block in change.blocks):
            parts.append(fenced("\n".join(change.before.lines[start:end])))
            form += [*headers, "-old", "+new"]
    return as_unicode("\n\n".join([*parts, f"Fix it with a patch of this form:\n{_enveloped(form)}"]))


def oracle_reply(task: Task) -> str:
    """The gold patch with no more context than it needs. Empty if it cannot be written in that form."""
    changes = gold_changes(task)
    before = {change.path: change.before.joined for change in changes}
    after = {change.path: change.after.joined for change in changes}
    for context in range(_MOST_CONTEXT_LINES + 1):
        reply = _enveloped(line for change in changes for line in _update(change, context))
        with suppress(PatchError):
            if apply_reply(before, reply).changes == after:
                return as_unicode(reply)
    return ""


def gold_changes(task: Task) -> list[FileChange]:
    try:
        return list(apply_patch(task.tree, parse_diff(task.gold))[0])
    except PatchError as error:
        raise DataError(f"task {task.id}: the oracle view needs its files, and a gold that applies. {error}") from error


def _in_short(statement: str, budget: int, count_tokens: Callable[[str], int]) -> str:
    """Its title, and as many of its last lines as fit, since a report ends with the failing call and its error."""
    lines = [clip(line, _LINE_CHARS) for line in as_unicode(statement).splitlines() if line.strip()]
    title, rest = lines[:1], [line for line in lines[1:] if not line.startswith("```")]
    room = budget - sum(map(count_tokens, title))
    sizes = accumulate(count_tokens(line) + 1 for line in reversed(rest))
    kept = sum(1 for _ in takewhile(lambda size: size <= room, sizes))
    return "\n".join([*title, *(["..."] if kept < len(rest) else []), *rest[len(rest) - kept :]])


def _enveloped(lines: Iterable[str]) -> str:
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def _update(change: FileChange, context: int) -> Iterator[str]:
    old, new = change.before.lines, change.after.lines
    yield f"*** Update File: {change.path}"
    for block in change.blocks:
        only_adds = block.old_start == block.old_end
        lead = max(context, 1) if only_adds else context
        yield from _place_of(block, change).headers
        yield from (f" {line}" for line in old[max(0, block.old_start - lead) : block.old_start])
        yield from (f"-{line}" for line in old[block.old_start : block.old_end])
        yield from (f"+{line}" for line in new[block.new_start : block.new_end])


def _place_of(block: Block, change: FileChange) -> Place:
    """The function that holds the changed lines, or the line that new ones follow."""
    first = block.old_start if block.old_end > block.old_start else block.old_start - 1
    functions = functions_in(change.path, change.before.joined) if language_of(change.path).shapes else []
    for function in functions:
        if function.start <= first and block.old_end <= function.end:
            return Place(function.start, function.end, (*_headers(function, change.before.lines),) or ("@@",))
    return Place(max(0, block.old_start - _LINES_AROUND), block.old_end + _LINES_AROUND)


def _headers(function: Function, lines: list[str]) -> Iterator[str]:
    """The first line of its class, and its own, each up to the end of the name."""
    holder = function.node.parent
    while holder and holder.type not in shapes_of(function.path).owners:
        holder = holder.parent
    named = [(holder.start_point.row, function.owner)] if holder else []
    for row, name in (*named, (function.start, function.name)):
        if opening := re.match(rf".*?\b{re.escape(name)}\b", lines[row].strip()):
            yield f"@@ {opening[0]}"
