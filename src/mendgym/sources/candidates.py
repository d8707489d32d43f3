"""What may become a task, and why something does not."""

from collections.abc import Callable
from typing import NamedTuple

from mendgym.task import Task

TRY_AGAIN = "failed for now; --resume tries again"  # such a skip is not recorded


class Skip(NamedTuple):
    """Why something is not a task. `reason` is one of a few fixed phrases, so that it can be counted."""

    reason: str
    detail: str = ""


class Candidate(NamedTuple):
    id: str
    make: Callable[[], Task | Skip]
    digest: str = ""
    """Of what it is made from, if that can change between a run and its resumption."""
