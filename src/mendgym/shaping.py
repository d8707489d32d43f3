"""From an outcome and a similarity to the number that a trainer sees."""

import math
from dataclasses import dataclass, fields

from mendgym.defaults import DefaultFloat, is_given


@dataclass(frozen=True, kw_only=True)
class Shaping:
    """`similarity ** power + exact_bonus - repair_cost * repairs`, or `-format_penalty` for an unusable reply."""

    power: float = DefaultFloat(1.0)
    exact_bonus: float = DefaultFloat(0.0)
    """Added when the similarity is exactly 1. With 1.0, an exact match pays 2.0."""
    format_penalty: float = DefaultFloat(0.1)
    repair_cost: float = DefaultFloat(0.0)
    """Taken off for each repair, down to 0, so that a patch that applies never ranks below one that does not."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not math.isfinite(value) or value < 0 or (field.name == "power" and value == 0):
                least = "above" if field.name == "power" else "from"
                raise ValueError(f"{field.name} must be a finite number {least} 0, not {value}")

    @property
    def is_chosen(self) -> bool:
        """Whether the user set any of these, even to its default."""
        return any(map(is_given, vars(self).values()))

    def resolved_reward(self, similarity: float, repairs: int) -> float:
        """The reward of a patch that passed its check. It is at least 0.75."""
        return round(max(0.75, 1 - self.repair_cost * repairs) + self._bonus(similarity), 6)

    def unresolved_reward(self, similarity_reward: float, progress: float) -> float:
        """The reward of one that failed. It is at most 0.5. `progress` is the share of the tests' work that is done."""
        return round((min(1.0, similarity_reward) + progress) / 4, 6)

    @property
    def cheating_reward(self) -> float:
        return min(-1.0, -2 * self.format_penalty)

    def reward(self, similarity: float, repairs: int = 0) -> float:
        """The reward of a patch that applied."""
        earned = math.pow(similarity, self.power) + self._bonus(similarity)
        return round(max(0.0, earned - self.repair_cost * repairs), 6)

    def _bonus(self, similarity: float) -> float:
        return self.exact_bonus if similarity == 1 else 0.0
