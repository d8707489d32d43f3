"""Tell a model what its earlier attempts taught, within a token budget."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mendgym.patch.model import clip
from mendgym.policy.model import Message
from mendgym.prompts.attempts import Attempt, Expectation, Finding
from mendgym.prompts.excerpts import estimate_tokens, fit_text

MEMORIES = ("none", "errors", "full")
_SHOWN_FAILURES, _MESSAGE_TOKENS, _PATCH_TOKENS = 4, 400, 1_000
_NOISE = (
    (re.compile(r"""/[^\s"'(]*/(?:site-packages|dist-packages|mendgym[^/\s]*/work)/"""), ""),
    (re.compile(r"""/tmp/[^\s"':,)]+"""), "<tmp>"),
    (re.compile(r" in \d+\.\d+s(?: \([\d:]+\))?| at 0x[0-9a-f]+"), ""),
    (re.compile(r"(?m)^ +[~^]+\n"), ""),
    # The frames of the test runner itself.
    (
        re.compile(
            r'(?m)^(?:  File "[^"]*(?:/unittest/|_pytest/|pluggy/|importlib)[^"]*".*'
            r"|\S*(?:_pytest|pluggy|importlib)/\S+:\d+: in .*)\n(?:    .*\n)*"
        ),
        "",
    ),
)


class Exchange(NamedTuple):
    """An earlier answer and what it was told, whole and in a line."""

    answer: str
    feedback: str
    brief: str


def clean(text: str) -> str:
    """Without temporary paths, timings and addresses, which differ on every run and teach nothing."""
    for pattern, replacement in _NOISE:
        text = pattern.sub(replacement, text)
    return text.strip()


def shown_message(message: str) -> str:
    return fit_text(clean(message), _MESSAGE_TOKENS, estimate_tokens)


def feedback(attempt: Attempt, memory: str = "full") -> str:
    """With "errors", only what kept the patch or a test from running."""
    if attempt.repeats:
        earlier = feedback(attempt.repeats, memory)
        same = f"This gives the same result as attempt {attempt.repeats.number}, so it was not run again."
        return earlier and f"{same} Try something else.\n{earlier}"
    if attempt.error:
        return attempt.error
    failures = [f for f in attempt.failures if memory == "full" or f.result.status in ("error", "missing")]
    # One of each role first, and one for each message: an import error fails every test in the same words.
    distinct = list({(f.expected, f.result.message or f.result.id): f for f in reversed(failures)}.values())[::-1]
    firsts = list({f.expected: f for f in reversed(distinct)}.values())[::-1]
    shown = [*firsts, *(f for f in distinct if f not in firsts)][:_SHOWN_FAILURES]
    parts = [_explained(finding, memory) for finding in shown]
    if others := [finding.result.id for finding in failures if finding not in shown]:
        parts.append(f"{len(others)} more: {clip(', '.join(others), 300)}")
    return "\n\n".join(filter(None, [*parts, attempt.note if parts else ""]))


def _explained(finding: Finding, memory: str) -> str:
    test, status, message = finding.result
    if finding.expected is Expectation.PASS_TO_FAIL and status == "passed":
        return f"{test} still passes. It asserts today's wrong behaviour, so the patch has not changed that behaviour."
    if memory == "errors":
        return f"{test} ended in an ERROR:\n{shown_message(message)}".strip()
    if finding.is_further:
        what = "gets further, so keep these changes in your next diff. Now it fails otherwise"
    elif status in ("error", "missing"):
        what = "ended in an ERROR"
    else:
        passed_before = finding.expected is Expectation.PASS_TO_PASS
        what = "passed before, and the patch breaks it" if passed_before else "still does not pass"
    return f"{test} {what}:\n{shown_message(message)}\n{finding.evidence.text}".strip()


def shown_code(code: str) -> str:
    return fit_text(code, _PATCH_TOKENS, estimate_tokens)


def patch_exchange(attempt: Attempt, told: str) -> Exchange:
    answer = f"```diff\n{attempt.patch}```" if attempt.changes else attempt.reply or "(no reply)"
    edits = " ".join(line[0] + line[1:].strip() for change in attempt.changes for line in change.changed_lines)
    if attempt.repeats:
        result = f"repeated attempt {attempt.repeats.number}"
    elif attempt.error:
        result = clip(attempt.error.partition("\n")[0], 120)
    else:
        failed = clip(", ".join(finding.result.id for finding in attempt.failures), 120)
        result = f"failed {failed}" if attempt.failures else "passed"
        result += ", but got further" if any(finding.is_further for finding in attempt.failures) else ""
    brief = f"Attempt {attempt.number} ({clip(edits, 160) or 'no patch'}): {result}"
    return Exchange(shown_code(answer), told, brief)


def patch_exchanges(attempts: Sequence[Attempt], memory: str) -> list[Exchange]:
    told = ((attempt, feedback(attempt, memory)) for attempt in attempts if memory != "none")
    return [patch_exchange(attempt, f"Attempt {attempt.number}: {text}") for attempt, text in told if text]


def recall(exchanges: Sequence[Exchange], budget: int) -> tuple[str, list[Message]]:
    """The older exchanges as a summary, and as many recent ones as fit as a conversation. The last is always there."""
    messages: list[Message] = []
    older = list(exchanges)
    while older:
        answer, told, _ = older[-1]
        reserved = min(budget // 3, sum(estimate_tokens(exchange.brief) + 1 for exchange in older[:-1]))
        if estimate_tokens(answer + told) > budget - reserved:
            if messages:
                break
            told = fit_text(told, (budget - reserved) * 2 // 3, estimate_tokens)
            answer = fit_text(answer, budget - reserved - estimate_tokens(told), estimate_tokens)
        budget -= estimate_tokens(answer + told)
        messages[:0] = [{"role": "assistant", "content": answer}, {"role": "user", "content": told}]
        older.pop()
    summary = fit_text("\n".join(exchange.brief for exchange in older), budget, estimate_tokens)
    return summary and f"\nYour earlier attempts, in short:\n{summary}\n", messages
