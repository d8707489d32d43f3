"""Send one request to an OpenAI-compatible server, within one time-out for the whole of it."""

import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from mendgym.errors import DataError
from mendgym.policy.answers import Answer
from mendgym.web import is_local, retry_after

_CREDENTIAL = re.compile("auth|key|token|secret", re.I)


class Connection:
    """Thread-safe, and a pickled copy makes its own."""

    def __init__(self, base_url: str, key: str, concurrency: int, timeout_s: float, headers: Mapping[str, str]) -> None:
        import openai

        self._arguments = base_url, key, concurrency, timeout_s, headers
        parts = urlsplit(base_url)
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or {*query} - {"api-version"}:
            raise DataError("the base URL must look like http://localhost:8000/v1, with no key in it.")
        if not re.fullmatch(r"[!-~]*", key):
            raise DataError("the API key holds a space or another character that no key has.")
        path = parts.path.rstrip("/").removesuffix("/chat/completions") if parts.path.strip("/") else "/v1"
        self.url, self._key, self._timeout_s = f"{parts.scheme}://{parts.netloc}{path}", key, timeout_s
        self._headers: dict[str, Any] = {} if key else {"Authorization": openai.Omit()}
        if key and (query or parts.hostname.endswith(".azure.com")):
            self._headers["api-key"] = key
        if not all(
            re.fullmatch(r"[\w-]+", name, re.A) and re.fullmatch(r"[!-~][ -~]*", headers[name]) for name in headers
        ):
            raise DataError("a header's name or value is empty, or holds a character that no header has.")
        self._headers |= headers
        secrets = [key, *(value.split()[-1] for name, value in headers.items() if _CREDENTIAL.search(name))]
        self._secrets = [secret for secret in secrets if len(secret) >= 8]  # a short one may be an ordinary word
        self._slots, self._own = threading.BoundedSemaphore(concurrency), threading.local()
        # A redirect or a proxy would be given the key. The system's certificates may include a company's own.
        http = openai.DefaultHttpxClient(
            follow_redirects=False,
            trust_env=not is_local(self.url),
            verify=ssl.create_default_context(),
            event_hooks={"response": [self._hang_up_in_time]},
        )
        settings = {"timeout": timeout_s, "max_retries": 0, "default_query": query, "http_client": http}
        self._client: Any = openai.OpenAI(base_url=self.url, api_key=key or "none", **settings)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Connection, self._arguments

    def chat(self, **body: Any) -> Answer:
        return self.post("/chat/completions", body, {})

    def models(self) -> Answer:
        return self._send(self._client.get, path="/models", options={"headers": self._headers})

    def post(self, route: str, body: Mapping[str, object], headers: Mapping[str, str]) -> Answer:
        """Any request. Our own headers outrank these."""
        if route == "/messages":
            headers = {"anthropic-version": "2023-06-01", **headers} | ({"x-api-key": self._key} if self._key else {})
        ours = {name.lower() for name in self._headers}
        sent = {name: value for name, value in headers.items() if name not in ours} | self._headers
        return self._send(self._client.post, path=route, body=body, options={"headers": sent})

    def _send(self, call: Callable[..., Any], **arguments: object) -> Answer:
        import openai

        with self._slots:
            self._own.deadline, self._own.timer = time.monotonic() + self._timeout_s, None
            try:
                answer = call(cast_to=bytes, **arguments)
                status, text, asked = HTTPStatus.OK.value, answer.decode(errors="replace"), None
            except openai.APIStatusError as error:
                status, text = error.status_code, error.response.text
                asked = retry_after(error.response.headers.get("Retry-After", ""))
            except openai.APIConnectionError as error:
                status, text, asked = 0, str(error.__cause__ or error), None
            finally:
                if self._own.timer:
                    self._own.timer.cancel()
        for secret in self._secrets:  # servers quote a wrong key back
            text = text.replace(secret, "[key]")
        return Answer.of(status, text, asked)

    def _hang_up_in_time(self, response: Any) -> None:
        """The client's own time-out starts anew with every byte, and some servers send blanks while they work."""

        def hang_up() -> None:
            with suppress(OSError):
                response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)

        self._own.timer = threading.Timer(self._own.deadline - time.monotonic(), hang_up)
        self._own.timer.daemon = True
        self._own.timer.start()
