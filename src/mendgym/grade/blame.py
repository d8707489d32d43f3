"""Decide whose fault a failure is. A model's mistake is returned, so whatever is raised is the task's fault or ours."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from mendgym.errors import DataError, MendgymError
from mendgym.kinds.judge import GoldFailsError
from mendgym.sandbox.model import OutageError
from mendgym.task import Task
from mendgym.verdict import Outcome, Verdict, unscored

_PAUSES_S = (0.05, 0.5)


def verdict_or_fault(task: Task, grade: Callable[[], Verdict]) -> Verdict:
    """Call `grade`, and call it again after an outage. If it still raises, give a verdict with no reward."""
    try:
        for pause_s in _PAUSES_S:
            with suppress(OutageError, OSError):
                return grade()
            time.sleep(pause_s)
        return grade()
    except Exception as error:  # not even a bug of ours may cost the rest of the batch
        return fault_verdict(task, error)


def fault_verdict(task: Task, error: Exception) -> Verdict:
    if isinstance(error, DataError):
        return unscored(Outcome.BAD_INPUT, error)
    if isinstance(error, GoldFailsError):
        return replace(unscored(Outcome.ERROR, f"task {task.id}: {error}"), results=error.results)
    if isinstance(error, MendgymError | OSError):
        return unscored(Outcome.ERROR, f"task {task.id}: {error}")
    return unscored(Outcome.ERROR, f"a bug in mendgym: {error!r}")
