"""What HTTP clients that carry a secret share."""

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


def is_local(url: str) -> bool:
    """A proxy cannot reach a server on this machine."""
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def request(
    url: str, headers: Mapping[str, str], body: bytes | None = None, *, timeout_s: float
) -> tuple[int, Message, str]:
    """The status, headers and text of the answer. If there was none, the status is 0 and the text says why."""
    opener = urllib.request.build_opener(_NoRedirects, urllib.request.ProxyHandler({} if is_local(url) else None))
    try:
        try:
            answer = opener.open(urllib.request.Request(url, body, dict(headers)), timeout=timeout_s)
        except urllib.error.HTTPError as error:
            answer = error
        with answer:
            return answer.status, answer.headers, answer.read().decode("utf-8", "replace")
    except (OSError, HTTPException) as error:
        return 0, Message(), str(error)


def retry_after(header: str) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    text = header.strip()
    try:
        is_number = text.replace(".", "", 1).isdigit()
        return float(text) if is_number else max(0.0, parsedate_to_datetime(text).timestamp() - time.time())
    except ValueError:
        return None
