"""Tests that do not run before the fix only because other tests keep their file or package from loading."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from mendgym.kinds.plan import plan_for
from mendgym.kinds.repository.isolating import IsolatedTests
from mendgym.kinds.repository.outline import Part
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File
from mendgym.task import Task
from mendgym.toolchains.model import Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.toolchains.running import run_suite


def bystanders_among(
    unloaded: Sequence[str], task: Task, suite: Suite, executor: Executor, *, after: SuiteRun, has_other_targets: bool
) -> set[str]:
    """Those of the tests that pass without the fix, once they have only their own share of the test patch.

    `after` is a run with the fix. New tests count only where nothing else needs the fix, since a stub would then do.
    """
    if not unloaded:
        return set()
    isolated, gold = IsolatedTests(suite), plan_for(task).gold

    def run(changes: frozenset[Part], fix: Sequence[File] = ()) -> SuiteRun:
        return run_suite(executor, replace(suite, tests=isolated.files_with(changes)), fix)

    def passing_without_fix(tests: list[str], changes: frozenset[Part], unfixed: SuiteRun) -> set[str]:
        """If the fix makes this version of a test fail, the commit has changed what it expects in some other way."""
        passed = {test for test in tests if unfixed.result_of(test).status == "passed"}
        if not passed:
            return passed
        fixed = run(changes, gold)
        return {test for test in passed if fixed.result_of(test).status != "failed"}

    original = run(frozenset())
    old: dict[frozenset[Part], list[str]] = defaultdict(list)
    new: dict[frozenset[Part], list[str]] = defaultdict(list)
    for test in unloaded:
        changes = frozenset().union(*map(isolated.changes_for, after.aliases.get(test) or [test]))
        status = original.result_of(test).status
        if status in ("passed", "missing"):
            (old if status == "passed" else new)[changes].append(test)
    found: set[str] = set()
    for changes, tests in old.items():
        found |= passing_without_fix(tests, changes, run(changes) if changes else original)
    new_tests = {test for tests in new.values() for test in tests}
    if has_other_targets or found | new_tests != set(unloaded):
        return found
    if all(passing_without_fix(tests, changes, run(changes)) == set(tests) for changes, tests in new.items()):
        return found | new_tests
    return found
