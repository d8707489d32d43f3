"""A conversation in the form that servers take back. One bad reply must not spoil every later request."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from mendgym.patch.text import as_unicode
from mendgym.policy.model import ECHOED_FIELDS, Message

Json = dict[str, Any]

_REASONING = "reasoning_content"
NO_REPLY, _NO_REASONING = "(no reply)", "(not kept)"
_TOOL_NAME = re.compile(r"[\w-]{1,64}", re.A)


class History:
    """Writes the messages for one server, and learns from its refusals which fields it needs or cannot take.

    The echoed fields go back only with tools, since that is where servers need them, and they are long.
    """

    def __init__(self) -> None:
        self._refused: set[str] = set()
        self._needs_reasoning = False

    def sendable(self, messages: Sequence[Message], *, with_tools: bool) -> list[Json]:
        return [self._sendable(message, with_tools) for message in messages]

    def learn(self, refusal: str, sent: Sequence[Json]) -> bool:
        """Take note of what a server said against these messages. Returns whether to send them anew."""
        replies = [message for message in sent if message["role"] == "assistant"]
        lacks_reasoning = not all(reply.get(_REASONING) for reply in replies)
        if _REASONING in refusal and lacks_reasoning and _REASONING not in self._refused:
            self._needs_reasoning = True
            return True
        parts = [*replies, *(call for reply in replies for call in reply.get("tool_calls", ()))]
        unwanted = {name for name in ECHOED_FIELDS if name in refusal and any(name in part for part in parts)}
        self._refused |= unwanted
        return bool(unwanted)

    def _sendable(self, message: Message, with_tools: bool) -> Json:
        sent = well_formed(message)
        if message["role"] != "assistant":
            return sent
        if with_tools:
            sent |= self._echoed(message)
        if self._needs_reasoning and _REASONING not in self._refused:
            sent[_REASONING] = as_unicode(message.get("reasoning_content") or _NO_REASONING)
        for call, original in zip(sent.get("tool_calls", ()), message.get("tool_calls", ()), strict=True):
            call |= self._echoed(original)
        if sent.get("tool_calls") and not sent["content"].strip():
            sent["content"] = None  # Anthropic refuses an empty text, even beside calls
        return sent

    def _echoed(self, part: Mapping[str, Any]) -> Json:
        fields = {name: part[name] for name in ECHOED_FIELDS if name in part and name not in self._refused}
        return json_in_unicode(fields)


def json_in_unicode(value: Json) -> Json:
    """A copy whose texts are valid UTF-8, though a program may have cut one in the middle of a character."""
    mended: Json = json.loads(as_unicode(json.dumps(value, ensure_ascii=False)))
    return mended


def well_formed(message: Message) -> Json:
    """In valid UTF-8, with no empty reply, with a JSON object for each call's arguments, and without echoed fields."""
    formed: Json = {name: value for name, value in message.items() if name not in ECHOED_FIELDS}
    formed["content"] = as_unicode(message["content"])
    if calls := message.get("tool_calls"):
        formed["tool_calls"] = [_well_formed_call(call) for call in calls]
    elif message["role"] == "assistant" and not message["content"].strip():
        formed["content"] = NO_REPLY
    return formed


def _well_formed_call(call: Mapping[str, Any]) -> Json:
    function = call["function"] if isinstance(call.get("function"), Mapping) else {}
    name = function.get("name")
    if not (isinstance(name, str) and _TOOL_NAME.fullmatch(name)):
        name = "unknown"
    arguments = as_json_object(function.get("arguments"))
    return {"id": call.get("id", ""), "type": "function", "function": {"name": name, "arguments": arguments}}


def as_json_object(arguments: object) -> str:
    """Arguments that were cut off, or are no object, become an empty one. The call's answer says what was wrong."""
    with suppress(ValueError, RecursionError):
        read = json.loads(arguments, strict=False) if isinstance(arguments, str) else arguments
        if isinstance(read, dict):
            return as_unicode(json.dumps(read, ensure_ascii=False, allow_nan=False))
    return "{}"
