"""Pass one request of a harness on to the endpoint, and record it.

The endpoint's whole answer is awaited, and then sent on, as a stream if the harness asked for one. So a failed try can
be repeated without the harness knowing, and no half reply is ever recorded.
"""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from http import HTTPStatus
from typing import Any

from mendgym.agents.apis import APIS, CHAT, OVERFLOW, RESPONSES, Api
from mendgym.agents.chat import plain_message, plain_messages, plain_tools, with_custom_calls, with_valid_arguments
from mendgym.agents.http import EVENT_STREAM, Response
from mendgym.agents.screening import screened
from mendgym.agents.tokens import ID_FIELDS, tokens_in
from mendgym.episodes.trajectory import Json, Turn
from mendgym.patch.text import as_unicode
from mendgym.policy.answers import Answer, Kind
from mendgym.policy.endings import is_cut_off
from mendgym.policy.endpoint import UNCHANGED, Endpoint
from mendgym.policy.model import PolicyError, PromptError

UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What reading JSON of the wrong shape raises."""

_FOR_TOKEN_IDS = {"logprobs": True, "return_token_ids": True}
_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_ESSENTIAL = ("model", "messages", "input", "instructions", "system", "tools", "stream", "text")
_STORED_STATE = ("previous_response_id", "conversation")
# Other headers could tell a gateway to send the request, and the key, somewhere else.
_PASSED_HEADERS = re.compile(r"anthropic-(version|beta)|[\w-]*session[\w-]*")


@dataclass
class Call:
    """A harness's request, and what has become of it."""

    api: Api
    body: Json
    headers: Mapping[str, str]
    turn: Turn = field(default_factory=lambda: Turn(messages=[]))
    response: Response | None = None
    """For the harness, if the model has answered."""
    has_overflowed: bool = False
    failure: PolicyError | None = None
    is_fatal: bool = False
    """Whether the endpoint has failed. If it has only refused this request, the harness may get on without it."""
    lost_s: float = 0.0
    """The time that failed tries took."""

    @property
    def wants_stream(self) -> bool:
        return bool(self.body.get("stream"))

    def response_for_harness(self, *, has_begun: bool) -> Response:
        """`has_begun` says that a stream's status has been sent. Codex knows an overflow only inside a stream."""
        if self.response:
            return self.response
        status, message = HTTPStatus.BAD_REQUEST, OVERFLOW if self.has_overflowed else self.turn.error
        if has_begun or (self.has_overflowed and self.wants_stream and self.api is RESPONSES):
            return Response(HTTPStatus.OK, self.api.error_as_stream(status, message), EVENT_STREAM)
        return Response(status, json.dumps(self.api.error(status, message)))


class Relay:
    """For one episode, so that no request can change how another episode is sampled. Thread-safe."""

    def __init__(self, endpoint: Endpoint, sampling: Mapping[str, object]) -> None:
        """`sampling` replaces what the harness asks for."""
        self._endpoint, self._sampling = endpoint, sampling
        self._refused: frozenset[str] = frozenset()

    def complete(self, call: Call) -> None:
        """Fill in the call's outcome. It never raises."""
        started = time.monotonic()
        try:
            self._complete(call)
        except PolicyError as error:
            call.failure, call.is_fatal = error, True
        except Exception as error:  # a bug of ours must not cost the model its reward
            call.failure, call.is_fatal = PromptError(f"The relay has failed: {error!r}"), True
        error_text = str(call.failure) if call.failure else call.turn.error
        call.turn = replace(call.turn, error=error_text, seconds=round(time.monotonic() - started, 3))

    def _complete(self, call: Call) -> None:
        target = call.api if self._endpoint.api == UNCHANGED else APIS[self._endpoint.api]
        # A chat endpoint is never asked for a stream, since some give token ids only without one.
        is_direct = target is call.api and self._endpoint.api != "chat"
        try:
            body, custom_tools = self._request(call, target, is_direct=is_direct)
        except UNREADABLE as error:
            call.failure = PromptError(f"The relay cannot pass on a request to {call.api.route}: {error}")
            return
        answer = self._ask(call, target, body)
        if answer.kind is Kind.OVERFLOW:
            call.has_overflowed, call.turn = True, replace(call.turn, error=answer.text[:300])
        elif answer.kind is not Kind.COMPLETE:
            call.failure, call.is_fatal = self._endpoint.failure(answer), answer.kind is not Kind.REJECTED
        else:
            call.turn = _answered(call.turn, answer)
            text = answer.text if is_direct else self._translated(call, custom_tools)
            call.response = Response(HTTPStatus.OK, text, EVENT_STREAM if call.wants_stream else "application/json")

    def _request(self, call: Call, target: Api, *, is_direct: bool) -> tuple[Json, list[str]]:
        """What the endpoint is to be sent, and the names of the free-text tools that have become functions in it."""
        if stored := [name for name in _STORED_STATE if call.body.get(name)]:
            raise ValueError(f"{stored[0]} is not supported. Send the whole conversation.")
        body, removed = screened(call.body, keeps_unknown_fields=self._endpoint.api == UNCHANGED)
        body["model"] = self._endpoint.name
        call.turn = Turn(messages=[], removed=removed)
        with suppress(*(UNREADABLE if is_direct else ())):  # an endpoint may well know what the translator does not
            chat = call.api.request_to_chat(body)
            messages, tools = plain_messages(chat["messages"]), chat.get("tools", [])
            call.turn = Turn(messages=messages, tools=plain_tools(tools), removed=removed)
        if is_direct:
            return body, []
        chat = {name: value for name, value in chat.items() if name not in ("stream", "stream_options")}
        if target is not call.api:
            chat |= {"messages": messages} | ({"tools": call.turn.tools} if tools else {})
            chat.pop("reasoning", None)  # of the Responses API's, only the effort has a place in others
        chat["messages"] = [*map(with_valid_arguments, chat["messages"])]
        custom_tools = [tool["custom"]["name"] for tool in tools if "custom" in tool]
        return target.request_from_chat(chat), custom_tools

    def _ask(self, call: Call, target: Api, body: Json) -> Answer:
        """A setting that the endpoint refuses is left out, for the rest of the episode if that helps."""
        headers = {name: value for name, value in call.headers.items() if _PASSED_HEADERS.fullmatch(name)}
        started, refused = time.monotonic(), self._refused

        def send(sent: Json) -> Answer:
            call.lost_s = time.monotonic() - started
            return _as_chat(
                self._endpoint.post(target.route, sent, headers), target, is_stream=bool(sent.get("stream"))
            )

        while True:
            sent = self._with_settings(body, target, refused)
            answer = self._endpoint.retried(partial(send, sent))
            if answer.kind is not Kind.REJECTED or not (blamed := self._blamed(answer, sent) - refused):
                break
            refused |= blamed
        if answer.kind is Kind.COMPLETE:
            self._refused = refused
        call.turn = replace(call.turn, removed=[*call.turn.removed, *sorted(refused - _FOR_TOKEN_IDS.keys())])
        return answer

    def _with_settings(self, body: Json, target: Api, refused: frozenset[str]) -> Json:
        sent = {**body, **self._sampling} | (_FOR_TOKEN_IDS if self._endpoint.api == "chat" else {})
        if self._endpoint.api == UNCHANGED and not self._sampling:
            return sent
        limits = [sent.pop(name) for name in _TOKEN_LIMITS if name in sent]
        sent = {name: value for name, value in sent.items() if name not in refused}
        if limit := self._sampling.get("max_tokens") or next(filter(None, limits), None):
            sent["max_completion_tokens" if target is CHAT and "max_tokens" in refused else target.token_limit] = limit
        return sent

    def _blamed(self, answer: Answer, sent: Json) -> frozenset[str]:
        """One that the refusal names. If it names none, all that we have added and that not every server knows."""
        if self._endpoint.api == UNCHANGED:
            return frozenset()
        named = [name for name in sent if name not in _ESSENTIAL and re.search(rf"(?<![\w\\]){name}\b", answer.text)]
        unusual = {*_FOR_TOKEN_IDS, *self._sampling} - {"temperature", "max_tokens"}
        return frozenset(named[:1] or unusual & sent.keys())

    def _translated(self, call: Call, custom_tools: list[str]) -> str:
        turn = call.turn
        assert turn.reply
        counts = {"prompt_tokens": turn.prompt_tokens, "completion_tokens": turn.completion_tokens}
        choice = {
            "index": 0,
            "message": with_custom_calls(turn.reply, custom_tools),
            "finish_reason": turn.finish_reason,
        }
        chat = {"id": f"relayed-{time.time_ns():x}", "object": "chat.completion", "created": int(time.time())}
        chat |= {"model": self._endpoint.name, "choices": [choice]}
        response = call.api.response_from_chat(chat | {"usage": counts | {"total_tokens": sum(counts.values())}})
        return call.api.stream_of(response) if call.wants_stream else json.dumps(response)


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
    except UNREADABLE:
        return replace(answer, body={})


def _answered(turn: Turn, answer: Answer) -> Turn:
    (choice,), completion = answer.body["choices"], answer.completions[0]
    reply: dict[str, Any] = {name: value for name, value in choice["message"].items() if name not in ID_FIELDS}
    reply |= {"role": "assistant"} | ({"reasoning_content": completion.reasoning} if completion.reasoning else {})
    reply.pop("reasoning", None)
    for number, tool_call in enumerate(reply.get("tool_calls", ())):
        tool_call["id"] = tool_call["id"] or f"call_{time.time_ns():x}{number}"
    reply = json.loads(as_unicode(json.dumps(reply, ensure_ascii=False)))
    ending = "length" if is_cut_off(choice.get("finish_reason")) else "tool_calls" if "tool_calls" in reply else "stop"
    return tokens_in(answer.body, replace(turn, reply=reply, finish_reason=ending))
