"""Put chat requests and replies into the plain form that every server and chat template takes."""

import json
import re
from collections.abc import Collection
from typing import Any

from mendgym.episodes.trajectory import Json
from mendgym.policy.history import NO_REPLY, as_json_object

_NO_IMAGE = "[The model cannot be shown this file.]"
# A tool that takes free text becomes a function with this one argument.
_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def plain_messages(messages: list[Json]) -> list[Json]:
    """With one system message at the start, and one message for each reply, where the other APIs have several."""
    plain: list[Json] = []
    for message in map(plain_message, messages):
        if message["role"] in ("system", "developer"):
            message["role"] = "system" if all(earlier["role"] == "system" for earlier in plain) else "user"
        last = plain[-1] if plain else {}
        is_one_message = last.get("role") == message["role"] and message["role"] in ("system", "assistant")
        if is_one_message and isinstance(last["content"], str) and isinstance(message["content"], str):
            plain[-1] = _joined(last, message)
        else:
            plain.append(message)
    return plain


def plain_message(message: Json) -> Json:
    """With its text as one string unless it has images, and with only function calls."""
    plain = {name: value for name, value in message.items() if value not in (None, [])}
    content = message.get("content") or ""
    if isinstance(content, list) and all(part.get("type") == "text" for part in content):
        content = "\n".join(part["text"] for part in content)
    if "tool_calls" in plain:
        plain["tool_calls"] = [_as_function_call(call) for call in plain["tool_calls"]]
    return plain | {"content": content}


def plain_tools(tools: list[Json]) -> list[Json]:
    return [_as_function(tool["custom"]) if "custom" in tool else tool for tool in tools]


def sendable(message: Json) -> Json:
    """Servers refuse a conversation with an empty reply or a broken call, which would turn a mistake into a failure."""
    if message.get("role") != "assistant":
        return message
    if calls := message.get("tool_calls"):
        return message | {"content": message.get("content") or None, "tool_calls": [*map(_sendable_call, calls)]}
    return message if message.get("content") else message | {"content": NO_REPLY}


def without_images(messages: list[Json]) -> list[Json]:
    def as_text(message: Json) -> Json:
        parts = message.get("content")
        if not isinstance(parts, list) or all("text" in part for part in parts):
            return message
        return message | {"content": "\n".join(part.get("text", _NO_IMAGE) for part in parts)}

    return [*map(as_text, messages)]


def with_custom_calls(reply: Json, names: Collection[str]) -> Json:
    """Undo `plain_tools` for calls of the tools with these names."""

    def restored(call: Json) -> Json:
        if (name := call["function"]["name"]) not in names:
            return call
        text = json.loads(as_json_object(call["function"]["arguments"])).get("input", "")
        return {"id": call["id"], "type": "custom", "custom": {"name": name, "input": str(text)}}

    if "tool_calls" not in reply:
        return reply
    return reply | {"content": reply["content"] or None, "tool_calls": [*map(restored, reply["tool_calls"])]}


def _sendable_call(call: Json) -> Json:
    if "function" not in call:
        return call
    name, arguments = call["function"].get("name") or "unknown", call["function"].get("arguments")
    try:
        is_an_object = isinstance(json.loads(arguments), dict)
    except (ValueError, TypeError):
        is_an_object = False
    arguments = arguments if is_an_object else as_json_object(arguments)
    return call | {"function": {"name": re.sub(r"[^\w-]", "_", name, flags=re.A), "arguments": arguments}}


def _joined(first: Json, second: Json) -> Json:
    joined = first | second
    for name in ("content", "reasoning_content"):
        if name in joined:
            joined[name] = "\n\n".join(filter(None, (first.get(name), second.get(name))))
    if "tool_calls" in joined:
        joined["tool_calls"] = first.get("tool_calls", []) + second.get("tool_calls", [])
    return joined


def _as_function(custom: Json) -> Json:
    grammar = (custom.get("format") or {}).get("definition", "")
    description = "\n\n".join(filter(None, (custom.get("description"), grammar)))
    return {
        "type": "function",
        "function": {"name": custom["name"], "description": description, "parameters": _FREE_TEXT},
    }


def _as_function_call(call: Json) -> Json:
    if "custom" in call:
        arguments: Any = {"input": call["custom"]["input"]}
    else:
        arguments = call["function"].get("arguments")
    name = (call.get("custom") or call["function"]).get("name") or ""
    function = {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments or {})}
    others = {key: value for key, value in call.items() if key not in ("custom", "index")}
    return others | {"id": call.get("id") or "", "type": "function", "function": function}
