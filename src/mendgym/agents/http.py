"""Serve HTTP to a program through its workspace's tunnel. Each connection carries one request."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

import h11

from mendgym.sandbox.model import Piece
from mendgym.workspace.model import Tunnel

EVENT_STREAM, JSON = "text/event-stream", "application/json"
_MOST_BYTES = 64 << 20  # of all the requests that are arriving


class Request(NamedTuple):
    connection: int
    method: str
    path: str
    headers: Mapping[str, str]
    """By their names in lower case."""
    body: bytes


class Response(NamedTuple):
    status: int
    text: str
    content_type: str = JSON


class _Incoming:
    def __init__(self) -> None:
        self.parser, self.body = h11.Connection(h11.SERVER), bytearray()
        self.head: h11.Request | None = None

    def request(self, connection: int) -> Request:
        assert self.head
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in self.head.headers}
        path = self.head.target.decode("latin-1").partition("?")[0]
        return Request(connection, self.head.method.decode("latin-1"), path, headers, bytes(self.body))


class TunnelServer:
    """For one thread. Nothing is sent or received but in `exchange`."""

    def __init__(self, tunnel: Tunnel) -> None:
        self._tunnel = tunnel
        self._incoming: dict[int, _Incoming] = {}
        self._heard: set[int] = set()  # the open connections whose request has come
        self._streaming: set[int] = set()
        self._outgoing: list[Piece] = []
        self.has_ended = False
        """Whether the program has."""

    @property
    def is_receiving(self) -> bool:
        return bool(self._incoming)

    def exchange(self, wait_s: float) -> list[Request]:
        """Send the responses, and wait for bytes. Returns the requests that they complete."""
        outgoing, self._outgoing = self._outgoing, []
        pieces, self.has_ended = self._tunnel.exchange(outgoing, wait_s)
        requests = (self._receive(connection, text) for connection, text in pieces)
        return [request for request in requests if request]

    def keep_alive(self, connection: int) -> None:
        """Send a comment, so that a client which waits for a stream does not give up. The status is then 200."""
        if not self.is_streaming(connection):
            self._streaming.add(connection)
            self._send(connection, _head(HTTPStatus.OK, EVENT_STREAM))
        self._send(connection, b": waiting for the model\n\n")

    def is_open(self, connection: int) -> bool:
        return connection in self._heard

    def is_streaming(self, connection: int) -> bool:
        return connection in self._streaming

    def respond(self, connection: int, response: Response) -> None:
        body = response.text.encode("utf-8", "replace")
        head = b"" if self.is_streaming(connection) else _head(response.status, response.content_type, len(body))
        self._send(connection, head + body)
        self._outgoing.append((connection, None))
        self._streaming.discard(connection)

    def _send(self, connection: int, data: bytes) -> None:
        self._outgoing.append((connection, data.decode("latin-1")))

    def _receive(self, connection: int, text: str | None) -> Request | None:
        if text is None:
            self._incoming.pop(connection, None)
            self._heard.discard(connection)
        if text is None or connection in self._heard:
            return None
        request = None
        try:
            if not (request := self._parse(connection, text.encode("latin-1"))):
                return None
        except h11.RemoteProtocolError as error:
            self.respond(connection, Response(error.error_status_hint, str(error), "text/plain"))
        del self._incoming[connection]
        self._heard.add(connection)
        return request

    def _parse(self, connection: int, data: bytes) -> Request | None:
        """The request, once it is whole."""
        incoming = self._incoming.setdefault(connection, _Incoming())
        incoming.parser.receive_data(data)
        while (event := incoming.parser.next_event()) is not h11.NEED_DATA:
            if isinstance(event, h11.Request):
                incoming.head = event
                if incoming.parser.they_are_waiting_for_100_continue:
                    self._send(connection, b"HTTP/1.1 100 Continue\r\n\r\n")
            elif isinstance(event, h11.Data):
                incoming.body += event.data
            else:
                return incoming.request(connection)
        if sum(len(other.body) for other in self._incoming.values()) > _MOST_BYTES:
            raise h11.RemoteProtocolError("The request is too large.", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        return None


def _head(status: int, content_type: str, length: int | None = None) -> bytes:
    """Without a length, the response lasts until the connection closes."""
    lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", f"Content-Type: {content_type}", "Connection: close"]
    if length is not None:
        lines.append(f"Content-Length: {length}")
    return "\r\n".join([*lines, "", ""]).encode()
