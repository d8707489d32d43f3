"""The repair prompt: the issue, numbered files within a budget, and one example diff."""

from collections.abc import Callable, Mapping

from mendgym.errors import DataError
from mendgym.filekinds import Kind
from mendgym.patch.model import PatchError
from mendgym.patch.parse import parse_diff
from mendgym.patch.text import as_unicode
from mendgym.prompts.excerpts import estimate_tokens, fit_files, fit_text
from mendgym.prompts.issue import TEMPLATE
from mendgym.prompts.locate import rank_sources
from mendgym.task import Task
from mendgym.trees.imports import kind_in

_LOCATED_FILES = 6


def repair_prompt(task: Task, *, max_tokens: int = 8_000, count_tokens: Callable[[str], int] = estimate_tokens) -> str:
    """The user message that asks a model to fix a task, within `max_tokens`.

    Pass your tokenizer as `count_tokens` for an exact budget. Files too long for it are cut to the definitions
    that best match the issue: the gold patch never chooses the lines.
    """
    room = max_tokens - count_tokens(TEMPLATE)
    statement, files = as_unicode(task.statement.strip()), shown_files(task)
    listed = 2 * count_tokens(fit_files(files, "", room, count_tokens))
    while room > 0:
        issue = fit_text(statement, max(room // 2, room - listed), count_tokens)
        listings = fit_files(files, issue, room - count_tokens(issue), count_tokens)
        prompt = TEMPLATE.format(issue=issue, files=listings)
        excess = count_tokens(prompt) - max_tokens  # a tokenizer's counts of the parts need not add up
        if excess <= 0:
            return prompt
        room -= excess
    raise ValueError(f"a budget of {max_tokens} tokens leaves no room for the issue and the files")


def shown_files(task: Task) -> Mapping[str, str]:
    """The task's own files; for a bare SWE-bench row, the files that its gold patch edits.

    An injected bug must be searched for, so its files are those that best match the statement, the best first.
    """
    if task.files or not task.clone:
        return task.files
    if task.setup_patch:
        tree = task.tree
        return {path: tree[path] for path in rank_sources(tree, task.statement)[:_LOCATED_FILES]}
    try:
        paths = [edit.source for edit in parse_diff(task.gold).edits if edit.source and edit.source in task.tree]
    except PatchError as error:
        raise DataError(f"task {task.id}: the gold patch is unusable. {error}") from error
    sources = [path for path in paths if kind_in(task.tree, path) is not Kind.TEST]
    return {path: task.tree[path] for path in sources or paths}
