"""Upgrades that need more than one row: the rest of the file tells what a row of release 0.1 left out."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

_TESTED_OUTCOMES = ("resolved", "unresolved", "diverged", "timed_out", "cheated")


def with_run_column(scores: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """Yield one file's scores. Where `run` is missing, the first outcome that shows whether tests ran fills it in."""
    undecided: list[Mapping[str, Any]] = []
    were_run: bool | None = None
    for score in scores:
        if score.get("run") is not None:
            yield score
            continue
        undecided.append(score)
        if score["outcome"] in (*_TESTED_OUTCOMES, "scored"):
            were_run = score["outcome"] != "scored"
        if were_run is not None:
            yield from ({**waiting, "run": were_run} for waiting in undecided)
            undecided.clear()
    yield from undecided


def feedback_sent(event: Mapping[str, Any], memory: str) -> str:
    """What the model was told after an attempt. Without `sent`, it is all that the run's `memory` could have told."""
    if "sent" in event:
        return str(event["sent"])
    feedback = str(event.get("feedback") or "")
    if memory == "full" or event["kind"] == "tests":
        return feedback
    is_error = event.get("outcome") != "failing" or "ERROR" in feedback
    return feedback if memory == "errors" and is_error else ""
