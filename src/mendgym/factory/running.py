"""Run chosen tests on many bugs, in the quickest way that each allows."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mendgym.factory.codebase import Codebase
from mendgym.languages.functions import Function
from mendgym.languages.splices import Splice, spliced
from mendgym.patch.text import Text
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File, OutageError, SandboxError
from mendgym.toolchains.model import BuildError
from mendgym.toolchains.results import SuiteRun
from mendgym.toolchains.running import run_suite
from mendgym.toolchains.swapping import NewFunction, Swap, run_swaps

# A bug has hung after this many times what its tests took under coverage, or the whole suite took, and a least time.
_HANG_FACTOR, _LEAST_SWAP_S, _LEAST_RUN_S = 3, 1.0, 5.0


class Trial(NamedTuple):
    splices: tuple[Splice, ...]
    tests: tuple[str, ...]
    enough: int = 0
    """A run may end after this many failures. With 0, it runs all the tests."""
    then: tuple[str, ...] | None = None
    """As in `Suite`."""


class TrialRun(NamedTuple):
    run: SuiteRun
    was_swapped: bool
    dependent: frozenset[str] = frozenset()
    """Tests that failed, but would have without the bug too, since they need others to run first."""


class TrialRunner:
    def __init__(self, codebase: Codebase, executor: Executor) -> None:
        self._codebase, self._executor = codebase, executor
        record = codebase.record
        self._suite = replace(record.suite, warmed=record.suite.targets, preload=record.dependencies)
        self._seconds = {test: group.seconds for group in codebase.record.groups for test in group.tests}

    def run_all(self, trials: Sequence[Trial]) -> list[TrialRun]:
        runs = self._with_dependent_tests(self._run_quickest(trials))
        for trial, (run, _, dependent) in zip(trials, runs, strict=True):
            if not (run.fault or run.tampering):
                ran = (result for result in run.results.values() if result.id not in dependent)
                passes = {sys.intern(result.id): result.status == "passed" for result in ran}
                self._codebase.passes_with.setdefault(trial.splices, {}).update(passes)
        return runs

    def _with_dependent_tests(self, runs: list[TrialRun]) -> list[TrialRun]:
        """Each test that failed is run alone on the working code, once."""
        if self._codebase.toolchain.measures_alone:  # the record then has no dependent test
            return runs
        known = self._codebase.passes_alone
        failed = {test for found in runs for test in _not_passed(found.run)}
        unknown = sorted(failed.intersection(self._seconds) - known.keys())
        for test, (run, *_) in zip(unknown, self._run_quickest([Trial((), (test,)) for test in unknown]), strict=True):
            known[test] = run.result_of(test).status == "passed"
        dependent = frozenset(test for test in failed if not known.get(test, True))
        return [found._replace(dependent=dependent.intersection(_not_passed(found.run))) for found in runs]

    def _run_quickest(self, trials: Sequence[Trial]) -> list[TrialRun]:
        """Those that only change the bodies of functions share one run, if the toolchain can swap functions."""
        swaps = {at: swap for at, trial in enumerate(trials) if (swap := self._swap(trial))}
        swapped = dict(zip(swaps, run_swaps(self._executor, self._suite, [*swaps.values()]), strict=True))
        return [
            TrialRun(run, was_swapped=True) if (run := swapped.get(at)) else TrialRun(self.run(trial), False)
            for at, trial in enumerate(trials)
        ]

    def run(self, trial: Trial) -> SuiteRun:
        """With the changed files really written, by the runner that grades."""
        project, texts = self._suite.project, spliced(self._codebase.tree, trial.splices)
        files = [File(path, text, os.access(project.commit_folder / path, os.X_OK)) for path, text in texts.items()]
        then = trial.then if self._codebase.toolchain.repeats_in_one_run else None
        suite = replace(
            self._suite,
            targets=self._codebase.toolchain.targets(project.runtime, (), (*trial.tests, *(then or ()))),
            only=trial.tests,
            then=then,
            trusted=tuple(file.path for file in files),
            timeout_s=_LEAST_RUN_S + _HANG_FACTOR * self._codebase.record.wall_s,
        )
        try:
            return run_suite(self._executor, suite, files)
        except BuildError as error:  # the bug is in a file that the build reads
            return SuiteRun.of_one("", str(error))
        except OutageError:
            raise
        except SandboxError as error:  # it is the bug's doing only if the sandbox holds without it
            return replace(run_suite(self._executor, suite, ()), fault=str(error))

    def _usual_s(self, trial: Trial) -> float:
        return sum(self._seconds.get(test) or self._codebase.record.wall_s for test in trial.tests)

    def _swap(self, trial: Trial) -> Swap | None:
        """None if a change lies outside a function's body, or in code that has run by the time the tests are loaded."""
        codebase, runtime = self._codebase, self._suite.project.runtime
        if not codebase.toolchain.swap_program(runtime) or codebase.runs_on_import(trial.splices):
            return None
        changed: dict[Function, list[Splice]] = {}
        for splice in trial.splices:
            holders = codebase.functions_at(splice)
            if len(holders) != 1 or not holders[0].body.start_point.row <= splice.start <= splice.end <= holders[0].end:
                return None
            changed.setdefault(holders[0], []).append(splice)
        functions = tuple(self._new_function(function, splices) for function, splices in changed.items())
        return Swap(
            functions,
            trial.tests,
            _LEAST_SWAP_S + _HANG_FACTOR * self._usual_s(trial),
            trial.enough or len(trial.tests),
        )

    def _new_function(self, function: Function, splices: list[Splice]) -> NewFunction:
        growth = sum(len(splice.lines) - (splice.end - splice.start) for splice in splices)
        lines = Text.split(spliced(self._codebase.tree, splices)[function.path]).lines
        source = "\n".join(lines[function.start : function.end + growth]) + "\n"
        return NewFunction(function.path, function.name, function.owner, function.first_row + 1, function.end, source)


def _not_passed(run: SuiteRun) -> list[str]:
    return [result.id for result in run.results.values() if result.status != "passed"]
