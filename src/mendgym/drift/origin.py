"""How a drift task came about."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from mendgym.kinds import check_type
from mendgym.task import Task
from mendgym.toolchains.evidence import Evidence


class Origin(NamedTuple):
    """A task's row holds these as further columns. Those that it lacks are empty."""

    category: str
    proposal: str  # as JSON
    plausibility: float
    versions: Mapping[str, str]
    edit: str  # what the proposal comes to
    evidence: Evidence
    needs_several_turns: bool  # since a run shows only the first of its faults

    @classmethod
    def of(cls, task: Task) -> "Origin":
        get = task.extra.get
        versions = get("versions") if check_type(task.runtime).script else None  # other task sets use that name too
        category, proposal = str(get("category") or ""), str(get("proposal") or "")
        edit, evidence = str(get("edit") or proposal), Evidence.read(get("evidence"))
        several = bool(get("needs_several_turns")) or "\n" in proposal.strip()  # a line for each change
        plausibility = get("plausibility") or 0.0
        return cls(category, proposal, plausibility, json.loads(versions or "{}"), edit, evidence, several)
