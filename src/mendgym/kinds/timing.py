"""How long a patch may run, and whether a run that failed says anything of the patch."""

from collections.abc import Collection
from typing import Protocol

from mendgym.sandbox.model import OutageError, SandboxError

LEAST_S = 30.0
_TIMES_THE_GOLD = 10


class Timed(Protocol):
    @property
    def wall_s(self) -> float: ...

    @property
    def is_doubtful(self) -> bool: ...


def limit_after(gold_s: float) -> float:
    return max(LEAST_S, _TIMES_THE_GOLD * gold_s)


def require_calm(doubtful: Timed, control: Timed, *, timed_out: bool) -> None:
    """`control` is a run of the gold, made just now. Raises `OutageError` if the machine may be the cause."""
    if control.is_doubtful or (timed_out and 2 * control.wall_s > doubtful.wall_s):
        raise OutageError("The machine is too busy, or short of memory, to tell whether the patch works.")


def require_provided(lacked: Collection[str]) -> None:
    """For what a failing patch asked of the sandbox in vain, and the gold did not. Raises `SandboxError` at any."""
    if lacked:
        raise SandboxError(f"The patch may have failed only for want of {lack_of(lacked)}")


def lack_of(lacked: Collection[str]) -> str:
    return f"{' and '.join(sorted(lacked))}, which this sandbox cannot give. bubblewrap can."
