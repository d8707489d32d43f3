"""One try at a patch, and what became of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

from mendgym.episodes.problem import Problem
from mendgym.episodes.visible import Expectation, Finding
from mendgym.filekinds import Kind, is_source, kind_of
from mendgym.kinds.repository.guard import screen
from mendgym.kinds.script.guard import script_violations
from mendgym.patch.change import FileChange
from mendgym.patch.model import PatchError, Refusal
from mendgym.patch.parse import parse_reply
from mendgym.patch.text import Text
from mendgym.policy.model import Completion
from mendgym.similarity.reading import Reading

CUT_OFF = "The reply hit the token limit. Think less, and keep the answer short."
EMPTY = "The reply was empty."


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


def read_attempt(problem: Problem, number: int, completion: Completion, test_paths: frozenset[str]) -> Attempt:
    """Everything that can be learned without running the patch."""
    attempt = Attempt(number, completion.text)
    if completion.cut_off or not completion.text.strip():
        attempt.error = CUT_OFF if completion.cut_off else EMPTY
        return attempt
    try:
        changes = Reading.of(parse_reply(completion.text), problem.tree, lambda path: False, strict=False).files
    except PatchError as error:
        attempt.error = f"The patch was not applied. {error}"
        attempt.gives_up = error.kind is Refusal.ABSTAINED and bool(problem.project.runtime.release)
        return attempt
    return screened(problem, attempt, changes, test_paths)


def screened(problem: Problem, attempt: Attempt, changes: Sequence[FileChange], test_paths: frozenset[str]) -> Attempt:
    """The attempt, with those of the changes that count, and with why they cannot be run if so."""
    # A source file that the user or the task points to may be edited, even if its name suggests a test helper.
    editable = {path: Text.of(problem.tree[path]) for path in problem.pinned if is_source(path)}
    litter: set[str] = set()
    if problem.script:
        kept, violations = (
            list(changes),
            [v for c in changes for v in script_violations(c.after.joined, [c.before.joined])],
        )
    else:
        kept, violations, if_loaded, litter = screen(changes, problem.project, editable, test_paths)
        violations += chain.from_iterable(if_loaded.values())
    attempt.changes = kept or changes
    if violations:
        attempt.error = f"That is not allowed: {'; '.join(violations)}. Fix the cause in the source code."
    elif not kept:
        attempt.error = "The patch only adds tests. Change the source code."
    elif broken := Reading(kept).code(lambda path: kind_of(path) is not Kind.DOC and path not in litter).syntax_error:
        attempt.error = f"The patch has a syntax error in {broken}."
    if len(kept) < len(changes):
        attempt.note = "Its edits to tests were left out."
    return attempt
