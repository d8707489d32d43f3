"""Try stubs and damaged copies of each bug's fix on the tests that its task lists, as `validate` does.

The fix is the working code. So its damaged copies are the other mutations of the bug's lines, and a function's stub
is the same for every bug in it. Many of both have been run before, and are not run again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from mendgym.candidates import Skip
from mendgym.factory.codebase import Codebase
from mendgym.factory.mutations import mutations_of
from mendgym.factory.running import Trial, TrialRunner
from mendgym.factory.trials import Case
from mendgym.kinds.repository.strength.changes import changed_files
from mendgym.kinds.repository.strength.check import DAMAGED_COPIES, Response, response_of, strength_columns, stub_skip
from mendgym.kinds.repository.strength.stubs import Stub, stubs_of
from mendgym.languages.splices import Splice, spliced, splices_between
from mendgym.patch.text import Text
from mendgym.task import Task
from mendgym.turns import in_turns

_COPIES_WITHOUT_SWAPPING = 1  # each then takes as long as the bug's own trial
_ENOUGH = 3  # failures, since the first may come from a test that only needs another to run before it


def check_all(tasks: Mapping[Case, Task], codebase: Codebase, runner: TrialRunner) -> dict[Case, Task | Skip]:
    """Each task with the `strength_columns`, or a `Skip` if a stub passes its tests."""
    checks = {case: _Check(case, codebase, runner) for case in tasks}
    trials = [trial for check in checks.values() for trial in (*check.stubs, *check.copies)]
    responses = _responses_to(trials, codebase, runner)
    return {case: check.conclude(tasks[case], responses) for case, check in checks.items()}


class _Check:
    """The trials of one task."""

    def __init__(self, case: Case, codebase: Codebase, runner: TrialRunner) -> None:
        self._case, self._codebase, self._runner = case, codebase, runner
        self._broken = spliced(codebase.tree, case.bug.splices)
        self._files = changed_files(self._broken, {path: codebase.tree[path] for path in self._broken})
        self._listed = _listed_tests(case, codebase)
        self.stubs = {self._trial(self._splices_for(stub)): stub for stub in stubs_of(self._files)}
        self.copies = [self._trial((splice,)) for splice in self._damage()]

    def conclude(self, task: Task, responses: Mapping[Trial, Response]) -> Task | Skip:
        """A stub that seems to pass is run again, on all the listed tests and with its files really written."""
        stubs = []
        for trial, stub in self.stubs.items():
            response = responses[trial]
            if response is Response.PASSED:
                run = self._runner.run(Trial(trial.splices, self._listed))
                response = response_of(run, self._listed, ())
            if response is Response.PASSED:
                return stub_skip(stub, self._files)
            stubs.append(response)
        columns = strength_columns(stubs, (responses[trial] for trial in self.copies))
        return replace(task, extra={**task.extra, **columns})

    def _splices_for(self, stub: Stub) -> tuple[Splice, ...]:
        """A stub is a change to the broken code, and a trial is one to the working code."""
        splices = []
        for path, text in {**self._broken, **stub.texts}.items():
            splices += splices_between(path, Text.of(self._codebase.tree[path]).lines, Text.split(text).lines)
        return tuple(splices)

    def _damage(self) -> list[Splice]:
        """The places of the bug take turns."""
        codebase, own = self._codebase, self._case.bug.splices
        by_place = []
        for place in own:
            bugs = (bug for function in codebase.functions_at(place) for bug in mutations_of(function, codebase))
            others = (bug.splices[0] for bug in bugs if bug.kinds != ("body",) and bug.splices[0] not in own)
            by_place.append([other for other in others if place.start <= other.start < place.end])
        can_swap = codebase.toolchain.swap_program(codebase.project.runtime)
        return [*islice(in_turns(by_place), DAMAGED_COPIES if can_swap else _COPIES_WITHOUT_SWAPPING)]

    def _trial(self, splices: tuple[Splice, ...]) -> Trial:
        """On the listed tests that may notice the splices."""
        codebase = self._codebase
        if codebase.runs_on_import(splices):
            return Trial(splices, self._listed, _ENOUGH)
        at_risk = {test for group in codebase.reaching(splices) for test in group.tests}
        at_risk.update(self._case.fail_to_pass, (failure.id for failure in self._case.failures))
        return Trial(splices, tuple(test for test in self._listed if test in at_risk), _ENOUGH)


def _listed_tests(case: Case, codebase: Codebase) -> tuple[str, ...]:
    """One listed id may stand for a whole group."""
    listed = {*case.fail_to_pass, *case.pass_to_pass}
    groups = codebase.record.groups
    return tuple(test for group in groups for test in group.tests if test in listed or group.name in listed)


def _responses_to(trials: Sequence[Trial], codebase: Codebase, runner: TrialRunner) -> dict[Trial, Response]:
    responses = {trial: known for trial in trials if (known := _recall(trial, codebase))}
    left = [trial for trial in dict.fromkeys(trials) if trial not in responses]
    for trial, (run, _, dependent) in zip(left, runner.run_all(left), strict=True):
        responses[trial] = response_of(run, (test for test in trial.tests if test not in dependent), ())
    return responses


def _recall(trial: Trial, codebase: Codebase) -> Response | None:
    """What earlier trials of the same code show, if that settles it."""
    passes = codebase.passes_with.get(trial.splices, {})
    if not all(passes.get(test, True) for test in trial.tests):
        return Response.REJECTED
    return Response.PASSED if all(test in passes for test in trial.tests) else None
