"""What passes between a round of play and the model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from mendgym.episodes.rollout import Request, completion_of
from mendgym.episodes.trajectory import Trajectory, Turn
from mendgym.policy.model import Completion, Prompt
from mendgym.task import Task

_SIGNAL = 1e-6


class Question(NamedTuple):
    """A task for the repair agent, with its first prompt, and where it was drawn from."""

    task: Task
    prompt: Prompt
    source: str


class RoleSampler(Protocol):
    def __call__(self, role: str, requests: Sequence[Request], seed: str | None) -> list[Turn | None]:
        """As a rollout's `Sampler`, with that role's adapter. Without a seed the replies are greedy."""


@dataclass(frozen=True)
class Sample:
    """One episode. A single reply is a trajectory of one turn."""

    trajectory: Trajectory
    reward: float | None = None
    outcome: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    """For the run log."""

    @property
    def reply(self) -> Completion:
        """The last one."""
        return completion_of(self.trajectory.turns[-1])


@dataclass(frozen=True, kw_only=True)
class Group:
    """One role's episodes from one prompt. They are only ever compared with each other."""

    samples: Sequence[Sample]
    prompt: Prompt = ()
    name: str = ""
    source: str = ""
    category: str = ""
    task: Task | None = None

    @property
    def scored(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.reward is not None]

    @property
    def has_signal(self) -> bool:
        """A group whose rewards are all equal gives no gradient."""
        rewards = [sample.reward for sample in self.samples if sample.reward is not None]
        return bool(rewards) and max(rewards) - min(rewards) > _SIGNAL

    @property
    def solve_rate(self) -> float | None:
        return sum(sample.outcome == "resolved" for sample in self.scored) / len(self.scored) if self.scored else None

    def with_rewards(self, rewards: Sequence[float | None]) -> "Group":
        return replace(self, samples=[replace(s, reward=r) for s, r in zip(self.samples, rewards, strict=True)])


class Update(NamedTuple):
    """One optimiser step for one role. Its groups are of one size."""

    role: str
    groups: Sequence[Group]
    learning_rate: float
    supervised: bool = False
