"""The solver's prompt for a drift task in the compact view, which small models are trained on."""

from collections.abc import Sequence

from mendgym.drift.prompts import error_of, repair_prompt
from mendgym.patch.model import clip
from mendgym.policy.model import Message
from mendgym.solve.attempt import Attempt
from mendgym.solve.memory import patch_turn, recall
from mendgym.solve.problem import Problem
from mendgym.task import Task

_FEEDBACK_CHARS = 160


def compact_prompt(problem: Problem, attempts: Sequence[Attempt], memory: str, budget: int) -> list[Message]:
    """Earlier replies stand as they were written, and of each trace only the error."""
    turns = [
        patch_turn(attempt, f"{told}\nDiff for train.py:\n")._replace(answer=attempt.reply or "(no reply)")
        for attempt in attempts
        if memory != "none" and (told := _feedback(attempt))
    ]
    summary, conversation = recall(turns, budget * 2 // 5)
    view = repair_prompt(Task(id=problem.id, statement=problem.statement, gold="", files=problem.tree), compact=True)
    return [{"role": "user", "content": summary.lstrip() + view}, *conversation]


def _feedback(attempt: Attempt) -> str:
    if attempt.repeats:
        return f"That repeats attempt {attempt.repeats.number}. {_feedback(attempt.repeats)}"
    failure = error_of(attempt.failures[0].result.message) if attempt.failures else ""
    return clip(attempt.error.partition("\n")[0] or failure, _FEEDBACK_CHARS)
