"""What may become a task, and why something does not."""

from collections.abc import Callable
from typing import NamedTuple

from mendgym.task import Task

TRY_AGAIN = "failed for now; --resume tries again"
NEEDS_CLONE = "may need its clone; --resume tries again"
NEEDS_LFS = "needs Git LFS files; --resume tries again"


class Skip(NamedTuple):
    """Why something is not a task. `reason` is one of a few fixed phrases, so that it can be counted."""

    reason: str
    detail: str = ""

    @property
    def is_final(self) -> bool:
        """False if the cause lies outside the task. Such a skip is shown, and is not recorded."""
        return self.reason not in (TRY_AGAIN, NEEDS_CLONE, NEEDS_LFS)


class Candidate(NamedTuple):
    id: str
    make: Callable[[], Task | Skip]
    digest: str = ""
    """Of what it is made from, if that can change between a run and its resumption."""
