"""Gather what each of a task's tests needs and is not given."""

from collections.abc import Mapping
from functools import cache, cached_property

from mendgym.kinds.repository.fairness.edits import Edits
from mendgym.kinds.repository.fairness.given import Given
from mendgym.kinds.repository.fairness.ids import quoting_the_gold
from mendgym.kinds.repository.fairness.model import Need
from mendgym.kinds.repository.fairness.names import Names, names_missed_in
from mendgym.kinds.repository.fairness.section import own_words
from mendgym.kinds.repository.fairness.texts import Texts
from mendgym.kinds.repository.fairness.usage import NewTests, Usage
from mendgym.task import Task
from mendgym.verdict import Result

_NEVER_STARTED = ("missing", "error")


class Review:
    """`before` has what the tests did without the fix. Where it is empty, the patches alone decide."""

    def __init__(self, task: Task, before: Mapping[str, Result]) -> None:
        self.task, self.before = task, before
        self.edits = Edits.of(task)
        self.tests = NewTests(task, self.edits)
        self._given = Given(own_words(task.statement), task.tree, [*self.edits.code, *self.edits.tests])

    @cached_property
    def names(self) -> Names:
        return Names(self.edits, self._given)

    @cached_property
    def usages(self) -> dict[str, Usage]:
        """By target test."""
        return self.tests.by_test(self.task.fail_to_pass)

    @cached_property
    def needs_by_test(self) -> dict[str, list[Need]]:
        """Of the tests that need something which the statement's own words do not give."""
        to_load, blocked = [*self.names.needs(self.tests.to_load)], set(self._blocked_targets())
        needs_of = cache(self._needs)  # the cases of one test share their code
        found = {}
        for test, usage in self.usages.items():
            missing = names_missed_in(self.before[test].message if test in self.before else "")
            found[test] = [*needs_of(usage, missing), *(to_load if test in blocked else ())]
        return {test: needs for test, needs in (found | self._needs_of_kept_tests()).items() if needs}

    @property
    def needs(self) -> list[Need]:
        """Of the whole task. If its target tests are not known yet, every new test counts."""
        if not self.task.fail_to_pass:
            return self._needs(self.tests.whole, frozenset()) if self.edits.tests else []
        return [need for needs in self.needs_by_test.values() for need in needs]

    @property
    def interface(self) -> list[Need]:
        """Every new definition that the target tests use. It is told along with anything else that must be."""
        lines = dict.fromkeys(line for usage in self.usages.values() for line in usage.lines)
        return [*self.names.used(Usage(tuple(lines)))]

    def quoting_the_gold(self, statement: str) -> list[str]:
        """A test that was there before the fix owes nothing to the gold."""
        listed = *self.task.fail_to_pass, *self.task.pass_to_pass
        new = (test for test in listed if test not in self.before or self.before[test].status == "missing")
        return quoting_the_gold(new, self.edits, statement, self.task.tree)

    @cached_property
    def _texts(self) -> Texts:
        return Texts(self.edits, self._given)

    def _needs(self, usage: Usage, missing: frozenset[str]) -> list[Need]:
        return [*self.names.needs(usage, missing), *self._texts.needs(usage, self.names.declared)]

    def _needs_of_kept_tests(self) -> dict[str, list[Need]]:
        """A test passes without the fix if the old code ignores its new option. Under another name, a fix fails it."""
        options = self.names.untold_options(self.tests.whole)
        lines = {test: self.tests.lines_of(test) for test in self.task.pass_to_pass if options}
        usages = {test: Usage(tuple(found)) for test, found in lines.items()}
        return {test: [*self.names.needs(usage)] for test, usage in usages.items() if options & usage.keywords}

    def _blocked_targets(self) -> list[str]:
        """Those that cannot start until the test files load. If only other tests wait for that, all of them."""
        targets = self.task.fail_to_pass
        unloaded = {test for test, result in self.before.items() if result.status in _NEVER_STARTED}
        if self.before and not unloaded:
            return []
        return [test for test in targets if test in unloaded] or [*targets]
