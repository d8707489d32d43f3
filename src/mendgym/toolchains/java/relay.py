"""Fetch for Maven or Gradle while it works in the sandbox. This runs on the host, and alone has the user's logins.

Any request may come from a stranger's code. So the sandbox names only a path in Maven's layout, and never a server.
"""

import hashlib
import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from typing import TYPE_CHECKING
from urllib.parse import unquote, urljoin

from mendgym import web
from mendgym.store.cache import entry, key_of, staging
from mendgym.toolchains.building import without_logins
from mendgym.toolchains.java.repositories import Repository

if TYPE_CHECKING:
    from httpx import Client, Response

_PART = r"[\w+-][\w.+-]*"
_ARTIFACT = re.compile(rf"({_PART}/)+({_PART})/({_PART})/\2-{_PART}|({_PART}/)+maven-metadata\.xml")
_CHANGES = re.compile(r"maven-metadata\.xml|SNAPSHOT")
_CHECKSUM = re.compile(r"(.*)\.(sha1|md5|sha256|sha512)")
_NOT_THERE = (403, 404, 410)
_TIMEOUT_S, _TRIES, _MOST_REDIRECTS = 120, 3, 5


class Relay:
    def __init__(self, repositories: Sequence[Repository]) -> None:
        self._repositories = repositories
        self._stores = {one: entry("downloads", f"maven-{key_of(without_logins(one.url))}") for one in repositories}
        self._clients: dict[str, Client] = {}
        self.troubles: dict[str, None] = {}
        """What went wrong, other than that a file does not exist."""

    @contextmanager
    def listening(self, folder: Path) -> Iterator[None]:
        """On the socket `http` in the folder."""
        relay = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                body = relay.fetch(unquote(self.path).lstrip("/"))
                self.send_response(404 if body is None else 200)
                self.end_headers()
                self.wfile.write(body or b"")

            def log_message(self, *arguments: object) -> None:
                pass

        held = os.open(folder, os.O_PATH)  # a socket's own path may be too long
        try:
            with ThreadingUnixStreamServer(f"/proc/self/fd/{held}/http", Handler) as server:
                (folder / "http").chmod(0o666)
                server.daemon_threads = True
                threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
                try:
                    yield
                finally:
                    server.shutdown()
        finally:
            os.close(held)
            for client in self._clients.values():
                client.close()

    def fetch(self, path: str) -> bytes | None:
        """From the first repository that has it. None if none does."""
        if summed := _CHECKSUM.fullmatch(path):
            body = self.fetch(summed[1])
            return None if body is None else hashlib.new(summed[2], body).hexdigest().encode()
        if not _ARTIFACT.fullmatch(path):
            return None
        for store in self._stores.values():
            if (store / path).is_file():
                return (store / path).read_bytes()
        for repository, store in self._stores.items():
            if (body := self._download(repository, path)) is not None:
                if not _CHANGES.search(path):
                    _keep(body, store / path)
                return body
        return None

    def _download(self, repository: Repository, path: str) -> bytes | None:
        """A redirect is followed without the login."""
        url = f"{repository.url}/{path}"
        answer = self._get(url, {"Authorization": repository.authorization} if repository.authorization else {})
        for _ in range(_MOST_REDIRECTS):
            if answer.has_redirect_location:
                answer = self._get(url := urljoin(url, answer.headers["Location"]), {})
        if answer.status_code not in (200, *_NOT_THERE):
            self.troubles[without_logins(f"{repository.url}: {answer.status_code or answer.text}")] = None
        return answer.content if answer.status_code == 200 else None

    def _get(self, url: str, headers: dict[str, str]) -> "Response":
        def pause_after(answer: "Response", tries: int) -> float | None:
            return tries if (answer.status_code == 429 or answer.status_code >= 500) and tries < _TRIES else None

        server = urljoin(url, "/")
        client = self._clients.get(server) or self._clients.setdefault(server, web.client_for(url, _TIMEOUT_S))
        return web.retried(lambda: web.get_with(client, url, headers), pause_after, time.sleep)


def _keep(body: bytes, place: Path) -> None:
    with staging() as scratch:
        (scratch / "file").write_bytes(body)
        place.parent.mkdir(parents=True, exist_ok=True)
        (scratch / "file").replace(place)
