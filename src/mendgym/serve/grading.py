"""The route that `mendgym.connect` talks to."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from http import HTTPStatus

from mendgym.remote import wire
from mendgym.remote.node import Node
from mendgym.remote.wire import ROUTE, SIGN_OF_LIFE_S
from mendgym.serve.gate import Event, Receive, Send, refuse


@dataclass(frozen=True)
class GradingRoute:
    """ASGI middleware, for behind a `Gate`. Any other request goes to `app`, if there is one."""

    node: Node
    max_bytes: int
    app: Callable[[Event, Receive, Send], Awaitable[None]] | None

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] == ROUTE:
            await send(
                {"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"application/json")]}
            )
            about = {"slots": self.node.slots, "lease_s": self.node.lease_s, "max_bytes": self.max_bytes}
            body = await self._answer(receive, send) if scope["method"] == "POST" else wire.dumps(about)
            await send({"type": "http.response.body", "body": body})
        elif self.app:
            await self.app(scope, receive, send)
        elif scope["type"] != "lifespan":
            await refuse(scope, send, HTTPStatus.NOT_FOUND, "This server was started with --grading-only.")

    async def _answer(self, receive: Receive, send: Send) -> bytes:
        """Each call has a thread of its own, so that those which wait for a slot hold up no other."""
        message, answer = (await receive())["body"], Future[bytes]()
        leaving = asyncio.ensure_future(receive())  # all that can follow the body is the client's leaving

        def work() -> None:
            answer.set_result(self.node.answer(message, is_awaited=lambda: not leaving.done()))

        answer.set_running_or_notify_cancel()
        threading.Thread(target=work, daemon=True).start()
        answering = asyncio.wrap_future(answer)
        try:
            while not (await asyncio.wait([answering], timeout=SIGN_OF_LIFE_S))[0]:
                await send({"type": "http.response.body", "body": b" ", "more_body": True})
        finally:
            leaving.cancel()
        return answering.result()
