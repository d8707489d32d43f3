"""How a drift task came about."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from mendgym.checks import check_type
from mendgym.task import Task


class Origin(NamedTuple):
    """A task's row holds these as further columns. Those that it lacks are empty."""

    category: str
    proposal: str  # as JSON
    plausibility: float
    versions: Mapping[str, str]

    @classmethod
    def of(cls, task: Task) -> "Origin":
        get = task.extra.get
        versions = get("versions") if check_type(task.runtime).script else None  # other task sets use that name too
        category, proposal = str(get("category") or ""), str(get("proposal") or "")
        return cls(category, proposal, get("plausibility") or 0.0, json.loads(versions or "{}"))
