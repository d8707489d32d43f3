"""Have a model reword a statement. It sees only the statement, so it cannot give the fix or its place away."""

import re
from dataclasses import replace

from mendgym.mining.changes import leaks_fix
from mendgym.patch.extract import after_reasoning
from mendgym.patch.model import PatchError
from mendgym.policy.model import Policy, PromptError, Sampling, user_prompt
from mendgym.task import Task

_CODE_BLOCK = re.compile(r"(?ms)^(`{3,})\w*\n(.*?)\n\1$")
_PROMPT = """\
Here is a bug report for {repo} that a program wrote.

<report>
{statement}</report>

Write it again as a user of the project would: a title, what they were doing, what happened and what they expected. \
Keep every code block exactly as it is. Do not guess at the cause or the fix. Reply with the report alone.
"""


def with_better_statement(task: Task, policy: Policy, sampling: Sampling) -> Task:
    """The task stays as it is if the model loses a code block, or guesses a line of the fix."""
    prompt = user_prompt(_PROMPT.format(repo=task.repo, statement=task.statement))
    try:
        completion, *_ = policy.complete(prompt, sampling).completions
        written = re.sub(r"</?report>", "", after_reasoning(completion.text)).strip()
    except (PromptError, PatchError):
        return task
    is_whole = all(code in written for _, code in _CODE_BLOCK.findall(task.statement)) and not completion.cut_off
    if not is_whole or leaks_fix(written, task.gold):
        return task
    return replace(task, statement=f"{written}\n", extra={**task.extra, "statement_source": "model"})
