"""What HTTP clients that carry a secret share. The libraries are slow to import, so they load on first use."""

import ssl
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

if TYPE_CHECKING:
    from httpx import Client, Response

T = TypeVar("T")


def is_local(url: str) -> bool:
    """Whether the server is on this machine, where a proxy cannot reach it."""
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def get(url: str, headers: Mapping[str, str], *, timeout_s: float) -> "Response":
    """Send one request, and follow no redirect. If no answer comes, the status is 0 and the text says why."""
    import httpx

    try:
        with client_for(url, timeout_s) as client:
            return get_with(client, url, headers)
    except httpx.InvalidURL as error:  # of the proxy
        return httpx.Response(0, text=str(error))


def client_for(url: str, timeout_s: float) -> "Client":
    """For many requests to one server."""
    import httpx

    return httpx.Client(
        timeout=timeout_s,
        follow_redirects=False,
        verify=ssl.create_default_context(),  # the system's certificates may include a company's own
        proxy=_proxy_for(url),
        trust_env=False,  # httpx would fail on a SOCKS `ALL_PROXY`, or on an IPv6 range in `NO_PROXY`
    )


def get_with(client: "Client", url: str, headers: Mapping[str, str]) -> "Response":
    import httpx

    try:
        return client.get(url, headers=httpx.Headers(headers, encoding="utf-8"))
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return httpx.Response(0, text=str(error))


def _proxy_for(url: str) -> str | None:
    """The proxy that the environment names for this URL. A tunnel for HTTPS is always opened in plain HTTP."""
    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or is_local(url) or proxy_bypass(parts.netloc):
        return None
    if parts.scheme == "http" and proxy.startswith("https://"):  # with no tunnel, only the proxy's TLS hides the secret
        return proxy
    return "http://" + proxy.rpartition("://")[2]


def retried(send: Callable[[], T], pause_after: Callable[[T, int], float | None], sleep: Callable[[float], None]) -> T:
    """Send a request until it is not worth another try, and return the last answer. No exception is retried.

    `pause_after` gets an answer and the number of tries so far. It returns the seconds to sleep, or None to stop.
    """
    from tenacity import Retrying

    def pause(state: Any) -> Any:
        return pause_after(state.outcome.result(), state.attempt_number)

    return Retrying(retry=lambda state: pause(state) is not None, wait=pause, sleep=sleep)(send)


def retry_after(header: str) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    text = header.strip()
    try:
        is_number = text.replace(".", "", 1).isdigit()
        return float(text) if is_number else max(0.0, parsedate_to_datetime(text).timestamp() - time.time())
    except ValueError:
        return None
