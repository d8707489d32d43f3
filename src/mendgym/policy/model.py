"""What a model is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypedDict

from mendgym.errors import MendgymError


class PolicyError(MendgymError):
    """The model could not be asked. A bad or empty reply is not this."""


class ContextOverflowError(PolicyError):
    """The prompt and the reply's allowance do not fit the model's context."""


class Message(TypedDict):
    role: str
    content: str


@dataclass(frozen=True, kw_only=True)
class Sampling:
    temperature: float
    max_tokens: int
    n: int = 1
    seed: int = 0


@dataclass(frozen=True)
class Completion:
    text: str
    reasoning: str = ""
    cut_off: bool = False


@dataclass(frozen=True)
class Response:
    completions: Sequence[Completion]
    """At least one, and at most `n`: some servers ignore it."""
    prompt_tokens: int
    completion_tokens: int


class Policy(Protocol):
    """Thread-safe."""

    name: str

    def complete(self, messages: Sequence[Message], sampling: Sampling) -> Response: ...


def user_prompt(text: str) -> list[Message]:
    return [{"role": "user", "content": text}]
