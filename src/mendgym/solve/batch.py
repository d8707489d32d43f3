"""Solve problems from several threads, here or on a cluster, into one log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from mendgym.errors import MendgymError
from mendgym.kinds.problem import Problem
from mendgym.runs.cluster import Cluster, spread
from mendgym.runs.output import Event
from mendgym.solve.log import Journal
from mendgym.solve.solver import Solver


def _solve_apart(solver: Solver, work: tuple[Problem, list[Event]]) -> tuple[list[Event], Event | MendgymError]:
    """From a problem and its earlier events, to its new events and how it ended."""
    problem, earlier = work
    events: list[Event] = []
    try:
        return events, solver.solve(Journal(earlier, events.append), problem)
    except MendgymError as error:  # the calls before it are paid for, so they go to the log too
        return events, error


@contextmanager
def solving(
    solver: Solver, log: Journal, workers: int, cluster: Cluster | None
) -> Iterator[tuple[Callable[[Problem], Event], int]]:
    """A function that gives a problem's result, and how many threads should call it."""
    if not cluster:
        yield partial(solver.solve, log), workers
        return
    with spread(partial(_solve_apart, solver), workers, cluster) as (remote, actors):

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
