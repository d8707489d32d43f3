"""The rules of self-play, for scripts and repositories alike. The trainer, the server and verifiers all drive it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mendgym.drift.origin import Origin
from mendgym.drift.plausibility import REALLY_REMOVED
from mendgym.drift.reward import proposal_rewards
from mendgym.injector import Brief, Injector, Invalid
from mendgym.policy.model import Completion
from mendgym.sources.sketch import changed_lines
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
        made = self.injector.inject(brief, completion.text)
        if isinstance(made, Task) and _only_adds_something_made_up(made):
            return Invalid("implausible", "It only adds a line, with a name that no known release had.")
        return made

    def pay(self, made: Sequence[Task | Invalid], solve_rates: Sequence[float | None]) -> list[float | None]:
        """The generator's reward for each proposal. The valid ones join `recent`."""
        rewards = proposal_rewards(made, solve_rates, list(self.recent), self.formula)
        self.recent.extend(Origin.of(task).edit for task in made if isinstance(task, Task))
        del self.recent[:-_RECENT_PROPOSALS]
        return rewards


def _only_adds_something_made_up(task: Task) -> bool:
    """Such a breakage is the easiest to make, and it teaches the repair agent to delete whatever line fails."""
    signs = {line[0] for _, line in changed_lines(task.gold)}
    return signs == {"-"} and Origin.of(task).plausibility < REALLY_REMOVED
