"""Keep in a task's row as many of the ranked tests as it has room for, and most for the code near its fix."""

import heapq
import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import islice

from mendgym.kinds.plan import as_changes, plan_for
from mendgym.kinds.repository.record import passing_in
from mendgym.kinds.repository.sources import own_files
from mendgym.kinds.repository.wider.index import Index, file_of
from mendgym.kinds.repository.wider.loading import with_slow_files
from mendgym.kinds.repository.wider.places import places_of
from mendgym.kinds.repository.wider.ranking import Ranking
from mendgym.kinds.repository.wider.survey import survey
from mendgym.sandbox.executor import Executor
from mendgym.task import Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Project
from mendgym.toolchains.results import SuiteRun

_MOST_TESTS, _MOST_LINKS = 2_000, 10_000
# For each test that a far file gets, how many go to a nearer place.
_FIXED, _BESIDE_THE_FIX, _IN_ITS_FOLDER, _FAR_FILE, _FAR_FUNCTION = 80.0, 12.0, 3.0, 1.0, 0.3


def with_wider_tests(task: Task, run: SuiteRun, executor: Executor) -> Task:
    """A validated task with its index. It gets none if its runner cannot run chosen tests, or if it lists them all.

    `run` is one of its listed tests with the gold patch.
    """
    plan, task = plan_for(task), replace(task, wider_tests="")
    project = plan.suite.project
    toolchain = toolchain_for(project.runtime)
    if not toolchain.picks_tests or (project.commit and not project.clone):
        return task
    files = own_files(project, toolchain)
    left_out = _listed_in(run, task) | {*(task.extra.get("flaky_tests") or ())}
    targets = toolchain.targets(project.runtime, files.test_modules)
    if {*targets} <= {*plan.suite.targets} and passing_in(run) <= left_out:
        return task

    ranking = survey(project, files, plan.suite.trusted, executor)
    gone = _missing_files(ranking, project, targets)
    usable = {test for test in ranking.seconds if test not in left_out and file_of(test) not in gone}
    if not usable:
        return task
    index = replace(index_for(ranking, usable, _nearness_to(task)), listed_s=run.calm_s)
    return replace(task, wider_tests=with_slow_files(index, task, executor).to_text())


def index_for(
    ranking: Ranking, usable: Collection[str], nearness: Callable[[str], float], most_links: int = _MOST_LINKS
) -> Index:
    """Deal the `usable` tests out to the places that they reach. A nearer place gets more turns."""
    kept: set[str] = set()
    reaching: dict[str, list[str]] = {}
    waiting: dict[str, Iterator[str]] = {}
    turns = [(1 / nearness(place), place) for place in ranking.places]
    heapq.heapify(turns)
    while turns and most_links:
        turn, place = heapq.heappop(turns)
        if place not in waiting:
            waiting[place] = (test for test in ranking.tests_for(place) if test in usable)
        if test := next((test for test in waiting[place] if test in kept or len(kept) < _MOST_TESTS), None):
            kept.add(test)
            reaching.setdefault(place, []).append(test)
            most_links -= 1
            heapq.heappush(turns, (turn + 1 / nearness(place), place))
    # A test that reaches no function can still read a constant or a data file.
    kept.update(islice(sorted({*usable} - kept), _MOST_TESTS - len(kept)))
    return Index({test: ranking.seconds[test] for test in kept}, reaching)


def _listed_in(run: SuiteRun, task: Task) -> set[str]:
    """By the runner's own ids, which a published list may spell otherwise."""
    names = {*task.fail_to_pass, *task.pass_to_pass}
    return names.union(*(run.aliases.get(name, ()) for name in names))


def _missing_files(ranking: Ranking, project: Project, targets: Collection[str]) -> set[str]:
    """The test files that were measured at another commit, and that this one lacks."""
    runtime, toolchain = project.runtime, toolchain_for(project.runtime)
    samples = {file_of(test): test for test in ranking.seconds}
    return {file for file, test in samples.items() if toolchain.targets(runtime, (), [test]) == (file,)} - {*targets}


def _nearness_to(task: Task) -> Callable[[str], float]:
    """How likely a patch is to change a place: where the gold does, or the statement points."""
    gold = {change.path: change for change in as_changes(task.tree, plan_for(task).gold)}
    fixed = {label for change in gold.values() for label in places_of(change).functions}
    folders, words = {*map(posixpath.dirname, gold)}, {*re.findall(r"\w*(?:_|[a-z][A-Z])\w+", task.statement)}

    def nearness(place: str) -> float:
        path, _, name = place.partition("::")
        if place in fixed or place in gold:
            return _FIXED
        if path in gold or name.rpartition(".")[2] in words:
            return _BESIDE_THE_FIX
        if posixpath.dirname(path) in folders or path in task.statement:
            return _IN_ITS_FOLDER if name else _BESIDE_THE_FIX
        return _FAR_FUNCTION if name else _FAR_FILE

    return nearness
