"""Break a script, then repair it. The generator is paid by how the repairs go."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mendgym.drift.lab import Lab
from mendgym.drift.origin import Origin
from mendgym.drift.prompts import generator_prompt
from mendgym.drift.proposal import Invalid
from mendgym.drift.reward import proposal_rewards
from mendgym.episodes.model import SINGLE_REPLY, EpisodeSettings, Step
from mendgym.episodes.replies import ReplyEpisode
from mendgym.policy.model import Completion, user_prompt
from mendgym.task import Task
from mendgym.verdict import Outcome

_RECENT_PROPOSALS = 64


class Brief(NamedTuple):
    """What the generator is asked to break."""

    name: str
    script: str
    category: str
    prompt: str

    @classmethod
    def of(cls, name: str, script: str, category: str, lab: Lab) -> "Brief":
        return cls(
            name, script, category, generator_prompt(script, category, lab.versions, side=lab.side, changes=lab.changes)
        )


@dataclass
class Payroll:
    """Remembers what the latest valid proposals came to, to pay less for repeating them."""

    formula: str = "mendgym"
    recent: list[str] = field(default_factory=list)

    def pay(self, made: Sequence[Task | Invalid], solve_rates: Sequence[float | None]) -> list[float | None]:
        rewards = proposal_rewards(made, solve_rates, list(self.recent), self.formula)
        self.recent += [Origin.of(task).edit for task in made if isinstance(task, Task)]
        del self.recent[:-_RECENT_PROPOSALS]
        return rewards


class Breaking:
    """`step` plays it through. A driver that samples many repairs calls `propose`, then `repair` for each, and pays."""

    def __init__(
        self, brief: Brief, lab: Lab, settings: EpisodeSettings = SINGLE_REPLY, payroll: Payroll | None = None
    ) -> None:
        self._brief, self._lab, self._settings, self._payroll = brief, lab, settings, payroll or Payroll()
        self._under_way: tuple[Task, ReplyEpisode] | None = None

    def start(self) -> Step:
        return Step(instance_id=self._brief.name, role="drift", prompt=user_prompt(self._brief.prompt), attempts_left=1)

    def step(self, completion: Completion) -> Step:
        if self._under_way:
            return self._repair_step(*self._under_way, completion)
        made = self.propose(completion)
        if isinstance(made, Task):
            self._under_way = made, self.repair(made)
            return replace(self._under_way[1].start(), outcome="valid")
        (earned,) = self._payroll.pay([made], [None])
        ended = Step(instance_id=self._brief.name, role="drift", outcome=made.reason, feedback=made.detail, done=True)
        return replace(ended, reward=earned, generator_reward=earned)

    def close(self) -> None:
        pass

    def propose(self, completion: Completion) -> Task | Invalid:
        if completion.cut_off:
            return Invalid("malformed", "The reply hit the token limit.")
        name, script, category, _ = self._brief
        return self._lab.inject(script, completion.text, category=category, name=name)

    def repair(self, made: Task) -> ReplyEpisode:
        return ReplyEpisode(made, self._lab.grader, self._settings)

    def _repair_step(self, made: Task, repair: ReplyEpisode, completion: Completion) -> Step:
        step = repair.step(completion)
        if not step.done:
            return step
        # The likeliest solve rate, given the attempts that a first success took.
        rate = 1 / (self._settings.attempts - step.attempts_left) if step.outcome == Outcome.RESOLVED else 0.0
        (earned,) = self._payroll.pay([made], [None if step.reward is None else rate])
        return replace(step, generator_reward=earned)
