"""What a workspace does, on this machine or another."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, Self

from mendgym.sandbox.model import CommandResult, Piece
from mendgym.similarity.reading import Reading
from mendgym.verdict import Verdict

COMMAND_TIMEOUT_S = 60.0


class Tunnel(Protocol):
    """Runs one program in a workspace, and carries the bytes between it and the caller. The calls come in this order.

    The workspace must `run` no command between `start` and `stop`.
    Each raises `MendgymError` only if the sandbox has died.
    """

    def listen(self) -> int:
        """Open a port on the workspace's own loopback, and return its number."""

    def start(self, command: str) -> None:
        """Run it in a new bash, in the project's root, and do not wait."""

    def exchange(self, pieces: Sequence[Piece], wait_s: float) -> tuple[list[Piece], bool]:
        """Send these, and wait for bytes or for the command's end. Returns the bytes, and whether it has ended."""

    def stop(self) -> CommandResult:
        """End all that the command started. It has `timed_out` if it was still running."""


class Workspace(ABC):
    """A base tree with its environment active, in a sandbox of its own. `Grader.workspace` opens one."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None:
        """End its processes and drop its files."""

    @abstractmethod
    def run(self, command: str, timeout_s: float = COMMAND_TIMEOUT_S) -> CommandResult:
        """Run it in a new bash, in the project's root. Raises `MendgymError` only if the sandbox has died."""

    @abstractmethod
    def read(self, paths: Iterable[str]) -> dict[str, str]:
        """The texts of those that are ordinary files."""

    @abstractmethod
    def write(self, files: Mapping[str, str | None]) -> str:
        """None deletes a file. Returns why one could not be written, if so."""

    @property
    @abstractmethod
    def tunnel(self) -> Tunnel:
        """For an agent's own program, which must reach a model."""

    def diff(self) -> str:
        """What has changed so far, as `git apply` takes it. Raises `PatchError` if that is too much for a patch."""
        return "".join(change.render() for change in self.changes().files)

    @abstractmethod
    def changes(self) -> Reading:
        """The same, file by file."""

    @abstractmethod
    def grade(self) -> Verdict:
        """Judge the changes in a fresh sandbox. If this one has died, `reward` is None."""


def require_timeout(timeout_s: float) -> None:
    if not 0 < timeout_s < math.inf:
        raise ValueError(f"timeout_s must be a finite number above 0, not {timeout_s}")
