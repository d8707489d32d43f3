"""The prompt, with memory, for a drift task in the compact view, which small models are trained on."""

from collections.abc import Sequence

from mendgym.drift.prompts import compact_repair_prompt, error_of
from mendgym.episodes.attempt import Attempt
from mendgym.episodes.memory import patch_exchange, recall
from mendgym.episodes.problem import Problem
from mendgym.patch.model import clip
from mendgym.policy.model import Message

_FEEDBACK_CHARS = 160


def compact_prompt(problem: Problem, attempts: Sequence[Attempt], memory: str, budget: int) -> list[Message]:
    """Earlier replies stand as they were written, and of each trace only the error."""
    exchanges = [
        patch_exchange(attempt, f"{told}\nDiff for train.py:\n")._replace(answer=attempt.reply or "(no reply)")
        for attempt in attempts
        if memory != "none" and (told := _feedback(attempt))
    ]
    summary, conversation = recall(exchanges, budget * 2 // 5)
    view = compact_repair_prompt(problem.tree[problem.script], problem.statement)
    return [{"role": "user", "content": summary.lstrip() + view}, *conversation]


def _feedback(attempt: Attempt) -> str:
    if attempt.repeats:
        return f"That repeats attempt {attempt.repeats.number}. {_feedback(attempt.repeats)}"
    failure = error_of(attempt.failures[0].result.message) if attempt.failures else ""
    return clip(attempt.error.partition("\n")[0] or failure, _FEEDBACK_CHARS)
