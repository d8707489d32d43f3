"""What a model is asked, and what it answers."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NotRequired, Protocol, TypedDict, cast

from mendgym.errors import MendgymError
from mendgym.patch.text import as_unicode

Tools = Sequence[Mapping[str, Any]]  # in OpenAI's format
# What some servers add to a reply or to a call, and need to get back with it: DeepSeek the first, Gemini the second,
# and OpenRouter and LiteLLM the others, for the models behind them.
ECHOED_FIELDS = ("reasoning_content", "extra_content", "reasoning_details", "thinking_blocks")


class PolicyError(MendgymError):
    """The model could not be asked. A bad or empty reply is not this."""


class PromptError(PolicyError):
    """This prompt got no answer, though others may."""


class ContextOverflowError(PromptError):
    """The prompt and the reply's allowance do not fit the model's context."""


class Message(TypedDict):
    """In OpenAI's chat format. A reply may have any of the `ECHOED_FIELDS`."""

    role: str
    content: str
    tool_calls: NotRequired[Sequence[Mapping[str, Any]]]
    tool_call_id: NotRequired[str]
    reasoning_content: NotRequired[str]


Prompt = Sequence[Message]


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
    echoed: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Those of the `ECHOED_FIELDS` that the reply came with."""

    @property
    def message(self) -> Message:
        """The reply as it extends a conversation."""
        message = cast(Message, {"role": "assistant", "content": self.text, **self.echoed})
        if self.tool_calls:
            message["tool_calls"] = [*self.tool_calls]
        return message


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
    return [{"role": "user", "content": as_unicode(text)}]


def in_unicode(messages: Sequence[Message]) -> list[Message]:
    """With contents that are valid UTF-8, whatever files they quote."""
    return [{**message, "content": as_unicode(message["content"])} for message in messages]


def text_of(message: Message) -> str:
    """All that the model reads of it."""
    calls = "".join(json.dumps(call.get("function")) for call in message.get("tool_calls", ()))
    reasoning = message.get("reasoning_content", "") if calls else ""
    return message["content"] + calls + reasoning
