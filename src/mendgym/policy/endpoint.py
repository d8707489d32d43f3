"""A model behind any OpenAI-compatible chat endpoint."""

import json
import re
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from mendgym.errors import DataError
from mendgym.patch.text import as_unicode
from mendgym.policy.model import Completion, ContextOverflowError, Message, PolicyError, Response, Sampling, text_of
from mendgym.web import is_local, retry_after

_MAX_TRIES = 6
_MAX_WAIT_S = 900
_PASSING = (0, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)
_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size)|too long|too many tokens|max_model_len|maximum model length", re.I
)
_OPTIONAL = ("max_tokens", "temperature", "seed", "n")


class Endpoint:
    """Tries again by its own rules, since the client gives up on a wait of over a minute and retries an overflow."""

    def __init__(
        self,
        base_url: str,
        name: str = "",
        *,
        key: str = "",
        concurrency: int = 8,
        timeout_s: float = 600,
        wait: Callable[[float], None] = time.sleep,
    ) -> None:
        """Without a `name`, the server must have exactly one model."""
        parts = urlsplit(base_url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise DataError("the base URL must look like http://localhost:8000/v1, with no key in it.")
        if not re.fullmatch(r"[!-~]*", key):
            raise DataError("the API key holds a space or another character that no key has.")
        self._url = base_url.rstrip("/").removesuffix("/chat/completions") + ("" if parts.path.strip("/") else "/v1")
        self._key, self._concurrency, self._timeout_s, self._wait = key, concurrency, timeout_s, wait
        self._refused: set[str] = set()  # optional settings that this server does not take
        self._connect()
        self.name = name or self._only_model()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_slots": None, "_client": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect()

    def _connect(self) -> None:
        import openai

        # A redirect or a proxy would be given the key. The system's certificates may include a company's own.
        http = openai.DefaultHttpxClient(
            follow_redirects=False, trust_env=not is_local(self._url), verify=ssl.create_default_context()
        )
        self._client: Any = openai.OpenAI(
            base_url=self._url, api_key=self._key or "none", timeout=self._timeout_s, max_retries=0, http_client=http
        ).with_raw_response
        self._slots = threading.BoundedSemaphore(self._concurrency)

    def complete(self, messages: Sequence[Message], sampling: Sampling) -> Response:
        sent = [{**message, "content": as_unicode(message["content"])} for message in messages]
        while True:
            body = {name: getattr(sampling, name) for name in _OPTIONAL if name not in self._refused}
            if "max_tokens" in self._refused:
                body["max_completion_tokens"] = sampling.max_tokens
            if sampling.tools:
                body["tools"] = sampling.tools
            status, text = self._send(self._client.chat.completions.create, model=self.name, messages=sent, **body)
            if status == HTTPStatus.OK:
                return self._response(text, messages, sampling.n)
            if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE or _OVERFLOW.search(text):
                raise ContextOverflowError(f"{self._url}: {text[:300]}")
            blamed = next((k for k in _OPTIONAL if k in body and re.search(rf"(?<![\w\\]){k}\b", text)), None)
            if status not in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY) or not blamed:
                advice = " If it takes no tools, pass --protocol text." * bool(sampling.tools and "tool" in text)
                raise PolicyError(f"{self._url} answered {status}: {text[:300]}{advice}")
            self._refused.add(blamed)

    def _only_model(self) -> str:
        try:
            (model,) = json.loads(self._send(self._client.models.list)[1])["data"]
            return str(model["id"])
        except (ValueError, KeyError, TypeError) as error:
            raise DataError(f"{self._url} does not list exactly one model. Name one with --model.") from error

    def _send(self, call: Callable[..., Any], **arguments: object) -> tuple[int, str]:
        """Retries whatever may pass."""
        import openai

        for attempt in range(1, _MAX_TRIES + 1):
            try:
                with self._slots:
                    answer = call(**arguments, extra_headers={} if self._key else {"Authorization": openai.Omit()})
                status, text, asked = answer.status_code, answer.text, None
            except openai.APIStatusError as error:
                status, text = error.status_code, error.response.text
                asked = retry_after(error.response.headers.get("Retry-After", ""))
            except openai.APIConnectionError as error:
                status, text, asked = 0, str(error.__cause__ or error), None
            # Servers quote a wrong key back. A short one is a placeholder, and may be an ordinary word.
            text = text.replace(self._key, "[key]") if len(self._key) >= 8 else text
            if (status not in _PASSING and status < HTTPStatus.INTERNAL_SERVER_ERROR) or _OVERFLOW.search(text):
                return status, text
            if attempt == _MAX_TRIES or (asked or 0) > _MAX_WAIT_S:
                break
            self._wait(2.0**attempt / 4 if asked is None else asked)
        raise PolicyError(f"{self._url} failed {attempt} times, last with {status or 'no answer'}: {text[:300]}")

    def _response(self, text: str, messages: Sequence[Message], n: int) -> Response:
        try:
            answer = json.loads(text)
            completions = [_completion(choice) for choice in answer["choices"][:n]] or [Completion("")]
            usage = answer.get("usage") or {}
            # Without the server's counts, budgets must still bind.
            sent = usage.get("prompt_tokens") or sum(len(text_of(message)) for message in messages) // 3
            written = usage.get("completion_tokens") or sum(len(c.text + c.reasoning) for c in completions) // 3
            return Response(completions, int(sent), int(written))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise PolicyError(f"{self._url} did not answer with a chat completion: {text[:300]}") from error


def _completion(choice: dict[str, Any]) -> Completion:
    message = choice.get("message") or {}
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part.get("text") or "" for part in content if part.get("type") == "text")
    reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
    calls = [
        {"id": call.get("id") or f"call{number:05}", "type": "function", "function": call["function"]}
        for number, call in enumerate(message.get("tool_calls") or ())
    ]
    return Completion(str(content), str(reasoning), choice.get("finish_reason") == "length", (*calls,))
