"""Decide who may talk to the server, and how much they may send."""

import asyncio
import hmac
import ipaddress
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

Event = dict[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]

_UNREAD_MESSAGES, _PARTING_S = 8, 0.2


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Gate:
    """ASGI middleware. WebSocket messages are capped by the web server itself."""

    app: Callable[[Event, Receive, Send], Awaitable[None]]
    token: str
    max_bytes: int

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and (refusal := self._refusal(dict(scope["headers"]))):
            return await refuse(scope, send, *refusal)
        if scope["type"] == "websocket":
            return await self._until_it_leaves(scope, receive, send)
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        body, more = bytearray(), True
        while more:  # a chunked request states no length
            event = await receive()
            if event["type"] == "http.disconnect":
                return None
            body += event.get("body", b"")
            more = event.get("more_body", False)
            if len(body) > self.max_bytes:
                too_large = (
                    f"A request may have {self.max_bytes:,} bytes. Send smaller batches, or raise --max-request-mb."
                )
                return await refuse(scope, send, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, too_large)
        unread = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Event:
            return unread.pop() if unread else await receive()

        return await self.app(scope, replay, send)

    async def _until_it_leaves(self, scope: Event, receive: Receive, send: Send) -> None:
        """The app would notice that a client has gone only after its step, and keep its place until then."""
        unread: asyncio.Queue[Event] = asyncio.Queue(_UNREAD_MESSAGES)

        async def listen() -> None:
            while (event := await receive())["type"] != "websocket.disconnect":
                await unread.put(event)
            await unread.put(event)
            await asyncio.sleep(_PARTING_S)
            serving.cancel()

        serving = asyncio.ensure_future(self.app(scope, unread.get, send))
        listening = asyncio.ensure_future(listen())
        try:
            await asyncio.wait([serving])
        finally:
            listening.cancel()
            serving.cancel()

    def _refusal(self, headers: dict[bytes, bytes]) -> tuple[HTTPStatus, str] | None:
        if self.token:
            is_right = hmac.compare_digest(headers.get(b"authorization", b""), f"Bearer {self.token}".encode())
            return None if is_right else (HTTPStatus.UNAUTHORIZED, "Send the header 'Authorization: Bearer TOKEN'.")
        # Any web page can make a browser call loopback, directly or through a name that resolves to it.
        if b"origin" in headers or not is_loopback(_host_name(headers.get(b"host", b""))):
            return HTTPStatus.FORBIDDEN, "Without a token, the server answers only programs on its own machine."
        return None


def _host_name(header: bytes) -> str:
    try:
        return urlsplit("//" + header.decode("latin-1")).hostname or ""
    except ValueError:
        return ""


async def refuse(scope: Event, send: Send, status: HTTPStatus, detail: str) -> None:
    if scope["type"] == "websocket":
        return await send({"type": "websocket.close"})
    headers = [(b"content-type", b"application/json")]
    await send({"type": "http.response.start", "status": int(status), "headers": headers})
    return await send({"type": "http.response.body", "body": json.dumps({"detail": detail}).encode()})
