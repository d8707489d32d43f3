"""Solve problems from several threads, here or on a cluster, into one log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from mendgym.errors import MendgymError
from mendgym.grade.grader import Grader, bench_of
from mendgym.grade.intent import Rig
from mendgym.policy.model import Policy
from mendgym.runs.cluster import Cluster, spread
from mendgym.solve.checks import Checker
from mendgym.solve.log import Event, Journal
from mendgym.solve.problem import Problem
from mendgym.solve.settings import Settings
from mendgym.solve.solver import Solver


@dataclass(frozen=True)
class Worker:
    """Picklable until it is first used."""

    policy: Policy
    grader: Grader
    settings: Settings

    @cached_property
    def _checker(self) -> Checker:
        return Checker(bench_of(self.grader), Rig(bench_of(self.grader)))

    def solver(self, log: Journal) -> Solver:
        return Solver(self.policy, self._checker, log, self.settings)

    def __call__(self, work: tuple[Problem, list[Event]]) -> tuple[list[Event], Event | MendgymError]:
        """From a problem and its earlier events, to its new events and how it ended."""
        problem, earlier = work
        events: list[Event] = []
        try:
            return events, self.solver(Journal(earlier, events.append)).solve(problem)
        except MendgymError as error:  # the calls before it are paid for, so they go to the log too
            return events, error


@contextmanager
def solving(
    worker: Worker, log: Journal, workers: int, cluster: Cluster | None
) -> Iterator[tuple[Callable[[Problem], Event], int]]:
    """A function that gives a problem's result, and how many threads should call it."""
    if not cluster:
        yield worker.solver(log).solve, workers
        return
    with spread(worker, workers, cluster) as (remote, actors):

        def solve(problem: Problem) -> Event:
            if result := log.earlier(problem.id, "result", 0):
                return result
            events, ending = remote((problem, log.all_earlier(problem.id)))
            for event in events:
                log.write(problem.id, event["kind"], event["number"], event)
            if isinstance(ending, MendgymError):
                raise ending
            return ending

        yield solve, actors
