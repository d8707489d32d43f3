"""The prompt, with memory, for a drift task in the compact view, which small models are trained on."""

from collections.abc import Sequence

from mendgym.drift.prompts import compact_repair_prompt, error_of, lines_in_question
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
        if memory != "none" and (told := _feedback(attempt, memory))
    ]
    summary, conversation = recall(exchanges, budget * 2 // 5)
    script = problem.tree[problem.script]
    view = compact_repair_prompt(script, problem.statement, problem.evidence, several=problem.needs_several_turns)
    return [{"role": "user", "content": summary.lstrip() + view}, *conversation]


def _feedback(attempt: Attempt, memory: str) -> str:
    if attempt.repeats:
        return f"That repeats attempt {attempt.repeats.number}. {_feedback(attempt.repeats, memory)}"
    if attempt.error or not attempt.failures:
        return clip(attempt.error.partition("\n")[0], _FEEDBACK_CHARS)
    first = attempt.failures[0]
    told = clip(error_of(first.result.message), _FEEDBACK_CHARS)
    if memory == "errors":
        return told
    if first.is_further:  # the next fault may lie on a line that has not been shown
        script = attempt.changes[0].after
        numbers = lines_in_question(script.joined, first.result.message, first.evidence)
        shown = "".join(f"| {script.lines[number - 1]}\n" for number in numbers)
        told = f"Good, keep that. Next:\n{shown}{told}"
    return f"{told}\n{first.evidence.brief}".strip()
