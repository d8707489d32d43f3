"""How long a patch may run, and whether a run that did not end by itself says anything of the patch."""

from typing import Protocol

from mendgym.sandbox.model import OutageError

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
