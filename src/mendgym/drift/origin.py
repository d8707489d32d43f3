"""How a drift task came about."""

from typing import NamedTuple

from mendgym.task import Task


class Origin(NamedTuple):
    """A task's row holds these as further columns. Those that it lacks are empty."""

    category: str
    proposal: str  # as JSON
    plausibility: float
    edit: str  # what the proposal comes to

    @classmethod
    def of(cls, task: Task) -> "Origin":
        get = task.extra.get
        proposal = str(get("proposal") or "")
        return cls(str(get("category") or ""), proposal, get("plausibility") or 0.0, str(get("edit") or proposal))
