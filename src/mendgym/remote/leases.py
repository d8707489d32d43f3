"""What a node holds open for a client, for as long as the client keeps asking for it."""

import secrets
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from mendgym.sandbox.model import SandboxError

Held = TypeVar("Held")

LEASE_S = 120.0


@dataclass
class _Lease(Generic[Held]):
    held: Held
    close: Callable[[], None]
    renewed_at: float


class Leases(Generic[Held]):
    """Thread-safe."""

    def __init__(self, noun: str, lease_s: float) -> None:
        self._noun, self._lease_s = noun, lease_s
        self._leases: dict[str, _Lease[Held]] = {}
        self._closed = threading.Event()
        threading.Thread(target=self._close_abandoned, daemon=True).start()

    def add(self, held: Held, close: Callable[[], None]) -> str:
        """Returns a name for it that no other client can guess."""
        self._leases[name := secrets.token_hex(16)] = _Lease(held, close, time.monotonic())
        return name

    def get(self, name: str) -> Held:
        """Raises `SandboxError` if it has been closed."""
        if not (lease := self._leases.get(name)):
            raise SandboxError(f"The {self._noun} is gone. Its worker was restarted, or took it for abandoned.")
        lease.renewed_at = time.monotonic()
        return lease.held

    def renew(self, names: Iterable[str]) -> None:
        for lease in filter(None, map(self._leases.get, names)):
            lease.renewed_at = time.monotonic()

    def end(self, name: str) -> None:
        if lease := self._leases.pop(name, None):
            lease.close()

    def close(self) -> None:
        self._closed.set()
        for name in list(self._leases):
            self.end(name)

    def _close_abandoned(self) -> None:
        while not self._closed.wait(self._lease_s / 8):
            for name, lease in list(self._leases.items()):
                if time.monotonic() > lease.renewed_at + self._lease_s:
                    self.end(name)
