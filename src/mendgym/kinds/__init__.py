"""The kinds of task, and all that differs between them.

There are two. A repository task is judged by hidden tests, and a script task by whether the repaired script trains as
it should. Code outside this package gets a task's `TaskKind` from `task_kind`, and asks it for what it needs. It never
tests which kind it has.
"""

from mendgym.errors import DataError
from mendgym.kinds.model import TaskKind
from mendgym.kinds.problem import Problem
from mendgym.kinds.repository.kind import RepositoryKind
from mendgym.kinds.script.kind import ScriptKind
from mendgym.task import RUNNERS, Runtime, Task

_BY_RUNNER: dict[str, TaskKind] = {"training": ScriptKind()}
_OTHERWISE = RepositoryKind()

TEST_RUNNERS = tuple(runner for runner in RUNNERS if runner not in _BY_RUNNER)
"""The runners that a repository's tests can have."""


def task_kind(runtime: Runtime) -> TaskKind:
    return _BY_RUNNER.get(runtime.runner, _OTHERWISE)


def problem_of(task: Task) -> Problem:
    """What a model may see of the task. Raises `DataError` if it has no files."""
    require_files(task)
    return task_kind(task.runtime).problem(task)


def require_files(task: Task) -> None:
    if not (task.files or task.clone):
        raise DataError(f"task {task.id}: it has no files to work on. Pass --clones.")
