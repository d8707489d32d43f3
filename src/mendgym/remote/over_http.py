"""Reach the one node of a `mendgym serve`."""

import json
import ssl
from collections.abc import Sequence
from http import HTTPStatus

import httpx

from mendgym.errors import DataError
from mendgym.remote import wire
from mendgym.remote.wire import ROUTE, SIGN_OF_LIFE_S
from mendgym.remote.workers import LostError, Worker, Workers

_SILENCE_S, _CONNECTING_S = 12 * SIGN_OF_LIFE_S, 10
_PASSING = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.REQUEST_TIMEOUT)


class Server(Worker, Workers):
    def __init__(self, address: str, token: str) -> None:
        self.machine, self.slots = address.rstrip("/"), 0
        try:
            self._client = httpx.Client(
                base_url=self.machine,
                headers={"Authorization": f"Bearer {token}"} if token else {},
                timeout=httpx.Timeout(_SILENCE_S, connect=_CONNECTING_S),
                # A command must not be sent twice, so it must never meet a connection that the server has just closed.
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
                verify=ssl.create_default_context(),
                trust_env=False,  # a proxy would see the token
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise DataError(f"{address} is no server's address, or its token is not ASCII.") from error

    def exchange(self, message: bytes) -> bytes:
        return self._request("POST", message)

    def present(self) -> Sequence[Worker]:
        if not self.slots:
            try:
                about = wire.loads(self._request("GET"))
            except ValueError as error:
                raise DataError(f"{self.machine} is not a `mendgym serve`.") from error
            self.piece_bytes, self.lease_s, self.slots = about["max_bytes"] // 2, about["lease_s"], about["slots"]
        return [self]

    def note_lost(self, worker: Worker) -> None:
        """It may come back."""

    def close(self) -> None:
        self._client.close()

    def _request(self, method: str, message: bytes = b"") -> bytes:
        try:
            response = self._client.request(method, ROUTE, content=message)
        except (httpx.HTTPError, RuntimeError) as error:  # the second, once the client is closed
            raise LostError(f"The server at {self.machine} does not answer: {error or type(error).__name__}") from error
        if response.is_server_error or response.status_code in _PASSING:
            raise LostError(f"The server at {self.machine} fails with status {response.status_code}.")
        if response.status_code == HTTPStatus.UNAUTHORIZED:
            raise DataError(f"{self.machine} refuses the token. Put the server's own in MENDGYM_TOKEN.")
        if not response.is_success:
            raise DataError(f"{self.machine} refuses the call: {_reason(response)}")
        return response.content


def _reason(response: httpx.Response) -> str:
    try:
        return str(json.loads(response.content)["detail"])
    except (ValueError, LookupError, TypeError):
        return f"status {response.status_code}"
