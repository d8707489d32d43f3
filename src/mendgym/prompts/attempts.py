"""An earlier try at a patch, and what the visible tests found. A model's memory is written from these."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from mendgym.patch.change import FileChange
from mendgym.toolchains.evidence import Evidence
from mendgym.verdict import Result


class Expectation(StrEnum):
    FAIL_TO_PASS = "fail-to-pass"
    PASS_TO_PASS = "pass-to-pass"
    PASS_TO_FAIL = "pass-to-fail"


class Finding(NamedTuple):
    """What one test did with a patch."""

    expected: Expectation
    result: Result
    generated: bool
    evidence: Evidence = Evidence()
    reached: tuple[int, ...] = ()
    """For a script: more the further it got."""
    is_further: bool = False
    """Than without a patch."""

    @property
    def holds(self) -> bool:
        # A test that no longer even loads has not shown that the wrong behaviour is gone.
        return self.result.status in (("failed", "error") if self.expected is Expectation.PASS_TO_FAIL else ("passed",))


@dataclass
class Attempt:
    number: int
    reply: str
    changes: Sequence[FileChange] = ()
    error: str = ""
    """Why the patch was not run."""
    note: str = ""
    gives_up: bool = False
    """With an empty diff, where that may be the right answer."""
    repeats: "Attempt | None" = None
    findings: list[Finding] = field(default_factory=list)

    @property
    def patch(self) -> str:
        return "".join(change.render() for change in self.changes)

    @property
    def key(self) -> object:
        """The files that it produces, so that a reworded patch is still a repeat."""
        return [(c.source, c.target, c.after, c.new_mode) for c in self.changes] or " ".join(self.reply.split())

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.holds]

    @property
    def is_candidate(self) -> bool:
        return bool(self.changes) and not self.error and not self.repeats

    @property
    def outcome(self) -> str:
        if self.repeats or self.error:
            return "repeat" if self.repeats else "rejected"
        if self.failures:
            return "failing"
        shows_a_change = any(finding.expected is not Expectation.PASS_TO_PASS for finding in self.findings)
        return "solved" if shows_a_change else "unverified"
