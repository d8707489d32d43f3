"""What passes between the self-play loop and the model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from mendgym.policy.model import Completion, Message, Prompt
from mendgym.task import Task

_SIGNAL = 1e-6


class ToolPrompt(list[Message]):
    """A prompt that offers tools, which the chat template writes out."""

    def __init__(self, messages: Sequence[Message], tools: list[Any]) -> None:
        super().__init__(messages)
        self.tools = tools


@dataclass(frozen=True)
class Rollout(Completion):
    tokens: tuple[int, ...] = ()
    """As they were sampled: the text, tokenized again, may give others."""
    logprobs: tuple[float, ...] = ()
    """The sampler's own, if it is not the model that is trained."""


class Sampler(Protocol):
    def __call__(self, role: str, prompts: Sequence[Prompt], n: int, *, seed: str | None) -> list[list[Rollout]]:
        """`n` replies to each prompt. Without a seed they are greedy."""


@dataclass(frozen=True)
class Sample:
    reply: Rollout
    reward: float | None = None
    outcome: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    """For the run log."""


@dataclass(frozen=True, kw_only=True)
class Group:
    """One role's replies to one prompt. They are only ever compared with each other."""

    prompt: Prompt
    samples: Sequence[Sample]
    name: str = ""
    source: str = ""
    category: str = ""
    task: Task | None = None

    @property
    def scored(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.reward is not None]

    @property
    def has_signal(self) -> bool:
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
