"""Turn a reply into an `Attempt`, with all that can be learned without running it."""

from collections.abc import Sequence

from mendgym.filekinds import Kind, kind_of
from mendgym.kinds.problem import Problem
from mendgym.patch.change import FileChange
from mendgym.patch.model import PatchError, Refusal
from mendgym.patch.parse import parse_reply
from mendgym.policy.model import Completion
from mendgym.prompts.attempts import Attempt
from mendgym.similarity.reading import Reading

CUT_OFF = "The reply hit the token limit. Think less, and keep the answer short."
EMPTY = "The reply was empty."


def read_attempt(problem: Problem, number: int, completion: Completion, test_paths: frozenset[str]) -> Attempt:
    attempt = Attempt(number, completion.text)
    if completion.cut_off or not completion.text.strip():
        attempt.error = CUT_OFF if completion.cut_off else EMPTY
        return attempt
    try:
        changes = Reading.of(parse_reply(completion.text), problem.tree, lambda path: False, strict=False).files
    except PatchError as error:
        attempt.error = f"The patch was not applied. {error}"
        attempt.gives_up = error.kind is Refusal.ABSTAINED and problem.may_give_up
        return attempt
    return screened(problem, attempt, changes, test_paths)


def screened(problem: Problem, attempt: Attempt, changes: Sequence[FileChange], test_paths: frozenset[str]) -> Attempt:
    """The attempt, with those of the changes that count, and with why they cannot be run if so."""
    kept, violations, litter = problem.screen(changes, test_paths)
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
