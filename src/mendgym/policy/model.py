"""What a model is asked, and what it answers."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, Protocol, TypedDict

from mendgym.errors import MendgymError

Tools = Sequence[Mapping[str, Any]]  # in OpenAI's format


class PolicyError(MendgymError):
    """The model could not be asked. A bad or empty reply is not this."""


class PromptError(PolicyError):
    """This prompt got no answer, though others may."""


class ContextOverflowError(PromptError):
    """The prompt and the reply's allowance do not fit the model's context."""


class Message(TypedDict):
    """In OpenAI's chat format."""

    role: str
    content: str
    tool_calls: NotRequired[Sequence[Mapping[str, Any]]]
    tool_call_id: NotRequired[str]


@dataclass(frozen=True, kw_only=True)
class Sampling:
    temperature: float
    max_tokens: int
    n: int = 1
    seed: int = 0
    tools: Tools = ()


@dataclass(frozen=True)
class Completion:
    text: str
    reasoning: str = ""
    cut_off: bool = False
    tool_calls: Sequence[Mapping[str, Any]] = ()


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


def text_of(message: Message) -> str:
    """All that the model reads of it."""
    return message["content"] + "".join(json.dumps(call.get("function")) for call in message.get("tool_calls", ()))
