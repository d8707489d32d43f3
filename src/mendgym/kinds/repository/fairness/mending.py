"""Flag a task's unfair tests, and make the task fair if mendgym made it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from mendgym.candidates import Skip
from mendgym.kinds.repository.fairness.edits import is_compiled
from mendgym.kinds.repository.fairness.model import Need
from mendgym.kinds.repository.fairness.review import Review
from mendgym.kinds.repository.fairness.section import untold, with_section
from mendgym.task import Task
from mendgym.verdict import Result

_ONLY_QUOTES = "every target test's id quotes the gold"


def made_fair(task: Task, before: Mapping[str, Result]) -> Task | Skip:
    """The task with what its tests need in its statement, and without the tests whose ids quote the gold.

    A row of a published set is only flagged. `before` has what the listed tests did without the fix.
    """
    review = Review(task, before)
    if not is_our_own(task):
        return _flagged(task, review)
    # In a compiled language, even types that could be guessed are told, since one wrong type fails every test.
    if review.needs or any(is_compiled(change.path) for change in review.edits.code):
        task = _told(task, [*review.needs, *review.interface])
    waived = review.quoting_the_gold(task.statement)
    targets = tuple(test for test in task.fail_to_pass if test not in waived)
    if not targets:
        return Skip(_ONLY_QUOTES, f"Another right fix would give them other ids, as for {task.fail_to_pass[0]}")
    task = _flagged(_with_more(task, "waived_tests", waived), review)
    return replace(task, fail_to_pass=targets, pass_to_pass=tuple(t for t in task.pass_to_pass if t not in waived))


def with_interface(task: Task) -> Task:
    """With a statement that ends with all that the tests need, whoever made the task."""
    review = Review(task, {})
    return _flagged(_told(task, review.needs), review)


def flagged(task: Task) -> Task:
    """With `needs_interface`, and with `unfair_tests` if its target tests are known."""
    return _flagged(task, Review(task, {}))


def is_our_own(task: Task) -> bool:
    """Whether `mine` or `inject` made it."""
    extra = task.extra
    is_mined = bool(extra.get("commit")) and task.id.endswith(f"-{str(extra['commit'])[:12]}")
    return bool(extra.get("statement_source")) and (is_mined or bool(extra.get("bug_source")))


def _told(task: Task, needs: Iterable[Need]) -> Task:
    new = untold(needs, task.statement)
    told = replace(task, statement=with_section(task.statement, new))
    return _with_more(told, "added_to_statement", [need.line for need in new])


def _flagged(task: Task, review: Review) -> Task:
    """A test leaves `unfair_tests` only if nothing was done about it, and a new run shows it to be fair."""
    extra = {**task.extra, "needs_interface": [need.line for need in untold(review.needs, task.statement)]}
    if task.fail_to_pass:
        was_mended = extra.get("added_to_statement") or extra.get("waived_tests")
        earlier = _listed(task, "unfair_tests") if was_mended or not review.before else []
        found = [*review.needs_by_test, *review.quoting_the_gold(task.statement)]
        extra["unfair_tests"] = [*dict.fromkeys([*earlier, *found])]
    return replace(task, extra=extra)


def _with_more(task: Task, column: str, more: list[str]) -> Task:
    if not more:
        return task
    return replace(task, extra={**task.extra, column: [*dict.fromkeys([*_listed(task, column), *more])]})


def _listed(task: Task, column: str) -> list[str]:
    """A table may hold None or NaN where a row had no list."""
    found = task.extra.get(column)
    return [*map(str, found)] if isinstance(found, list | tuple) else []
