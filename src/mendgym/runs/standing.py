"""Tell a reply that failed from one that was never tested, and from one that could not be scored."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

TESTED_OUTCOMES = frozenset({"resolved", "unresolved", "diverged", "timed_out", "cheated"})
"""Only a run with tests gives these."""

Row = Mapping[str, Any]


class Standing(StrEnum):
    """What is known about whether a reply works. Only `PASSED` and `FAILED` count in a resolved rate."""

    PASSED = "passed"
    FAILED = "failed"
    UNTESTED = "untested"
    UNSCORED = "unscored"


def standing_of(row: Row) -> Standing:
    """Classify a score. A refused reply has failed if its run had tests, and is otherwise untested like the rest."""
    if row.get("reward") is None:
        return Standing.UNSCORED
    if row["outcome"] == "resolved":
        return Standing.PASSED
    if row["outcome"] in TESTED_OUTCOMES:
        return Standing.FAILED
    if row["outcome"] == "scored" or not row.get("run"):
        return Standing.UNTESTED
    return Standing.FAILED


class Scale(NamedTuple):
    """How a reward was made. Rewards can be averaged or compared only on one scale."""

    tested: bool
    version: int

    @classmethod
    def of(cls, row: Row) -> "Scale":
        return cls(standing_of(row) is not Standing.UNTESTED, row["reward_version"])
