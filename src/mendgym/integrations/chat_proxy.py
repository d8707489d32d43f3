"""A chat endpoint on loopback for one episode, which remembers the tokens of its replies.

A harness sends each reply back as text. Tokenizing that text need not give the tokens that were sampled, so an adapter
asks `History` which earlier call a request continues, and starts the new prompt with that call's tokens.
"""

import json
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiohttp import web

from mendgym.episodes.trajectory import Json

_MOST_BYTES = 64 << 20


@asynccontextmanager
async def serve_chat(answer: Callable[[Json], Awaitable[Json]]) -> AsyncIterator[str]:
    """Serve `answer` on the running event loop, and give its base URL. Leaving cancels the calls under way."""

    async def handle(request: web.Request) -> web.Response:
        return web.json_response(await answer(await request.json()))

    base_path = f"/{secrets.token_hex(16)}/v1"  # other users of this machine can find the port, but not this
    app = web.Application(client_max_size=_MOST_BYTES)
    app.router.add_post(f"{base_path}/chat/completions", handle)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}{base_path}"
    finally:
        await runner.cleanup()


class RefusalError(web.HTTPException):
    """Raise it to answer a request with this status and JSON text."""

    def __init__(self, status: int, text: str) -> None:
        self.status_code = status
        super().__init__(text=text, content_type="application/json")


def context_is_full() -> RefusalError:
    """The answer that tells a harness to compact its conversation."""
    error = {"code": "context_length_exceeded", "message": "The prompt exceeds the model's maximum context length."}
    return RefusalError(400, json.dumps({"error": error}))


class Call(NamedTuple):
    """A request that was answered."""

    messages: Sequence[Json]
    tools: Sequence[Json]
    reply: Json
    prompt_ids: list[int]
    reply_ids: list[int]


class History:
    def __init__(self) -> None:
        self._calls: list[Call] = []

    def add(self, call: Call) -> None:
        self._calls.append(call)

    def continued_by(self, messages: Sequence[Json], tools: Sequence[Json]) -> Call | None:
        """Find the call whose messages and reply these repeat, followed by messages that are not the model's."""
        replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
        if not replies or replies[-1] == len(messages) - 1:
            return None
        asked = [_meaning(message) for message in messages[: replies[-1] + 1]]
        for call in reversed(self._calls):
            has_same_shape = len(call.messages) == replies[-1] and call.tools == tools
            if has_same_shape and [_meaning(message) for message in (*call.messages, call.reply)] == asked:
                return call
        return None


def for_template(message: Json) -> Json:
    """As chat templates want a message: its content is one string, and the arguments of its calls are objects."""
    plain = {name: value for name, value in message.items() if value is not None} | {"content": text_of(message)}
    if message["role"] == "developer":
        plain["role"] = "system"
    if calls := message.get("tool_calls"):
        plain["tool_calls"] = [call | {"function": _with_parsed_arguments(call["function"])} for call in calls]
    return plain


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if "text" in part)


def _meaning(message: Json) -> tuple[str, str, list[Json]]:
    """What is left of a message when a harness has trimmed it, moved its reasoning, and respelled its calls."""
    text = text_of(message)
    if message["role"] == "assistant":
        text = text.rpartition("</think>")[2]
    functions = [_with_parsed_arguments(call["function"]) for call in message.get("tool_calls") or ()]
    return message["role"], text.strip(), functions


def _with_parsed_arguments(function: Json) -> Json:
    try:
        arguments = json.loads(function["arguments"])
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):  # the model's mistake, on which a template would fail
        arguments = {"arguments": function["arguments"]}
    return {"name": function["name"], "arguments": arguments}
