"""The three APIs that harnesses and endpoints speak. linguafranca translates, by way of the chat API.

A translation raises `ValueError` if it is given something that it cannot read.
"""

import json
import re
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any

import linguafranca
from linguafranca import FormatName

from mendgym.episodes.trajectory import Json
from mendgym.policy.endings import is_cut_off

_DATA = re.compile(r"^data: ?(\{.*)", re.M)
_OWN_ITEM = re.compile(r"(shell|local_shell|apply_patch|tool_search)_(call|output|call_output)")
# Each harness knows an overflow by other words.
OVERFLOW = "prompt is too long: it exceeds the context window, the model's maximum context length."


class Api:
    """Chat completions, and the base of the other two."""

    route, format, token_limit = "/chat/completions", FormatName.OPENAI_CHAT_COMPLETIONS, "max_tokens"

    def request_to_chat(self, body: Json) -> Json:
        return self._translated(linguafranca.convert_request_json, body, to_chat=True)

    def request_from_chat(self, chat: Json) -> Json:
        return self._translated(linguafranca.convert_request_json, chat, to_chat=False)

    def response_to_chat(self, body: Json) -> Json:
        return self._translated(linguafranca.convert_response_json, body, to_chat=True)

    def response_from_chat(self, chat: Json) -> Json:
        return self._translated(linguafranca.convert_response_json, chat, to_chat=False)

    def stream_of(self, response: Json) -> str:
        """The server-sent events that would have made this response."""
        (choice,) = response["choices"]
        delta = dict(choice["message"])
        if "tool_calls" in delta:
            delta["tool_calls"] = [call | {"index": at} for at, call in enumerate(delta["tool_calls"])]
        chunk = {name: response[name] for name in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
        content = chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        ending = chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        return _as_stream([content, ending | {"usage": response["usage"]}]) + "data: [DONE]\n\n"

    def response_in(self, stream: str) -> Json:
        """The response that these server-sent events make, or else the error among them."""
        events = [json.loads(data) for data in _DATA.findall(stream)]
        return next((event for event in events if event.get("error")), None) or self._collected(events)

    def error(self, status: int, message: str) -> Json:
        code = "context_length_exceeded" if message == OVERFLOW else HTTPStatus(status).name.lower()
        return {"error": {"message": message, "type": "invalid_request_error", "code": code}}

    def error_as_stream(self, status: int, message: str) -> str:
        return _as_stream([self.error(status, message)])

    def _collected(self, events: list[Json]) -> Json:
        choices = [event["choices"][0] for event in events if event.get("choices")]
        if not any(choice.get("finish_reason") for choice in choices):
            raise ValueError("the stream was cut short")
        usual = {"id": "", "object": "chat.completion.chunk", "created": 0, "model": "", "choices": []}
        response = _value(
            linguafranca.collect_response_stream_json, [usual | e for e in events], format_name=self.format
        )
        sampled = [token for choice in choices for token in (choice.get("logprobs") or {}).get("content") or ()]
        ids = [number for choice in choices for number in choice.get("token_ids") or ()]
        (whole,) = response["choices"]
        whole |= {"logprobs": {"content": sampled}, "token_ids": ids or None}
        whole["message"]["reasoning"] = "".join(choice.get("delta", {}).get("reasoning") or "" for choice in choices)
        usage = next((event["usage"] for event in reversed(events) if event.get("usage")), None)
        return dict(response, prompt_token_ids=events[0].get("prompt_token_ids"), usage=usage)

    def _translated(self, convert: Callable[..., Any], body: Json, *, to_chat: bool) -> Json:
        if self.format == Api.format:
            return body
        source, target = (self.format, Api.format) if to_chat else (Api.format, self.format)
        return dict(_value(convert, body, source_format=source, target_format=target))


class _Responses(Api):
    route, format, token_limit = "/responses", FormatName.OPEN_RESPONSES, "max_output_tokens"

    def request_to_chat(self, body: Json) -> Json:
        items = body["input"]
        return super().request_to_chat(
            body | {"input": [*map(_as_function, items)] if isinstance(items, list) else items}
        )

    def response_to_chat(self, body: Json) -> Json:
        """Not every server gives each item all its fields."""
        output = [{"id": "", "status": "completed"} | _as_function(item) for item in body["output"]]
        return super().response_to_chat({"id": "", "created_at": 0, "model": ""} | body | {"output": output})

    def response_from_chat(self, chat: Json) -> Json:
        response = super().response_from_chat(chat)
        return response | {"output": sorted(response["output"], key=lambda item: item["type"] != "reasoning")}

    def stream_of(self, response: Json) -> str:
        return _as_stream(_value(linguafranca.decompose_response_to_stream_json, response, format_name=self.format))

    def error_as_stream(self, status: int, message: str) -> str:
        failed = {"id": "", "object": "response", "status": "failed", "output": [], **self.error(status, message)}
        return _as_stream([{"type": "response.failed", "sequence_number": 0, "response": failed}])

    def _collected(self, events: list[Json]) -> Json:
        if not events or events[-1].get("type") not in ("response.completed", "response.incomplete", "response.failed"):
            raise ValueError("the stream was cut short")
        items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
        return dict(events[-1]["response"], output=events[-1]["response"].get("output") or items)


class _Messages(Api):
    route, format = "/messages", FormatName.ANTHROPIC_MESSAGES

    def response_to_chat(self, body: Json) -> Json:
        """linguafranca does not know every way to be cut off."""
        return super().response_to_chat(
            body | ({"stop_reason": "max_tokens"} if is_cut_off(body["stop_reason"]) else {})
        )

    def response_from_chat(self, chat: Json) -> Json:
        response = super().response_from_chat(chat)
        blocks = sorted(response["content"], key=lambda block: block["type"] != "thinking")
        if response["stop_reason"] == "end_turn" and any(block["type"] == "tool_use" for block in blocks):
            response["stop_reason"] = "tool_use"
        return response | {"content": blocks}

    def stream_of(self, response: Json) -> str:
        return _as_stream(_value(linguafranca.decompose_response_to_stream_json, response, format_name=self.format))

    def error(self, status: int, message: str) -> Json:
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def _collected(self, events: list[Json]) -> Json:
        if not events or events[-1].get("type") != "message_stop":
            raise ValueError("the stream was cut short")
        return dict(_value(linguafranca.collect_response_stream_json, events, format_name=self.format))


APIS = {"chat": Api(), "responses": _Responses(), "messages": _Messages()}
CHAT, RESPONSES = APIS["chat"], APIS["responses"]


def _as_function(item: Json) -> Json:
    """The Responses API has items of their own for the calls of some tools, and for their results."""
    if not (found := _OWN_ITEM.fullmatch(item.get("type") or "")):
        return item
    details = json.dumps({name: item[name] for name in item if name not in ("type", "id", "call_id", "status")})
    if found[2] == "call":
        return {"type": "function_call", "call_id": item["call_id"], "name": found[1], "arguments": details}
    return {"type": "function_call_output", "call_id": item["call_id"], "output": details}


def _value(convert: Callable[..., Any], given: object, **formats: FormatName) -> Any:
    try:
        return convert(given, **formats).value
    except linguafranca.ConversionError as error:
        raise ValueError(str(error)) from error


def _as_stream(events: Iterable[Json]) -> str:
    named = ((f"event: {event['type']}\n" if "type" in event else "", event) for event in events)
    return "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in named)
