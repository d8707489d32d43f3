"""What the adapters share: the reward's settings, tasks as text, and verdicts as numbers."""

import json
from dataclasses import dataclass
from functools import cache, lru_cache

from mendgym.errors import DataError
from mendgym.grade.grader import Grader
from mendgym.grade.judge import Judge
from mendgym.grade.shaping import Shaping
from mendgym.sandbox.model import Limits
from mendgym.sources.taskfile import task_from_row
from mendgym.task import Task
from mendgym.verdict import Outcome, Verdict

_PARTS = ("content", "location", "focus", "style", "fixed", "kept")


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """Each is the flag of `mendgym score` with the same name. Plain values, so that any trainer's config holds them."""

    run: bool = False
    strict: bool = False
    power: float = Shaping.power
    exact_bonus: float = Shaping.exact_bonus
    format_penalty: float = Shaping.format_penalty
    repair_cost: float = Shaping.repair_cost
    rules: str = Grader.rules
    sandbox: str = Grader.sandbox
    python: str = ""
    image: str = ""
    mount: tuple[str, ...] = ()
    timeout: float = Limits.timeout_s
    memory_mb: int = Limits.memory_mb
    disk_mb: int = Limits.disk_mb
    processes: int = Limits.processes

    def __post_init__(self) -> None:
        object.__setattr__(self, "mount", (self.mount,) if isinstance(self.mount, str) else tuple(self.mount))
        grader_for(self)  # a bad value is found before training starts

    @property
    def judge(self) -> Judge:
        grader = grader_for(self)
        return Judge(grader.shaping, self.strict, grader=grader if self.run else None)


@cache
def grader_for(scoring: Scoring) -> Grader:
    """One for each process, so that its sandboxes stay warm."""
    return Grader(
        sandbox=scoring.sandbox,
        python=scoring.python,
        image=scoring.image,
        mounts=scoring.mount,
        limits=Limits(
            timeout_s=scoring.timeout, memory_mb=scoring.memory_mb, disk_mb=scoring.disk_mb, processes=scoring.processes
        ),
        rules=scoring.rules,
        shaping=Shaping(
            power=scoring.power,
            exact_bonus=scoring.exact_bonus,
            format_penalty=scoring.format_penalty,
            repair_cost=scoring.repair_cost,
        ),
        strict=scoring.strict,
    )


@lru_cache(maxsize=64)
def read_task(text: str) -> Task:
    """From a task row in JSON, or from a bare gold diff. Raises `DataError`."""
    if not text.lstrip().startswith("{"):
        return Task(id="ground truth", gold=text)
    try:
        return task_from_row(json.loads(text))
    except ValueError as error:
        raise DataError(f"not a task row: {error}.") from error


def figures(verdict: Verdict) -> dict[str, float]:
    """Always the same keys, which verl and distributed TRL both need."""
    return {
        "similarity": verdict.similarity,
        "applied": float(bool(verdict.patch or verdict.from_diffs)),
        "resolved": float(verdict.outcome is Outcome.RESOLVED),
        "cheated": float(verdict.outcome is Outcome.CHEATED),
        "unscored": float(verdict.reward is None),
        "repairs": float(len(verdict.repairs)),
        **{name: float(verdict.parts.get(name, 0.0)) for name in _PARTS},
    }
