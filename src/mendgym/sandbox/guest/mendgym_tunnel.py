"""A port on a workspace's own loopback, whose bytes travel to and from the client beside its other requests.

So a program can talk to the client, and to nothing else, under any back end and from any machine.
"""

import select
import socket
from typing import Dict, List, Optional, Tuple

_MOST_CONNECTIONS, _MOST_WAITING_BYTES = 64, 1 << 20

Piece = Tuple[int, Optional[str]]
"""A connection's number, and its next bytes as Latin-1. None closes it."""


class _Connection:
    def __init__(self, number: int, peer: socket.socket) -> None:
        self.number, self.peer = number, peer
        self.unsent, self.is_closing = bytearray(), False


class Tunnel:
    """Never blocks. Its owner polls what is `watched`, and has it `serve` whatever is ready."""

    def __init__(self) -> None:
        self._listener = socket.socket()
        self._listener.bind(("127.0.0.1", 0))
        self._listener.listen(_MOST_CONNECTIONS)
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self.received: List[Piece] = []
        self._open: Dict[int, _Connection] = {}  # by descriptor
        self._accepted = 0

    def watched(self) -> Dict[int, int]:
        """By descriptor, the events to wait for. A program that sends faster than the client takes has to wait."""
        has_room = sum(len(text or "-") for _, text in self.received) < _MOST_WAITING_BYTES
        events = {}
        if has_room and len(self._open) < _MOST_CONNECTIONS:
            events[self._listener.fileno()] = select.POLLIN
        for descriptor, connection in self._open.items():
            if connection.unsent:
                events[descriptor] = select.POLLOUT
            elif has_room:
                events[descriptor] = select.POLLIN
        return events

    def serve(self, descriptor: int) -> None:
        if descriptor == self._listener.fileno():
            self._accept()
            return
        connection = self._open[descriptor]
        try:
            if connection.unsent:
                del connection.unsent[: connection.peer.send(connection.unsent)]
            else:
                self._receive(connection)
        except BlockingIOError:
            return
        except OSError:
            self._hang_up(connection)
        self._close_if_done(connection)

    def send(self, pieces: List[Piece]) -> None:
        for number, text in pieces:
            for connection in [known for known in self._open.values() if known.number == number]:
                connection.unsent += (text or "").encode("latin-1")
                connection.is_closing = text is None
                self._close_if_done(connection)

    def _accept(self) -> None:
        try:
            peer, _ = self._listener.accept()
        except OSError:
            return
        peer.setblocking(False)
        self._accepted += 1
        self._open[peer.fileno()] = _Connection(self._accepted, peer)

    def _receive(self, connection: _Connection) -> None:
        data = connection.peer.recv(_MOST_WAITING_BYTES)
        if data:
            self.received.append((connection.number, data.decode("latin-1")))
        else:
            self._hang_up(connection)

    def _hang_up(self, connection: _Connection) -> None:
        self.received.append((connection.number, None))
        connection.unsent, connection.is_closing = bytearray(), True

    def _close_if_done(self, connection: _Connection) -> None:
        if connection.is_closing and not connection.unsent:
            del self._open[connection.peer.fileno()]
            connection.peer.close()
