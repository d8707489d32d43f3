"""All that one round leaves to the next, but for the weights and the optimiser."""

from dataclasses import dataclass, field

from mendgym.drift.curriculum import Curriculum
from mendgym.task import Task
from mendgym.train.groups import Question


@dataclass
class State:
    curriculum: Curriculum
    seed: int = 0
    round: int = 0
    drawn: dict[str, int] = field(default_factory=dict)
    """How many tasks each set has given."""
    owed: dict[str, float] = field(default_factory=dict)
    """The fraction of a group by which each source is behind its share."""
    recent: list[str] = field(default_factory=list)
    """What the generator's latest valid proposals came to."""
    retries: list[Question] = field(default_factory=list)
    revisits: dict[str, int] = field(default_factory=dict)
    """The id of each task that was seldom repaired, with the round in which it was, oldest first."""
    sometimes_solved: list[Task] = field(default_factory=list)
    """Those of the last round, with the solve rate nearest to a half first."""
    made: list[str] = field(default_factory=list)
    """The ids of the tasks that were made to be like those."""

    def seed_for(self, purpose: str) -> str:
        """Every draw is seeded from this, so there is no generator state for a checkpoint to keep."""
        return f"{self.seed} {self.round} {purpose}"
