"""The rules of self-play, for scripts and repositories alike. The trainer, the server and verifiers all drive it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mendgym.drift.origin import Origin
from mendgym.drift.reward import proposal_rewards
from mendgym.injector import Brief, Injector, Invalid
from mendgym.policy.model import Completion
from mendgym.task import Task

_RECENT_PROPOSALS = 64


@dataclass(frozen=True)
class SelfPlay:
    """It never calls a model. A driver has the generator's replies judged, has the tasks repaired, and pays."""

    injector: Injector
    formula: str = "mendgym"
    recent: list[str] = field(default_factory=list)
    """What the latest valid proposals came to. Repeating one is paid less."""

    def propose(self, brief: Brief, completion: Completion) -> Task | Invalid:
        if completion.cut_off:
            return Invalid("malformed", "The reply hit the token limit.")
        return self.injector.inject(brief, completion.text)

    def pay(self, made: Sequence[Task | Invalid], solve_rates: Sequence[float | None]) -> list[float | None]:
        """The generator's reward for each proposal. The valid ones join `recent`."""
        rewards = proposal_rewards(made, solve_rates, list(self.recent), self.formula)
        self.recent.extend(Origin.of(task).edit for task in made if isinstance(task, Task))
        del self.recent[:-_RECENT_PROPOSALS]
        return rewards
