"""Pass one call of a harness on to the endpoint, and record it.

The endpoint's whole answer is awaited, and then sent on, as a stream if the harness asked for one. So a failed try can
be repeated without the harness knowing, and no half reply is ever recorded.
"""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus

from mendgym.agents.apis import APIS, CHAT, Api
from mendgym.agents.calls import Call
from mendgym.agents.chat import plain_message, plain_messages, plain_tools, sendable, with_custom_calls
from mendgym.agents.screening import screened
from mendgym.agents.settings import RequestSettings
from mendgym.agents.tokens import ID_FIELDS, tokens_in
from mendgym.episodes.trajectory import Json, Turn
from mendgym.policy.answers import Answer, Kind
from mendgym.policy.endings import is_cut_off
from mendgym.policy.endpoint import UNCHANGED, Endpoint
from mendgym.policy.history import json_in_unicode
from mendgym.policy.model import ECHOED_FIELDS, ContextOverflowError, PolicyError

_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)  # JSON of the wrong shape
_STORED_STATE = ("previous_response_id", "conversation")
# Other headers could tell a gateway to send the request, and the key, somewhere else.
_PASSED_HEADERS = re.compile(r"anthropic-(version|beta)|[\w-]*session[\w-]*")


class Relay:
    """For one episode, so that no request can change how another episode is sampled. Thread-safe."""

    def __init__(self, endpoint: Endpoint, sampling: Mapping[str, object]) -> None:
        """`sampling` replaces what the harness asks for."""
        self._endpoint, self._sampling = endpoint, sampling
        self._settings = None if endpoint.api == UNCHANGED else RequestSettings(APIS[endpoint.api], sampling)

    def complete(self, call: Call) -> None:
        """Fill in what becomes of the call. It never raises."""
        try:
            self._complete(call)
        except ContextOverflowError as error:
            _fail(call, Kind.OVERFLOW, str(error))
        except Exception as error:  # not even a bug of ours may cost the model its reward
            _fail(call, Kind.FATAL, str(error) if isinstance(error, PolicyError) else f"The relay failed: {error!r}")
        call.answered_at = time.monotonic()
        call.turn = replace(call.turn, seconds=round(call.answered_at - call.asked_at, 3))

    def _complete(self, call: Call) -> None:
        target = self._settings.api if self._settings else call.api
        # A chat endpoint is never asked for a stream, since some give token ids only without one.
        is_direct = target is call.api and self._endpoint.api != "chat"
        try:
            body = self._screened(call)
            body = _as_it_is(call, body) if is_direct else _translated(call, body, target)
        except _UNREADABLE as error:
            _fail(call, Kind.REJECTED, f"The relay cannot pass on a request to {call.api.route}: {error}")
            return
        answer = self._ask(call, target, body)
        if answer.kind is not Kind.COMPLETE:
            call.refusal = answer
            _fail(call, answer.kind, answer.text[:300])
            return
        turn = _answered(call.turn, answer)
        if target is CHAT:
            self._endpoint.require_whole_prompt(_text_in(turn.messages), answer)
        call.turn, call.kind = turn, Kind.COMPLETE
        call.reply = answer.text if is_direct else self._reply_in_own_api(call)

    def _screened(self, call: Call) -> Json:
        if stored := [name for name in _STORED_STATE if call.body.get(name)]:
            raise ValueError(f"{stored[0]} is not supported. Send the whole conversation.")
        body, removed = screened(call.body, keeps_unknown_fields=self._endpoint.api == UNCHANGED)
        call.turn = replace(call.turn, removed=removed)
        return body | {"model": self._endpoint.name}

    def _ask(self, call: Call, target: Api, body: Json) -> Answer:
        """What the endpoint refuses is left out, and stays out for the rest of the episode if that helps."""
        if not (settings := self._settings):
            return self._send(call, target, {**body, **self._sampling})
        while True:
            answer = self._send(call, target, sent := settings.applied_to(body))
            fewer = settings.after_refusal(answer.text, sent) if answer.kind is Kind.REJECTED else None
            if not fewer:
                break
            settings = fewer
        if answer.kind is Kind.COMPLETE:
            self._settings = replace(settings, have_worked=True)
            call.turn = replace(call.turn, removed=[*call.turn.removed, *sorted(settings.refused)])
        return answer

    def _send(self, call: Call, target: Api, body: Json) -> Answer:
        headers = {name: value for name, value in call.headers.items() if _PASSED_HEADERS.fullmatch(name)}
        tried_at: list[float] = []

        def try_once() -> Answer:
            tried_at.append(time.monotonic())
            answer = self._endpoint.post(target.route, body, headers)
            return _as_chat(answer, target, is_stream=bool(body.get("stream")))

        answer = self._endpoint.retried(try_once)
        call.lost_s += tried_at[-1] - tried_at[0]
        return answer

    def _reply_in_own_api(self, call: Call) -> str:
        turn = call.turn
        assert turn.reply
        custom_tools = [
            tool.get("custom", tool) for tool in call.body.get("tools") or () if tool.get("type") == "custom"
        ]
        message = with_custom_calls(turn.reply, [tool["name"] for tool in custom_tools if "input_schema" not in tool])
        usage = {"prompt_tokens": turn.prompt_tokens, "completion_tokens": turn.completion_tokens}
        chat = {
            "id": f"relayed-{time.time_ns():x}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": self._endpoint.name,
            "choices": [{"index": 0, "message": message, "finish_reason": turn.finish_reason}],
            "usage": usage | {"total_tokens": sum(usage.values())},
        }
        response = call.api.response_from_chat(chat)
        return call.api.stream_of(response) if call.wants_stream else json.dumps(response)


def _fail(call: Call, kind: Kind, error: str) -> None:
    call.kind, call.turn = kind, replace(call.turn, reply=None, error=error or "The endpoint's answer is empty.")


def _recorded(call: Call, body: Json) -> Json:
    """Put the request's conversation into the call's turn. Returns the request in the chat API."""
    chat = call.api.request_to_chat(body)
    call.turn = replace(call.turn, messages=plain_messages(chat["messages"]), tools=plain_tools(chat.get("tools", [])))
    return chat


def _as_it_is(call: Call, body: Json) -> Json:
    with suppress(*_UNREADABLE):  # the endpoint may well know what the translator does not
        _recorded(call, body)
    return body


def _translated(call: Call, body: Json, target: Api) -> Json:
    """The request for an endpoint that speaks `target`, with no stream."""
    chat = {name: value for name, value in _recorded(call, body).items() if name not in ("stream", "stream_options")}
    if target is call.api:
        return chat | {"messages": [*map(sendable, chat["messages"])]}
    known = {tool["function"]["name"] for tool in call.turn.tools}
    named = (tool["name"] for tool in body.get("tools", ()) if "name" in tool and tool.get("type") != "namespace")
    if lost := [name for name in named if name not in known]:
        raise ValueError(f"its tool {lost[0]} exists only in that API. Use an endpoint that speaks it.")
    chat.pop("reasoning", None)  # of the Responses API's settings for it, only the effort has a place in others
    chat["messages"] = [*map(sendable, call.turn.messages)]
    if target is not CHAT:  # the others take back only reasoning that they have signed
        chat["messages"] = [{name: m[name] for name in m if name not in ECHOED_FIELDS} for m in chat["messages"]]
    return target.request_from_chat(chat | ({"tools": call.turn.tools} if known else {}))


def _as_chat(answer: Answer, api: Api, *, is_stream: bool) -> Answer:
    """With its body as a chat completion, and its text as it came. If it cannot be read, it has no body."""
    if answer.status != HTTPStatus.OK:
        return answer
    try:
        body = api.response_in(answer.text) if is_stream else answer.body
        if body.get("error"):
            return Answer.of(answer.status, json.dumps(body))
        chat = api.response_to_chat(body)
        choice = chat["choices"][0]
        return replace(answer, body=chat | {"choices": [choice | {"message": plain_message(choice["message"])}]})
    except _UNREADABLE:
        return replace(answer, body={})


def _answered(turn: Turn, answer: Answer) -> Turn:
    (choice,) = answer.body["choices"]
    reply = {name: value for name, value in choice["message"].items() if name not in (*ID_FIELDS, "reasoning")}
    if reasoning := answer.completions[0].reasoning:
        reply["reasoning_content"] = reasoning
    for number, tool_call in enumerate(reply.get("tool_calls", ())):
        tool_call["id"] = tool_call["id"] or f"call_{time.time_ns():x}{number}"
    ending = "tool_calls" if "tool_calls" in reply else "stop"
    if is_cut_off(choice.get("finish_reason")):
        ending = "length"
    reply = json_in_unicode(reply | {"role": "assistant"})
    return tokens_in(answer.body, replace(turn, reply=reply, finish_reason=ending))


def _text_in(messages: list[Json]) -> str:
    return "\n".join(message["content"] for message in messages if isinstance(message["content"], str))
