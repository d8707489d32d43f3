"""What a remote grader needs of a way to reach nodes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from mendgym.errors import ResumableError
from mendgym.remote import wire
from mendgym.sandbox.model import SandboxError


class LostError(SandboxError, ResumableError):
    """A worker did not answer. It may or may not have done what it was asked."""


class Worker(ABC):
    machine: str
    """Workers with the same one share a cache."""
    slots: int
    """How many calls it can work on at a time."""
    piece_bytes: int
    """Of a parcel, in one message."""
    lease_s: float

    @abstractmethod
    def exchange(self, message: bytes) -> bytes:
        """Have its `Node` answer. Thread-safe. Raises `LostError`."""

    def ask(self, request: wire.Fields) -> Any:
        """Return the call's result, or raise its error."""
        try:
            answer = wire.loads(self.exchange(wire.dumps(request)))
        except ValueError as error:
            raise LostError(f"The answer of {self.machine} was cut short, or is not mendgym's.") from error
        if "error" in answer:
            raise wire.decoded_error(answer["error"])
        return wire.decoded(answer["result"])

    def do(self, action: str, *arguments: object, name: str = "") -> Any:
        """For a request that needs no settings, and names nothing of this machine."""
        return self.ask({"do": action, "arguments": wire.encoded(arguments), "name": name})


class Workers(ABC):
    """Thread-safe."""

    @abstractmethod
    def present(self) -> Sequence[Worker]:
        """At least one. Raises `LostError` if there is none for now."""

    @abstractmethod
    def note_lost(self, worker: Worker) -> None: ...

    @abstractmethod
    def close(self) -> None: ...
