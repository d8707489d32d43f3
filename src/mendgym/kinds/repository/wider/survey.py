"""Measure which of a project's tests reach which functions, in a bounded time for each task.

A large suite takes far longer than validating a task does. So the tasks of one clone and year share what is known, and
each adds to it for some seconds, starting with the test files that are nearest to its fix.
"""

import fcntl
import json
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mendgym.encoding import decode
from mendgym.kinds.repository.record import Group, groups_of, passing_in
from mendgym.kinds.repository.sources import OwnFiles
from mendgym.kinds.repository.wider.check import attempt
from mendgym.kinds.repository.wider.ranking import Ranking, Route, routes_of
from mendgym.sandbox.executor import Executor
from mendgym.store.cache import entry, key_of, locked
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.trees.commit import CommitTree
from mendgym.trees.git import commit_time

_SURVEY_S = 8  # after which no further batch is started
_REFRESH_S = 5  # test files that have changed are measured again if together they took less
_BATCH_FILES, _BATCH_S = 20, 15


class _Batch(NamedTuple):
    """What one run showed. Each is a file in the cache."""

    versions: Mapping[str, str]
    """A hash of each test file that it dealt with."""
    took_s: float
    seconds: Mapping[str, float]
    routes: Sequence[Route]


def survey(project: Project, files: OwnFiles, near: Sequence[str], executor: Executor) -> Ranking:
    """All that is known of the project's tests, after measuring some more. `near` are the paths of the fix."""
    folder = folder_for(project)
    # If another task is measuring, only one that would know nothing waits for it.
    with suppress(BlockingIOError), locked(folder / "lock", fcntl.LOCK_NB if _stored(folder) else 0):
        _measure_more(folder, project, files, near, executor)
    return _ranking_of(_stored(folder))


def _measure_more(folder: Path, project: Project, files: OwnFiles, near: Sequence[str], executor: Executor) -> None:
    versions = _versions(project.tree, files.test_modules)
    waiting = _nearest_first(_to_measure(versions, [*map(_read, _stored(folder))]), near)
    chunks = [waiting[at : at + _BATCH_FILES] for at in range(0, len(waiting), _BATCH_FILES)]
    deadline = time.monotonic() + _SURVEY_S
    while chunks and time.monotonic() < deadline:
        modules = chunks.pop(0)
        run = _measure(project, modules, files.sources, executor)
        done = _dealt_with(project, modules, run)
        if done:
            _store(folder, _batch_of(run, {path: versions[path] for path in done}, project))
        chunks[:0] = _halves([path for path in modules if path not in done])


def folder_for(project: Project) -> Path:
    """Where the tasks of one clone and year keep what they have measured."""
    runtime = project.runtime
    if project.clone:
        source: object = project.clone, commit_time(project.clone, project.commit)[:4]
    else:
        source = project.files
    return entry("records", key_of("survey", source, runtime.root, runtime.runner, runtime.command))


def _versions(tree: Mapping[str, str], paths: Sequence[str]) -> dict[str, str]:
    committed = tree.blob_ids() if isinstance(tree, CommitTree) else {}
    return {path: committed.get(path) or key_of(tree[path]) for path in paths}


def _to_measure(versions: Mapping[str, str], batches: Sequence[_Batch]) -> list[str]:
    took_s = {path: batch.took_s / len(batch.versions) for batch in batches for path in batch.versions}
    measured = {version for batch in batches for version in batch.versions.items()}
    new = [path for path in versions if path not in took_s]
    changed = [path for path in versions if path in took_s and (path, versions[path]) not in measured]
    if sum(took_s[path] for path in changed) < _REFRESH_S:
        return new + changed
    return new


def _nearest_first(modules: Sequence[str], near: Sequence[str]) -> list[str]:
    """Those whose paths share most words with the fix's. The rest stay in order, since neighbours share set-up."""
    wanted = {word for path in near for word in _words(path)}
    return sorted(modules, key=lambda path: (-len(wanted & _words(path)), path))


def _words(path: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[a-z]{3,}", path.lower())}


def _measure(project: Project, modules: Sequence[str], sources: tuple[str, ...], executor: Executor) -> SuiteRun:
    """A run of the tests, with their coverage. If that cannot be measured here, they can still be chosen blindly."""
    toolchain = toolchain_for(project.runtime)
    plain = Suite(project, toolchain.targets(project.runtime, modules), timeout_s=_BATCH_S, may_hang=True)
    measured = _attempt(replace(plain, measured=sources, by_function=True), executor)
    if toolchain.measures_in_passing:
        return measured
    return replace(_attempt(plain, executor), coverage=measured.coverage)


def _attempt(suite: Suite, executor: Executor) -> SuiteRun:
    if not suite.targets:
        return SuiteRun.of_one("", "These files hold no tests.")
    return attempt(executor, suite, ())  # the tool for coverage may be missing, or a test may bring the sandbox down


def _dealt_with(project: Project, modules: Sequence[str], run: SuiteRun) -> Sequence[str]:
    """The files that need no other try. One file can crash a run or make it hang, and the rest then get their turn."""
    if len(modules) == 1 or (passing_in(run) and not run.fault):
        return modules
    runtime = project.runtime
    toolchain = toolchain_for(runtime)
    reported = set(toolchain.targets(runtime, (), [*run.results]))
    return [path for path in modules if reported.intersection(toolchain.targets(runtime, [path]))]


def _halves(modules: list[str]) -> list[list[str]]:
    middle = len(modules) // 2
    return [half for half in (modules[:middle], modules[middle:]) if half]


def _batch_of(run: SuiteRun, versions: Mapping[str, str], project: Project) -> _Batch:
    groups = groups_of(run, passing_in(replace(run, fault="")), run.coverage)
    took_s = run.calm_s
    is_timed = toolchain_for(project.runtime).measures_in_passing
    seconds = _seconds_of(groups, sum(group.seconds for group in groups) if is_timed else took_s)
    texts = {path: _text_of(project, path) for path in {path for reach in run.coverage for path in reach.lines}}
    return _Batch(versions, took_s, seconds, routes_of(groups, texts))


def _seconds_of(groups: Sequence[Group], total_s: float) -> dict[str, float]:
    """Share out the time of all the tests by what each took under coverage, or evenly if that was not measured."""
    measured = {test: group.seconds / len(group.tests) for group in groups for test in group.tests}
    usual_s = sum(measured.values()) / max(1, len(measured)) or 1.0
    weights = {test: took_s or usual_s for test, took_s in measured.items()}
    scale = total_s / (sum(weights.values()) or 1)
    return {test: weight * scale for test, weight in weights.items()}


def _text_of(project: Project, path: str) -> str:
    """From the snapshot, since asking git for hundreds of files takes seconds."""
    own = next((file.text for file in project.files if file.path == path), None)
    return decode((project.commit_folder / path).read_bytes()) if own is None else own


def _stored(folder: Path) -> tuple[Path, ...]:
    return tuple(sorted(folder.glob("*.json")))


def _store(folder: Path, batch: _Batch) -> None:
    (folder / "unfinished").write_text(json.dumps(batch))
    (folder / "unfinished").rename(folder / f"{time.time_ns()}.json")


@lru_cache(maxsize=128)
def _read(path: Path) -> _Batch:
    versions, took_s, seconds, routes = json.loads(path.read_bytes())
    return _Batch(versions, took_s, seconds, [Route(*route) for route in routes])


@lru_cache(maxsize=4)
def _ranking_of(stored: tuple[Path, ...]) -> Ranking:
    """A test that was measured at several commits is taken to reach all that it reached at any of them."""
    batches = [*map(_read, stored)]
    seconds = {test: took_s for batch in batches for test, took_s in batch.seconds.items()}
    return Ranking(seconds, (route for batch in batches for route in batch.routes))
