"""One model call of a harness: what it asked, and what has become of that."""

import json
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

from mendgym.agents.apis import APIS, CHAT, OVERFLOW, RESPONSES, Api
from mendgym.agents.http import EVENT_STREAM, JSON, Request, Response
from mendgym.encoding import decode
from mendgym.episodes.trajectory import Json, Turn
from mendgym.policy.answers import Answer, Kind
from mendgym.policy.history import json_in_unicode
from mendgym.prompts.excerpts import estimate_tokens


@dataclass
class Call:
    api: Api
    body: Json
    headers: Mapping[str, str]
    turn: Turn = field(default_factory=lambda: Turn(messages=[]))
    kind: Kind = Kind.FATAL
    """After an `OVERFLOW`, or if it is `REJECTED`, the harness may get on without it. Other failures are fatal."""
    refusal: Answer | None = None
    """What the endpoint said in place of a reply. None if the relay is the one that failed."""
    reply: str = ""
    """For the harness, in its own API."""
    asked_at: float = field(default_factory=time.monotonic)
    kept_alive_at: float = 0.0
    answered_at: float = math.inf
    lost_s: float = 0.0
    """The time that failed tries took."""

    @property
    def wants_stream(self) -> bool:
        return bool(self.body.get("stream"))

    def response(self, *, has_begun: bool) -> Response:
        """`has_begun` says that a stream's status has been sent."""
        if self.kind is Kind.COMPLETE:
            return Response(HTTPStatus.OK, self.reply, EVENT_STREAM if self.wants_stream else JSON)
        has_overflowed = self.kind is Kind.OVERFLOW
        status, message = HTTPStatus.BAD_REQUEST, OVERFLOW if has_overflowed else self.turn.error
        # Codex knows an overflow only inside a stream.
        if has_begun or (has_overflowed and self.wants_stream and self.api is RESPONSES):
            return Response(HTTPStatus.OK, self.api.error_as_stream(status, message), EVENT_STREAM)
        return Response(status, json.dumps(self.api.error(status, message)))


def call_in(request: Request) -> Call | None:
    """None unless the request has a conversation for a model."""
    api = next((api for api in APIS.values() if api.route == request.path.removeprefix("/v1")), None)
    if not api or request.method != "POST":
        return None
    try:
        body = json_in_unicode(json.loads(request.body))
    except (ValueError, RecursionError):
        return None
    has_conversation = isinstance(body, dict) and (body.get("messages") or body.get("input"))
    return Call(api, body, request.headers) if has_conversation else None


def response_without_model(request: Request, model: str) -> Response:
    """For a request that is no call. The endpoint never sees it."""
    route, routes = request.path.removeprefix("/v1"), [api.route for api in APIS.values()]
    if route == "/models":
        listed = {"id": model, "object": "model", "created": 0, "owned_by": "mendgym"}
        return Response(HTTPStatus.OK, json.dumps({"object": "list", "data": [listed]}))
    if route == "/messages/count_tokens":
        tokens = estimate_tokens(decode(request.body))
        return Response(HTTPStatus.OK, json.dumps({"input_tokens": tokens}))
    status = HTTPStatus.BAD_REQUEST if route in routes and request.method == "POST" else HTTPStatus.NOT_FOUND
    advice = f"POST a conversation, as JSON, to one of {', '.join(routes)}."
    return Response(status, json.dumps(CHAT.error(status, advice)))
