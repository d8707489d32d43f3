"""Take out of a request whatever would have the provider reach beyond the model.

A provider's web search or code interpreter could fetch the fix, and so could a server that downloads an "image". The
model's own commands can send requests too, so nothing here relies on how a harness is set up.
"""

import re
from typing import Any

from mendgym.episodes.trajectory import Json

_PLAIN_FIELDS = frozenset((
    "model", "messages", "input", "instructions", "system", "tools", "tool_choice", "parallel_tool_calls",
    "stream", "stream_options", "max_tokens", "max_completion_tokens", "max_output_tokens", "stop", "stop_sequences",
    "temperature", "top_p", "top_k", "min_p", "seed", "frequency_penalty", "presence_penalty", "repetition_penalty",
    "logprobs", "top_logprobs", "return_token_ids", "response_format", "text", "verbosity", "output_config",
    "reasoning", "reasoning_effort", "thinking", "chat_template_kwargs", "include", "truncation", "store",
    "context_management", "cache_control", "prompt_cache_key", "metadata", "user", "session_id",
))  # fmt: skip
# Of providers and gateways. "n" is among them because only one reply is recorded.
_REACHING_FIELDS = re.compile(
    r".*(search|mcp|plugin|_url|api_).*|container|data_sources|extra_body|extra_headers|fallbacks|models|prompt|background|n"
)
# The types of tools that the harness runs. Anthropic's own functions have none.
_HARNESS_TOOLS = re.compile(
    r"|function|custom|namespace|local_shell|apply_patch|(bash|text_editor|memory|computer)_\d+"
)
_HOLDERS = ("messages", "input", "system", "content", "output")
_NOT_FETCHED = ("tools", "tool_calls", "annotations", "citations")
_URL = re.compile(r"\s*\w+://")
_LEFT_OUT = "[A link to a file was left out.]"


def screened(body: Json, *, keeps_unknown_fields: bool) -> tuple[Json, list[str]]:
    """The request without such things, and their names. It may be in any of the three APIs."""
    removed = [name for name in body if name not in _PLAIN_FIELDS]
    if keeps_unknown_fields:
        removed = [*filter(_REACHING_FIELDS.fullmatch, removed)]
    kept = _screened_item({name: value for name, value in body.items() if name not in removed}, removed)
    if "tools" in kept and not kept["tools"]:  # servers refuse these without tools
        kept = {name: kept[name] for name in kept if name not in ("tools", "tool_choice", "parallel_tool_calls")}
    choice = kept.get("tool_choice")
    if isinstance(choice, dict) and any(choice.get(key) in removed for key in ("type", "name")):
        del kept["tool_choice"]
    return kept, removed


def _screened_item(item: Json, removed: list[str]) -> Json:
    """A request, a message, a part of one, or a namespace of tools. Each can hold the others."""
    kept = dict(item)
    if "tools" in item:
        tools = [tool for tool in item["tools"] or () if isinstance(tool, dict)]
        removed += (str(tool.get("type") or next(iter(tool), "")) for tool in tools if not _is_run_by_harness(tool))
        kept["tools"] = [_screened_item(tool, removed) for tool in tools if _is_run_by_harness(tool)]
    for name in _HOLDERS:
        held = item.get(name)
        if isinstance(held, list):
            kept[name] = [_screened_part(part, removed) if isinstance(part, dict) else part for part in held]
        elif isinstance(held, dict) and name != "input":  # which is then the arguments of a call
            kept[name] = _screened_part(held, removed)
    return kept


def _is_run_by_harness(tool: Json) -> bool:
    kind = str(tool.get("type") or "")
    if kind == "tool_search":
        return tool.get("execution") == "client"
    if kind == "shell":
        return tool.get("environment") in (None, {"type": "local"})
    if not kind:  # Google's tools have no type either
        return "input_schema" in tool and not any(map(_REACHING_FIELDS.fullmatch, map(str.lower, tool)))
    if kind in tool:  # in the chat API, where a gateway would take any further key for one of Google's
        return tool.keys() <= {"type", kind, "cache_control", "strict"} and kind in ("function", "custom")
    return bool(_HARNESS_TOOLS.fullmatch(kind))


def _screened_part(part: Json, removed: list[str]) -> Json:
    own_fields = {name: value for name, value in part.items() if name not in (*_HOLDERS, *_NOT_FETCHED)}
    if not _has_a_link(own_fields):
        return _screened_item(part, removed)
    removed.append(kind := str(part.get("type")))
    return {"type": "input_text" if kind.startswith("input_") else "text", "text": _LEFT_OUT}


def _has_a_link(value: Any, name: str = "") -> bool:
    if isinstance(value, dict):
        return any(_has_a_link(inner, key) for key, inner in value.items())
    if isinstance(value, list):
        return any(_has_a_link(inner, name) for inner in value)
    if not isinstance(value, str) or value.startswith("data:"):
        return False
    return name.endswith(("url", "uri", "file_id")) or (name.endswith("data") and bool(_URL.match(value)))
