"""The oracle view: a short prompt that shows only the functions which the gold patch changes, and its short replies.

It tells the model where the bug is. That suits a model which is too small to read whole files.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate, takewhile

from mendgym.errors import DataError
from mendgym.languages import language_of
from mendgym.languages.functions import Function, functions_in
from mendgym.patch.apply import apply_patch, apply_reply
from mendgym.patch.change import FileChange
from mendgym.patch.linediff import Block
from mendgym.patch.model import PatchError, clip
from mendgym.patch.parse import parse_diff
from mendgym.patch.text import as_unicode
from mendgym.task import Task

_STATEMENT_SHARE = 4  # it gets at most this fraction of the budget
_LINE_CHARS = 120  # of the statement
_LINES_AROUND = 4  # a change that lies in no function
_MOST_CONTEXT_LINES = 3


def oracle_prompt(task: Task, max_tokens: int, count_tokens: Callable[[str], int]) -> str:
    """The statement is cut to fit its share of `max_tokens`. The code is never cut, so the prompt may be longer."""
    statement = _in_short(task.statement, max_tokens // _STATEMENT_SHARE, count_tokens)
    listings = (listing for change in gold_changes(task) for listing in _listings(change))
    return as_unicode("\n\n".join([statement, *listings, "Reply with a unified diff that fixes it."]))


def oracle_reply(task: Task) -> str:
    """The gold patch without line numbers, and with no more context than it needs. Empty if no such patch applies.

    Each hunk names its function instead, as in `@@ def area`.
    """
    changes = gold_changes(task)
    before = {change.path: change.before.joined for change in changes}
    after = {change.path: change.after.joined for change in changes}
    for context in range(_MOST_CONTEXT_LINES + 1):
        reply = "".join(f"{line}\n" for change in changes for line in _short_diff(change, context))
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
    lines = [clip(line, _LINE_CHARS) for line in as_unicode(statement).splitlines() if line.strip("` \t")]
    title, rest = lines[:1], [line for line in lines[1:] if not line.startswith("```")]
    room = budget - sum(map(count_tokens, title))
    sizes = accumulate(count_tokens(line) + 1 for line in reversed(rest))
    kept = sum(1 for _ in takewhile(lambda size: size <= room, sizes))
    return "\n".join([*title, *(["..."] if kept < len(rest) else []), *rest[len(rest) - kept :]])


def _listings(change: FileChange) -> Iterator[str]:
    lines = change.before.lines
    for start, end, owner in dict.fromkeys(_place_to_show(change, block) for block in change.blocks):
        code = "\n".join(lines[start:end])
        fence = "````" if "```" in code else "```"
        place = f"{owner} of {change.path}" if owner else change.path
        yield f"In {place}:\n{fence}\n{code}\n{fence}"


def _place_to_show(change: FileChange, block: Block) -> tuple[int, int, str]:
    """Its first row, the row after its last, and the class that it belongs to."""
    if function := _function_at(change, block):
        return function.start, function.end, function.owner
    return max(0, block.old_start - _LINES_AROUND), block.old_end + _LINES_AROUND, ""


def _function_at(change: FileChange, block: Block) -> Function | None:
    """The one that holds the changed lines, or the line that new ones follow."""
    if not language_of(change.path).shapes:
        return None
    first = block.old_start if block.old_end > block.old_start else block.old_start - 1
    functions = functions_in(change.path, change.before.joined)
    return next((function for function in functions if function.start <= first and block.old_end <= function.end), None)


def _short_diff(change: FileChange, context: int) -> Iterator[str]:
    old, new = change.before.lines, change.after.lines
    yield from (f"--- {change.path}", f"+++ {change.path}")
    for block in change.blocks:
        only_adds = block.old_start == block.old_end
        lead = max(context, 1) if only_adds else context
        yield f"@@ {_heading(change, block)}".rstrip()
        yield from (f" {line}" for line in old[max(0, block.old_start - lead) : block.old_start])
        yield from (f"-{line}" for line in old[block.old_start : block.old_end])
        yield from (f"+{line}" for line in new[block.new_start : block.new_end])


def _heading(change: FileChange, block: Block) -> str:
    """The function's first line, up to the end of its name."""
    if not (function := _function_at(change, block)):
        return ""
    named = re.match(rf".*?\b{re.escape(function.name)}\b", change.before.lines[function.start].strip())
    return named[0] if named else ""
