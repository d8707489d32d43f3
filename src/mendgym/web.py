"""One HTTP request, for clients that carry a secret."""

import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from email.message import Message
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would send the secret along to any host."""

    def redirect_request(self, *arguments: Any, **keywords: Any) -> None:
        return None


def request(
    url: str, headers: Mapping[str, str], body: bytes | None = None, *, timeout_s: float
) -> tuple[int, Message, str]:
    """The status, headers and text of the answer. If there was none, the status is 0 and the text says why."""
    is_local = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
    opener = urllib.request.build_opener(_NoRedirects, urllib.request.ProxyHandler({} if is_local else None))
    try:
        try:
            answer = opener.open(urllib.request.Request(url, body, dict(headers)), timeout=timeout_s)
        except urllib.error.HTTPError as error:
            answer = error
        with answer:
            return answer.status, answer.headers, answer.read().decode("utf-8", "replace")
    except (OSError, HTTPException) as error:
        return 0, Message(), str(error)


def retry_after(headers: Message) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    text = headers.get("Retry-After", "").strip()
    try:
        return (
            float(text)
            if text.replace(".", "", 1).isdigit()
            else max(0.0, parsedate_to_datetime(text).timestamp() - time.time())
        )
    except ValueError:
        return None
