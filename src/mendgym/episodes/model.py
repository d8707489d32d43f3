"""What every episode offers to whoever drives it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from mendgym.kinds.model import PromptSettings
from mendgym.policy.model import Completion, Message
from mendgym.verdict import Verdict

PROTOCOLS = ("tools", "text")


@dataclass(frozen=True, kw_only=True)
class EpisodeSettings(PromptSettings):
    attempts: int = 1
    memory: str = "full"


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    protocol: str = "text"
    """Or "tools". It decides what the prompt asks for; a reply is understood in either."""
    turns: int = 100
    episode_tokens: int = 200_000
    """Of the whole conversation, estimated."""
    command_timeout: float = 60.0
    output_chars: int = 10_000

    def __post_init__(self) -> None:
        if self.protocol not in PROTOCOLS:
            raise ValueError(f"unknown protocol {self.protocol!r}; choose from {', '.join(PROTOCOLS)}")
        if unset := [name for name, value in vars(self).items() if name != "protocol" and not value > 0]:
            raise ValueError(f"{unset[0]} must be above 0")


SINGLE_REPLY = EpisodeSettings()


@dataclass(frozen=True, kw_only=True)
class Step:
    instance_id: str
    role: str
    """Whose reply is wanted next: "drift" or "repair"."""
    prompt: Sequence[Message] = ()
    """On a role's first turn."""
    feedback: str = ""
    messages: Sequence[Message] = ()
    """For an agent: its reply and the feedback, as they extend the conversation."""
    outcome: str = ""
    reward: float | None = None
    generator_reward: float | None = None
    attempts_left: int = 0
    done: bool = False
    verdict: Verdict | None = None
    """For logs. It alone tells of the gold and the hidden tests, so it is never shown to the model."""


class Episode(Protocol):
    """One game, played once and by one thread at a time."""

    def start(self) -> Step:
        """Give the first prompt. Raises `DataError` if the task cannot be played."""

    def step(self, completion: Completion) -> Step:
        """Take the model's reply, and give feedback or the end. Call it until the step is `done`.

        Whatever the model gets wrong is feedback or a reward. If grading fails, the episode ends with no reward.
        """

    def close(self) -> None:
        """Release what it holds, if it is left before its end."""
