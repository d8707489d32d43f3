"""Have a model write a task's statement anew, as the bug report of someone who has not seen the fix."""

import re
from dataclasses import replace

from mendgym.filekinds import is_source
from mendgym.grade.model import Grading
from mendgym.kinds.plan import plan_for, require_targets
from mendgym.mining.statements import spells_out_fix, with_statement
from mendgym.patch.extract import extract_answer
from mendgym.patch.model import PatchError
from mendgym.policy.model import Completion, Message, Policy, Sampling, user_prompt
from mendgym.prompts.excerpts import estimate_tokens, fit_text
from mendgym.prompts.memory import shown_message
from mendgym.solve.settings import AskingSettings
from mendgym.sources.sketch import changed_lines
from mendgym.task import Task

_PROMPT = """\
Write the bug report that a user of {repo} might have filed before this was fixed.

The maintainer's note on the fix:
<note>
{note}
</note>

These checks fail as the code stands:
{failures}

Give a title, what the user did, what happened and what they expected. A short example is welcome. Say nothing of the \
cause, of how to fix it, or of these tests. Reply with only the report.
"""
_TRIES, _SHOWN_FAILURES, _TELLING_CHARS = 3, 3, 12


def as_a_report(task: Task, policy: Policy, grader: Grading, settings: AskingSettings) -> Task:
    """If no report passes the check, the statement stays, and `rewrite_failed` says why."""
    grader.require_fit(task)
    suite = plan_for(grader.settings.prepared(task)).suite
    require_targets(task, suite)
    run = grader.run_suite(suite)
    failing = [result for result in map(run.result_of, task.fail_to_pass) if result.status != "passed"]
    shown = "\n\n".join(shown_message(result.message or run.output) for result in failing[:_SHOWN_FAILURES])
    note = fit_text(task.statement, settings.prompt_tokens // 2, estimate_tokens)
    messages, fault = user_prompt(_PROMPT.format(repo=task.repo or "this project", note=note, failures=shown)), ""
    for number in range(_TRIES):
        sampling = Sampling(
            temperature=settings.temperature, max_tokens=settings.reply_tokens, seed=settings.seed + number
        )
        report = _answer(policy.complete(messages, sampling).completions[0])
        if not (fault := _fault(task, report)):
            about = {"original_statement": task.statement, "statement_source": f"written by {policy.name}"}
            return with_statement(replace(task, extra={**task.extra, **about, "leaks_fix": False}), report)
        messages += [
            Message(role="assistant", content=report),
            Message(role="user", content=f"{fault} Write it again."),
        ]
    return replace(task, extra={**task.extra, "rewrite_failed": fault})


def _answer(completion: Completion) -> str:
    try:
        return "" if completion.cut_off else extract_answer(completion.text)[0].strip()
    except PatchError:
        return ""


def _fault(task: Task, report: str) -> str:
    if not report:
        return "The report is empty or cut off."
    squeezed = "".join(report.split())
    lines = {(line[0], "".join(line[1:].split())) for path, line in changed_lines(task.gold) if is_source(path)}
    new = (code for sign, code in lines if sign == "+" and ("-", code) not in lines and re.search(r"[=(+*]", code))
    if any(len(code) >= _TELLING_CHARS and code.removeprefix("return") in squeezed for code in new):
        return "The report holds a line of the fix."
    return "The report says how to fix the code." if spells_out_fix(replace(task, statement=report, extra={})) else ""
