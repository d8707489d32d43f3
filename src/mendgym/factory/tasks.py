"""Make a task of a bug that has passed its trials."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from mendgym.candidates import Skip
from mendgym.factory.bugs import Bug
from mendgym.factory.codebase import Codebase
from mendgym.factory.definitions import Failure
from mendgym.factory.hiding import holes_for
from mendgym.factory.statements import statement_of, symptoms_among
from mendgym.factory.symptoms import Symptom, error_in
from mendgym.factory.trials import Case
from mendgym.languages.splices import Splice, spliced
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.task import Task
from mendgym.trees.git import commit_time

NO_REPORT = Skip("no symptom can be reported without the fix")
CANNOT_HIDE = Skip("its tests cannot be hidden")

_SAME_PLACE_LINES = 6  # as near as a diff puts into one hunk
_SMALL_BUG_LINES = 4


def task_of(case: Case, codebase: Codebase) -> Task | Skip:
    bug, project = case.bug, codebase.project
    holes = _holes(case, codebase) if codebase.hides_tests else []
    if holes is None:
        return CANNOT_HIDE
    broken = [*bug.splices, *holes]
    gold = _diff(codebase, broken, holes)
    if not (symptoms := _symptoms(case, gold, codebase)):
        return NO_REPORT
    has_more = len(case.failures) > len(symptoms)
    listed = (*case.fail_to_pass, *case.pass_to_pass)
    targets = codebase.toolchain.targets(project.runtime, (), listed)
    return Task(
        id=case.id,
        statement=statement_of(symptoms, has_more=has_more, shows_tests=not codebase.hides_tests),
        gold=gold,
        repo=project.repo,
        base_commit=project.commit,
        clone=project.clone,
        setup_patch=_diff(codebase, (), broken),
        test_patch=_diff(codebase, broken, bug.splices),
        fail_to_pass=tuple(case.fail_to_pass),
        pass_to_pass=tuple(case.pass_to_pass),
        wider_tests=codebase.wider_tests,
        runtime=replace(project.runtime, targets=targets),
        extra=_columns(bug, codebase),
    )


def _holes(case: Case, codebase: Codebase) -> list[Splice] | None:
    """An id that stands for a whole file has no definition, but the failed tests in it have."""
    known = {failure.id for failure in case.failures}
    others = (Failure(test, "") for test in case.fail_to_pass if test not in known and test not in codebase.tree)
    return holes_for([*case.failures, *others], codebase)


def _symptoms(case: Case, gold: str, codebase: Codebase) -> list[Symptom]:
    """One for each bug that went into it. A larger bug gets a second, since one seldom shows all that it does."""
    if not case.parts:
        return symptoms_among(case.failures, gold, codebase)[: 1 if _size(case.bug) <= _SMALL_BUG_LINES else 2]
    shown = []
    for part in case.parts:
        of_others = {failure.id for other in case.parts if other is not part for failure in other.failures}
        alone = {failure.id: error_in(failure.message, codebase) for failure in part.failures}
        # Where the error is another than with this part alone, a second part is in its way.
        same = (failure for failure in case.failures if alone.get(failure.id) == error_in(failure.message, codebase))
        shown += symptoms_among([failure for failure in same if failure.id not in of_others], gold, codebase)[:1]
    return shown if len(shown) == len(case.parts) else []


def _diff(codebase: Codebase, before: Sequence[Splice], after: Sequence[Splice]) -> str:
    """Between the working code with some splices and the same with others."""
    tree = codebase.tree
    old, new = spliced(tree, before), spliced(tree, after)
    texts = ((path, old.get(path, tree[path]), new.get(path, tree[path])) for path in sorted({*old, *new}))
    changes = (FileChange(path, path, Text.split(was), Text.split(now)) for path, was, now in texts if was != now)
    return "".join(change.render() for change in changes)


def _size(bug: Bug) -> int:
    return sum(max(splice.end - splice.start, len(splice.lines)) for splice in bug.splices)


def _columns(bug: Bug, codebase: Codebase) -> dict[str, object]:
    """A change outside any function counts as one to the file's own top level."""
    splices = bug.splices
    labels = ([found.label for found in codebase.functions_at(splice)] or [f"{splice.path}::"] for splice in splices)
    apart = (two.path != one.path or two.start - one.end > _SAME_PLACE_LINES for one, two in pairwise(splices))
    return {
        "bug_source": bug.source,
        "bug_kinds": sorted(set(bug.kinds)),
        "bug_functions": sorted({label for of_splice in labels for label in of_splice}),
        "bug_files": len({splice.path for splice in splices}),
        "bug_places": 1 + sum(apart),
        "bug_lines": _size(bug),
        "undone_commit": bug.commit,
        "statement_source": "tests",
        "created_at": commit_time(codebase.project.clone, codebase.project.commit),
    }
