"""What a commit's tests do on working code: which of them always pass, and which lines each reaches.

That code is the gold of every bug that is written into it, so one record serves all such tasks. It tells where a bug
can be, so no `Problem` holds it.
"""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mendgym.errors import MendgymError
from mendgym.kinds.repository.validation import described, names_the_time
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.guests import guest_folder
from mendgym.sandbox.model import Limits
from mendgym.store.cache import cache_folder, entry, key_of
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.attempts import Attempts
from mendgym.toolchains.model import BuildError, Suite
from mendgym.toolchains.results import Reach, SuiteRun
from mendgym.toolchains.running import run_suite, with_users_limits

_SUITE_TIMEOUT_S = 1_800
_SLOW_SHARE = 0.25  # of the default limit. The tasks of a slower suite get the longer one.
_COVERAGE_SLOWDOWN = 10
_GOOD_SHARE = 0.9  # of tests that pass, in an environment that needs no other to be tried
_CLOCK_TICK_S = 1.05
_HEAVY_CALLS = 50_000
_ADVICE = (
    "Choose the tests with --tests or --test-command, use an environment that works with --python, or name what is "
    "missing under `packages` in --settings. Tests get no network."
)

Lines = Mapping[str, int]

_log = logging.getLogger("mendgym.notices")


class SuiteError(MendgymError):
    """A repository's tests do not run as they stand. The message says what to try."""


class Group(NamedTuple):
    """Tests that always pass and whose coverage was measured together: one test, one with its subtests, or a file."""

    name: str
    """An id that passes only if all of them do. Empty if there is none, as for a file with a skipped test."""
    tests: tuple[str, ...]
    lines: Lines | None
    """As in `Reach`. None if they could not be measured."""
    seconds: float
    is_heavy: bool
    """Whether they do far more work than most. It is counted in calls, so that no choice rests on a clock."""

    def reaches(self, lines: Lines) -> bool:
        """Whether they run any of these. If they could not be measured, they are taken to."""
        return self.lines is None or any(self.lines.get(path, 0) & bits for path, bits in lines.items())


@dataclass(frozen=True)
class GoldRecord:
    suite: Suite
    """All the tests, in an environment that is spelled out."""
    groups: tuple[Group, ...]
    on_import: Lines
    """The lines that run before any test does."""
    dependencies: tuple[str, ...]
    """The modules that may be loaded once for many runs."""
    wall_s: float
    unusable: int
    """How many tests fail, are skipped or are flaky."""


@dataclass(frozen=True)
class Recording:
    """The job that makes a `GoldRecord`. Raises `SuiteError`, or `BuildError` if no environment can be made."""

    suite: Suite
    sources: tuple[str, ...]
    repeats: int

    def run(self, executor: Executor) -> GoldRecord:
        """The suite is always run once. The rest comes from the cache if the same tests have passed before."""
        suite, first = self._in_best_environment(executor)
        passing = sorted(passing_in(first))
        key = key_of(suite, self.sources, self.repeats, passing, guest_folder().name, executor.settings.python)
        if (cache_folder("records") / key).exists():
            groups, on_import = _loaded(entry("records", key))
        else:
            groups, on_import = self._measure(executor, suite, first)
            if any(group.lines is not None for group in groups):  # or the next run may have the tools
                entry("records", key, partial(_store, groups, on_import))
        if _SLOW_SHARE * Limits.timeout_s < first.wall_s and not suite.project.runtime.timeout_s:
            suite = _with_time(suite, _SUITE_TIMEOUT_S)
        return GoldRecord(
            suite=suite,
            groups=tuple(groups),
            on_import=on_import,
            dependencies=tuple(first.loaded.get("dependencies", ())),
            wall_s=first.wall_s,
            unusable=len(first.results) - sum(len(group.tests) for group in groups),
        )

    def _in_best_environment(self, executor: Executor) -> tuple[Suite, SuiteRun]:
        project, tried = self.suite.project, []
        failure: BuildError | None = None
        attempts = Attempts(project, executor, checked=False)
        for runtime in attempts:
            suite = replace(self.suite, project=replace(project, runtime=with_users_limits(executor, runtime)))
            try:
                tried.append((suite, run := run_suite(executor, _with_time(suite, _SUITE_TIMEOUT_S), ())))
            except BuildError as error:
                attempts.note_error(failure := error)
                continue
            if len(passing_in(run)) >= max(1.0, _GOOD_SHARE * sum(r.status != "skipped" for r in run.results.values())):
                attempts.note_success()
                break
            attempts.note_run(run)
        if failure and not tried:
            raise failure
        suite, run = max(tried, key=lambda pair: len(passing_in(pair[1])))
        if not passing_in(run):
            failures = described([result for result in run.results.values() if result.status in ("failed", "error")])
            cause = "\n".join(filter(None, [run.fault, *run.tampering, failures or run.output[-1_000:].strip()]))
            raise SuiteError(f"The tests of {project.repo} do not run here.\n{cause}\n{_ADVICE}")
        return suite, run

    def _measure(self, executor: Executor, suite: Suite, first: SuiteRun) -> tuple[list[Group], Lines]:
        """The groups, and the lines that run on import."""
        started = time.time()
        time.sleep(max(0.0, _CLOCK_TICK_S - first.wall_s))  # so that an id which holds the time shows it
        measuring = _with_time(replace(suite, measured=self.sources), _COVERAGE_SLOWDOWN * _SUITE_TIMEOUT_S)
        with ThreadPoolExecutor(1) as beside:
            future = beside.submit(_measured, executor, measuring)
            runs = [run_suite(executor, _with_time(suite, _SUITE_TIMEOUT_S), ()) for _ in range(self.repeats - 1)]
            measured = future.result()
        if measured.coverage:
            runs.append(measured)
        else:
            advice = toolchain_for(suite.project.runtime).coverage_advice
            _log.warning(
                "The coverage of %s could not be measured, so more bugs must be tried. %s", suite.project.repo, advice
            )
        steady = passing_in(first).intersection(*map(passing_in, runs))
        if not (steady := {test for test in steady if not names_the_time(started, test)}):
            raise SuiteError(f"No test of {suite.project.repo} passes every time.\n{_ADVICE}")
        on_import = next((reach.lines for reach in measured.coverage if not reach.name), {})
        return groups_of(first, steady, measured.coverage), on_import


def _measured(executor: Executor, suite: Suite) -> SuiteRun:
    try:
        return run_suite(executor, suite, ())
    except BuildError as error:  # the tool cannot be fetched
        _log.warning("%s", error)
        return SuiteRun.of_one("coverage", str(error))


def _with_time(suite: Suite, timeout_s: float) -> Suite:
    """With this limit, unless the user has given one."""
    runtime = suite.project.runtime
    return replace(suite, project=replace(suite.project, runtime=replace(runtime, timeout_s=int(timeout_s))))


def passing_in(run: SuiteRun) -> set[str]:
    """The tests that passed, if the run can be trusted."""
    if run.fault or run.tampering:
        return set()
    return {result.id for result in run.results.values() if result.status == "passed"}


def groups_of(run: SuiteRun, steady: set[str], coverage: Sequence[Reach]) -> list[Group]:
    """Each steady test goes with the measurement of itself, of its parent test or of its file."""
    reaches = {reach.name: reach for reach in coverage if reach.name}
    members: dict[str, list[str]] = defaultdict(list)
    for test in run.results:
        unit, _, name = test.partition("::")
        holders = test, f"{unit}::{name.partition('/')[0]}"
        members[next((holder for holder in holders if holder in reaches), unit)].append(test)
    groups = []
    for name, tests in sorted(members.items()):
        is_whole = steady.issuperset(tests) and run.result_of(name).status == "passed"
        _, lines, seconds, calls = reaches.get(name, (name, None, 0.0, 0))
        if kept := sorted(steady.intersection(tests)):
            groups.append(Group(name if is_whole else "", tuple(kept), lines, seconds, calls > _HEAVY_CALLS))
    return groups


def _store(groups: Sequence[Group], on_import: Lines, folder: Path) -> None:
    """The lines are written in hexadecimal, since Python reads no decimal number of that length."""

    def as_text(lines: Lines | None) -> dict[str, str] | None:
        return None if lines is None else {path: f"{bits:x}" for path, bits in lines.items()}

    rows = [(name, tests, as_text(lines), *cost) for name, tests, lines, *cost in groups]
    (folder / "record.json").write_text(json.dumps([rows, as_text(on_import)]))


def _loaded(folder: Path) -> tuple[list[Group], Lines]:
    def as_bits(lines: Mapping[str, str]) -> Lines:
        return {path: int(text, 16) for path, text in lines.items()}

    rows, on_import = json.loads((folder / "record.json").read_bytes())
    groups = [Group(name, tuple(tests), lines and as_bits(lines), *cost) for name, tests, lines, *cost in rows]
    return groups, as_bits(on_import)
