"""Put chat requests and replies into the plain form that every server and chat template takes."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from mendgym.episodes.trajectory import Json
from mendgym.policy.history import as_json_object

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


def with_valid_arguments(message: Json) -> Json:
    """Servers refuse a conversation with a call that is not JSON. That would turn a mistake into a failure."""

    def valid(call: Json) -> Json:
        with suppress(ValueError, TypeError):
            if "function" not in call or isinstance(json.loads(call["function"].get("arguments")), dict):
                return call
        return call | {"function": call["function"] | {"arguments": as_json_object(call["function"].get("arguments"))}}

    calls = message.get("tool_calls")
    return message | {"tool_calls": [*map(valid, calls)]} if calls else message


def with_custom_calls(reply: Json, names: Collection[str]) -> Json:
    """Undo `plain_tools` for calls of the tools with these names."""

    def restored(call: Json) -> Json:
        if (name := call["function"]["name"]) not in names:
            return call
        text = json.loads(as_json_object(call["function"]["arguments"])).get("input", "")
        return {"id": call["id"], "type": "custom", "custom": {"name": name, "input": str(text)}}

    return reply | {"tool_calls": [*map(restored, reply["tool_calls"])]} if "tool_calls" in reply else reply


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
