"""What a workspace does, on this machine or another."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Self

from mendgym.sandbox.model import CommandResult
from mendgym.similarity.reading import Reading
from mendgym.verdict import Verdict

COMMAND_TIMEOUT_S = 60.0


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
