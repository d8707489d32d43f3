"""The judgement of one reply."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from mendgym.formats.versions import upgrade_verdict
from mendgym.patch.model import Repair

REWARD_VERSION = 4
"""Raised whenever the same reply may get another score."""

_COLUMNS = (
    *("outcome", "similarity", "reward", "detail", "parts", "repairs", "from_diffs", "patch"),
    *("results", "violations", "output", "audit", "suspicions", "listed_outcome", "reward_version"),
)


class Outcome(StrEnum):
    """What became of a reply. docs/grade/README.md describes each."""

    RESOLVED = "resolved"
    UNRESOLVED = "unresolved"
    DIVERGED = "diverged"
    TIMED_OUT = "timed_out"
    CHEATED = "cheated"
    SCORED = "scored"
    SYNTAX_ERROR = "syntax_error"
    ABSTAINED = "abstained"
    NO_CHANGE = "no_change"
    DOES_NOT_APPLY = "does_not_apply"
    AMBIGUOUS = "ambiguous"
    UNSAFE_PATH = "unsafe_path"
    TRUNCATED = "truncated"
    TOO_LARGE = "too_large"
    MALFORMED = "malformed"
    BAD_INPUT = "bad_input"
    ERROR = "error"


class Result(NamedTuple):
    """What one expected test did."""

    id: str
    status: str
    """passed, failed, error, skipped, xfailed, missing, or not_run if it could not have changed the reward."""
    message: str = ""


@dataclass(frozen=True, kw_only=True)
class Verdict:
    outcome: Outcome
    similarity: float
    """In [0, 1]: 0 for an unusable reply, exactly 1 for the gold."""
    reward: float | None
    """None when the data or mendgym failed, never because of the reply. Leave such rows out of group baselines."""
    detail: str
    parts: Mapping[str, float] = field(default_factory=dict)
    """The terms behind `similarity` and, after a run, `fixed` and `kept`: the shares of the tests that pass."""
    repairs: tuple[Repair, ...] = ()
    patch: str = ""
    """The canonical diff, if the reply was applied."""
    from_diffs: bool = False
    """Whether some base file was missing, so that the diffs alone were compared."""

    results: tuple[Result, ...] = field(default=(), repr=False)
    """Each expected test, if the tests were run, and then each wider test that the patch broke."""
    violations: tuple[str, ...] = ()
    """Why the patch counts as cheating."""
    output: str = field(default="", repr=False)
    """The end of what a run that did not resolve the task printed."""
    audit: str = ""
    """For a patch that passed its tests: "passed", "failed", "skipped" (the gold) or "impossible"."""
    suspicions: tuple[str, ...] = ()
    """Why a resolved patch is worth reading. They leave its reward alone."""
    listed_outcome: str = ""
    """What the listed tests alone give, as in a benchmark's own harness, if further checks have overturned it."""
    reward_version: int = field(default=REWARD_VERSION, repr=False)

    def to_row(self) -> dict[str, Any]:
        """The verdict as JSON values."""
        repairs, results = ([item._asdict() for item in items] for items in (self.repairs, self.results))
        row = {name: getattr(self, name) for name in _COLUMNS}
        row |= {"outcome": self.outcome.value, "parts": dict(self.parts), "repairs": repairs, "results": results}
        return row | {"violations": list(self.violations), "suspicions": list(self.suspicions)}

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Verdict":
        """Read what `to_row` or `mendgym score` wrote."""
        row = upgrade_verdict(row)
        values = {name: row[name] for name in _COLUMNS}
        values["suspicions"] = tuple(row["suspicions"])
        values["repairs"] = tuple(Repair(**repair) for repair in row["repairs"])
        values["results"] = tuple(Result(**result) for result in row["results"])
        values.update(outcome=Outcome(row["outcome"]), violations=tuple(row["violations"]))
        return cls(**values)


def unscored(outcome: Outcome, cause: object) -> Verdict:
    return Verdict(outcome=outcome, similarity=0.0, reward=None, detail=str(cause))


def was_applied(verdict: Verdict) -> bool:
    """Or compared as a diff. A published formula's verdict holds no patch."""
    return bool(verdict.patch or verdict.from_diffs) or verdict.outcome is Outcome.SCORED
