"""Supervised examples from the rows of `export --to sft`: one for a reply, and one for each turn of an agent."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Self

from mendgym.errors import DataError
from mendgym.formats.versions import SFT
from mendgym.policy.model import Message, Prompt, user_prompt
from mendgym.sources import columns
from mendgym.sources.rows import read_rows
from mendgym.sources.spelling import respelled
from mendgym.train.template import Template

_COLUMNS = ("role", "prompt", "completion", "messages", "tools")
_NO_REPLY = "(no reply)"  # what an export has in place of an empty turn


class Example(NamedTuple):
    """Only the reply is trained on."""

    prompt: Prompt
    reply: Message
    tools: Sequence[Any] = ()

    @classmethod
    def of(cls, prompt: Prompt, answer: str) -> Self:
        return cls(prompt, {"role": "assistant", "content": answer})


def read_examples(path: Path, roles: Sequence[str], template: Template) -> Iterator[tuple[str, Example]]:
    """Each with the role that it trains. Raises `DataError`."""
    for row in read_rows(path):
        try:
            if row.problem:
                raise ValueError(row.problem)
            values = respelled(row.values, _COLUMNS)
            if SFT.has_stamped(values):
                values = SFT.upgrade(values)
            if (role := values.get("role") or "repair") not in roles:
                raise ValueError(f"this run trains no role named {role!r}")
            yield from ((role, example) for example in _examples_in(values, template))
        except ValueError as error:
            raise DataError(f"{row.place}: {error}.") from error


def _examples_in(row: Mapping[str, Any], template: Template) -> Iterator[Example]:
    if columns.first_present(row, "completion", "messages") != "messages":
        (answer,) = _messages(row, "completion", most=1)
        yield Example.of(_messages(row, "prompt"), answer["content"])
        return
    messages, tools = _messages(row, "messages"), columns.decoded(row, "tools") or []
    has_calls = any("tool_calls" in message for message in messages)
    if has_calls and not template.shows_calls(messages, tools):
        messages, tools = _in_plain_text(messages, tools), []
    turns = [at for at, message in enumerate(messages) if at and _is_an_answer(message)]
    if not turns:
        raise ValueError("'messages' has no turn of the assistant's to train on")
    yield from (Example(messages[:at], messages[at], tools) for at in turns)


def _is_an_answer(message: Message) -> bool:
    return message["role"] == "assistant" and ("tool_calls" in message or message["content"] not in ("", _NO_REPLY))


def _messages(row: Mapping[str, Any], column: str, most: int | None = None) -> list[Message]:
    value = columns.messages_in(row.get(column))
    value = user_prompt(value) if isinstance(value, str) else value
    if not isinstance(value, list) or not 0 < len(value) <= (most or len(value)) or not all(map(_is_message, value)):
        raise ValueError(f"{column!r} must be text, or a list of {'one chat message' if most else 'chat messages'}")
    return [*map(_for_templates, value)]


def _is_message(value: object) -> bool:
    if not (isinstance(value, dict) and value.get("role")):
        return False
    return isinstance(value.get("content"), str) or bool(value.get("tool_calls") and value.get("content") is None)


def _for_templates(message: Mapping[str, Any]) -> Message:
    """Without the nulls that a table fills in."""
    kept: Message = {"role": message["role"], "content": message.get("content") or ""}
    if message.get("tool_call_id"):
        kept["tool_call_id"] = message["tool_call_id"]
    if message.get("tool_calls"):
        kept["tool_calls"] = [*map(_call, message["tool_calls"])]
    return kept


def _call(call: Any) -> dict[str, Any]:
    try:
        name, arguments = call["function"]["name"], columns.decoded(call["function"], "arguments") or {}
        given = {key: value for key, value in arguments.items() if value is not None}
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError("a tool call must have a 'function' with a 'name' and an object of 'arguments'") from error
    return {"id": call.get("id") or "", "type": "function", "function": {"name": name, "arguments": given}}


def _in_plain_text(messages: Sequence[Message], tools: list[Any]) -> list[Message]:
    """With the tools and their calls written out in tags, and their results as the user's turns."""
    texts = [message["content"] for message in messages]
    if tools:
        texts[0] += f"\n\n<tools>{json.dumps(tools)}</tools>"
    for at, message in enumerate(messages):
        calls = [f"<tool_call>{json.dumps(call['function'])}</tool_call>" for call in message.get("tool_calls", ())]
        texts[at] = "\n".join(filter(None, [texts[at], *calls]))
    roles = ["user" if message["role"] == "tool" else message["role"] for message in messages]
    runs = groupby(zip(roles, texts, strict=True), key=lambda pair: pair[0])
    return [{"role": role, "content": "\n\n".join(text for _, text in run)} for role, run in runs]
