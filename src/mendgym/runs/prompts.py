"""The repair prompt that suits a task."""

from collections.abc import Callable

from mendgym import drift
from mendgym.roles.excerpts import estimate_tokens
from mendgym.roles.repair import repair_prompt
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
