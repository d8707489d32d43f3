"""Validate a task of any kind, and tell a bad task from one that only lacks its clone."""

from mendgym.candidates import NEEDS_CLONE, Skip
from mendgym.errors import DataError
from mendgym.grade.settings import Settings
from mendgym.kinds.judge import Judge
from mendgym.kinds.plan import CLONE_ADVICE, MissingCloneError, require_clone
from mendgym.task import Task

_NOTHING_TO_RUN = "nothing to run"


def validate(task: Task, judge: Judge, settings: Settings, repeats: int) -> Task | Skip:
    if (reason := task.extra.get("similarity_only")) and not (task.runtime.runner or settings.choices.path):
        return Skip("only similarity works", str(reason))
    try:
        result = judge.validate(settings.prepared(task), repeats)
    except MissingCloneError:
        raise
    except DataError as error:
        result = Skip(_NOTHING_TO_RUN, str(error))
    if isinstance(result, Task):
        return result
    require_clone(task)  # it may have gone while the tests ran
    tests_ran_in_image = task.runtime.workdir and result.reason != _NOTHING_TO_RUN
    if task.base_commit and not (task.clone or tests_ran_in_image):
        return Skip(NEEDS_CLONE, f"{task.id}: {result.reason}. {CLONE_ADVICE}\n{result.detail}")
    return result
