"""The repair prompt that suits a task."""

from collections.abc import Callable, Iterable, Iterator

from mendgym import drift
from mendgym.errors import DataError
from mendgym.grade.gold import prepare_gold
from mendgym.patch.text import as_unicode
from mendgym.roles.excerpts import estimate_tokens
from mendgym.roles.repair import repair_prompt
from mendgym.sources.rows import Source
from mendgym.sources.taskfile import load_tasks
from mendgym.task import Task


def prompt_for(
    task: Task,
    max_tokens: int = 8_000,
    count_tokens: Callable[[str], int] = estimate_tokens,
    *,
    compact: bool = False,
    hint: bool = False,
) -> str:
    """`compact` and `hint` apply to drift tasks, and the budget to the others."""
    if task.runtime.runner == "training":
        return drift.repair_prompt(task, hint=hint, compact=compact)
    return repair_prompt(task, max_tokens=max_tokens, count_tokens=count_tokens)


def prompted_tasks(
    source: Source, clones: Source | Iterable[Source], max_tokens: int, *, compact: bool = False
) -> Iterator[tuple[Task, str]]:
    """For a trainer. Raises `DataError` at a task that could not be scored, or if there is none."""
    task = None
    for task in load_tasks(source, clones=clones):
        prepare_gold(task)
        try:
            prompt = prompt_for(task, max_tokens, compact=compact)
        except ValueError as error:
            raise DataError(f"max_tokens: {error}.") from error
        yield task, as_unicode(prompt)
    if task is None:
        raise DataError(f"{source}: no task.")
