"""What every episode offers to whoever drives it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from mendgym.episodes.excerpts import estimate_tokens
from mendgym.policy.model import Completion, Message
from mendgym.verdict import Verdict


@dataclass(frozen=True, kw_only=True)
class EpisodeSettings:
    attempts: int = 1
    prompt_tokens: int = 8_000
    count_tokens: Callable[[str], int] = estimate_tokens
    compact: bool = False
    memory: str = "full"


SINGLE_REPLY = EpisodeSettings()


@dataclass(frozen=True, kw_only=True)
class Step:
    instance_id: str
    role: str
    """Whose reply is wanted next: "drift" or "repair"."""
    prompt: Sequence[Message] = ()
    """On a role's first turn."""
    feedback: str = ""
    outcome: str = ""
    reward: float | None = None
    generator_reward: float | None = None
    attempts_left: int = 0
    done: bool = False
    verdict: Verdict | None = None
    """For logs. It alone tells of the gold and the hidden tests, so it is never shown to the model."""


class Episode(Protocol):
    """Used once."""

    def start(self) -> Step: ...

    def step(self, completion: Completion) -> Step: ...
