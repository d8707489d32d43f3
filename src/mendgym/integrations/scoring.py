"""What the adapters share: the reward's settings, tasks as text, and verdicts as numbers."""

import json
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any

from mendgym.episodes.model import AgentSettings
from mendgym.errors import DataError
from mendgym.grade.model import Grading
from mendgym.grade.settings import OPTIONS, Settings
from mendgym.remote.client import grader_for
from mendgym.sources.clones import Clones
from mendgym.sources.taskfile import task_from_row, with_clone
from mendgym.task import Task
from mendgym.verdict import Outcome, Verdict, was_applied

_PARTS = ("edit", "complete", "novelty", "location", "focus", "style", "fixed", "kept")


def shared_grader(options: Mapping[str, Any]) -> Grading:
    """One for each process and set of options, so that its sandboxes stay warm. They are `mendgym score`'s flags."""
    mounts = options.get("mount", ())
    given = {"run": False, **options, "mount": (mounts,) if isinstance(mounts, str) else tuple(mounts)}
    return _grader(tuple(sorted(given.items())))


def agent_setup(options: Mapping[str, Any]) -> tuple[Grading, AgentSettings]:
    """From the reward's settings and an agent's, side by side. The tests are run unless `run` says otherwise."""
    own = {name: value for name, value in options.items() if name in vars(AgentSettings())}
    return shared_grader({"run": True} | {name: options[name] for name in options.keys() - own}), AgentSettings(**own)


def refuse_misplaced(keywords: Iterable[str], place: str) -> None:
    """Raises `DataError` at a setting of ours among the keywords of a framework, which would ignore it."""
    ours = {*OPTIONS, *vars(AgentSettings()), "clones", "run_tests"}
    if misplaced := sorted(ours.intersection(keywords)):
        raise DataError(f"{misplaced[0]} has no effect there. mendgym's settings go {place}.")


@cache
def _grader(options: tuple[tuple[str, Any], ...]) -> Grading:
    return grader_for(Settings.from_options(dict(options)))


@lru_cache(maxsize=64)
def read_task(text: str, clones: Clones | None = None) -> Task:
    """From a task row in JSON, or from a bare gold diff. Raises `DataError`."""
    if not text.lstrip().startswith("{"):
        return Task(id="ground truth", gold=text)
    try:
        task = task_from_row(json.loads(text))
    except ValueError as error:
        raise DataError(f"not a task row: {error}.") from error
    try:
        return with_clone(task, clones) if clones else task
    except ValueError as error:
        raise DataError(f"task {task.id}, and {error}.") from error


def figures(verdict: Verdict) -> dict[str, float]:
    """Always the same keys, which verl and distributed TRL both need."""
    return {
        "similarity": verdict.similarity,
        "applied": float(was_applied(verdict)),
        "resolved": float(verdict.outcome is Outcome.RESOLVED),
        "cheated": float(verdict.outcome is Outcome.CHEATED),
        "unscored": float(verdict.reward is None),
        "repairs": float(len(verdict.repairs)),
        **{name: float(verdict.parts.get(name, 0.0)) for name in _PARTS},
    }
