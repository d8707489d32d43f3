"""Bugs are tried in batches, which share their runs. What a batch holds depends on the seed alone."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

from mendgym.candidates import Skip
from mendgym.factory.bugs import Bug, Draft
from mendgym.factory.codebase import Codebase
from mendgym.factory.combining import combinations
from mendgym.factory.running import TrialRunner
from mendgym.factory.strength import check_all
from mendgym.factory.tasks import task_of
from mendgym.factory.trials import Case, try_all
from mendgym.sandbox.executor import Executor
from mendgym.task import Task

# Batches start small, so that a run with a low limit ends soon. They grow only where a larger one saves time.
_FIRST_SIZE, _SWAPPED_SIZE = 16, 128


class Fate(NamedTuple):
    id: str
    result: Task | Skip


def in_batches(drafts: Iterable[Draft], codebase: Codebase, *, grows: bool) -> Iterator[list[Draft]]:
    runtime, stream = codebase.project.runtime, iter(drafts)
    largest = _SWAPPED_SIZE if grows and codebase.toolchain.swap_program(runtime) else _FIRST_SIZE
    for number in count():
        if not (batch := list(islice(stream, min(largest, _FIRST_SIZE << min(number, 8))))):
            return
        yield batch


@dataclass(frozen=True)
class Examination:
    """The job that makes tasks of a batch of bugs, and of some combinations of its mutations."""

    codebase: Codebase
    bugs: Mapping[str, Bug]
    """By the ids that their tasks are to have."""
    combines: bool = True

    def run(self, executor: Executor) -> dict[str, list[Fate]]:
        """For each bug, the fates of the combinations whose last part it is, and then its own.

        So once the fates of all a batch's own bugs are written, nothing of it is left to do.
        """
        codebase, runner = self.codebase, TrialRunner(self.codebase, executor)

        def fates_of(cases: Sequence[Case]) -> dict[Case, Fate]:
            try_all(cases, codebase, runner)
            made = {case: case.skip or task_of(case, codebase) for case in cases}
            made |= check_all({case: task for case, task in made.items() if isinstance(task, Task)}, codebase, runner)
            return {case: Fate(case.id, result) for case, result in made.items()}

        singles = fates_of([Case(task_id, bug) for task_id, bug in self.bugs.items()])
        sound = [case for case, fate in singles.items() if isinstance(fate.result, Task) and self.combines]
        joined = fates_of([*combinations([case for case in sound if case.bug.source == "mutation"], codebase)])
        before: dict[Case, list[Fate]] = {case: [] for case in singles}
        for case, fate in joined.items():
            before[max(case.parts, key=sound.index)].append(fate)
        return {case.id: [*before[case], fate] for case, fate in singles.items()}
