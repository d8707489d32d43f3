"""The compact view, which small models are trained on: its memory of earlier attempts, and its bare replies."""

from collections.abc import Sequence
from contextlib import suppress

from mendgym.kinds.script.prompt import error_of, lines_in_question
from mendgym.kinds.script.staging import SCRIPT
from mendgym.patch.apply import apply_reply
from mendgym.patch.change import FileChange
from mendgym.patch.linediff import Block
from mendgym.patch.model import PatchError, clip
from mendgym.patch.text import Text
from mendgym.policy.model import Message
from mendgym.prompts.attempts import Attempt
from mendgym.prompts.memory import patch_exchange, recall
from mendgym.task import Task

_FEEDBACK_CHARS = 160


def with_memory(view: str, attempts: Sequence[Attempt], memory: str, budget: int) -> list[Message]:
    """The first prompt, then the earlier replies as they were written. Of each trace, only the error is shown."""
    exchanges = [
        patch_exchange(attempt, f"{told}\nDiff for train.py:\n")._replace(answer=attempt.reply or "(no reply)")
        for attempt in attempts
        if memory != "none" and (told := _feedback(attempt, memory))
    ]
    summary, conversation = recall(exchanges, budget * 2 // 5)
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


def gold_change(task: Task) -> FileChange:
    fixed = apply_reply(task.files, task.gold).changes[SCRIPT] or ""
    return FileChange(SCRIPT, SCRIPT, Text.of(task.files[SCRIPT]), Text.of(fixed))


def shown_blocks(change: FileChange, prompt: Sequence[Message]) -> list[Block]:
    """The blocks of the change whose lines the prompt shows."""
    shown = {line.partition("| ")[2].strip() for message in prompt for line in message["content"].split("\n")} - {""}
    return [b for b in change.blocks if shown & {*map(str.strip, change.before.lines[b.old_start : b.old_end])}]


def only_blocks(change: FileChange, blocks: Sequence[Block]) -> FileChange:
    lines = list(change.before.lines)
    for block in reversed(blocks):
        lines[block.old_start : block.old_end] = change.after.lines[block.new_start : block.new_end]
    return FileChange(SCRIPT, SCRIPT, change.before, Text.of("".join(f"{line}\n" for line in lines)))


def shortest_reply(change: FileChange) -> str:
    """Hunks without context, and with line numbers only if they are needed. Empty if neither applies."""
    for numbered in (False, True):
        short = _bare_hunks(change, numbered=numbered)
        with suppress(PatchError):
            if apply_reply({SCRIPT: change.before.joined}, short).changes == {SCRIPT: change.after.joined}:
                return short
    return ""


def _bare_hunks(change: FileChange, *, numbered: bool) -> str:
    lines = []
    for block in change.blocks:
        old, new = (
            change.before.lines[block.old_start : block.old_end],
            change.after.lines[block.new_start : block.new_end],
        )
        places = f" -{block.old_start + bool(old)},{len(old)} +{block.new_start + bool(new)},{len(new)} @@"
        lines += [f"@@{places}" if numbered else "@@", *("-" + line for line in old), *("+" + line for line in new)]
    return "\n".join(lines) + "\n"
