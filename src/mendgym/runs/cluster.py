"""Call a function on a Ray cluster as if it were here.

Each actor keeps its own copy of the function, so whatever that holds, such as a grader's sandboxes, stays warm. Actors
write nothing: results come back to the caller, so a call that is repeated after a crash cannot duplicate a row.
"""

import logging
import os
import queue
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from mendgym.errors import DataError, MendgymError, MissingExtraError, ResumableError

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_TRIES = 3


@dataclass(frozen=True)
class Cluster:
    address: str
    actors: int = 0
    """0 is one for each of the cluster's CPUs."""


@contextmanager
def spread(
    function: Callable[[Item], Result], workers: int, cluster: Cluster | None
) -> Iterator[tuple[Callable[[Item], Result], int]]:
    """A thread-safe stand-in for `function`, and how many threads should call it. Without a cluster, they are given."""
    if not cluster:
        yield function, workers
        return
    ray = _connect(cluster.address)
    count = cluster.actors or max(1, int(ray.cluster_resources().get("CPU", 0)))
    with closing(_Actors(ray, function, count)) as actors:
        yield actors.call, count


def _connect(address: str) -> Any:
    if address in ("", "local"):
        raise DataError("--ray takes the address of a running cluster, or auto. On one machine, leave it out.")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # or a call after the connection has ended would start a cluster
    try:
        import ray
    except ImportError as error:
        raise MissingExtraError.of("ray", "--ray") from error
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR, ignore_reinit_error=True)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise DataError(f"--ray {address}: cannot connect. {error}") from error
    return ray


class _Actor:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def ready(self) -> None:
        pass

    def call(self, item: Any) -> Any:
        return self._function(item)


class _Actors(Generic[Item, Result]):
    def __init__(self, ray: Any, function: Callable[[Item], Result], count: int) -> None:
        self._ray, self._function = ray, function
        self._kind = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(_Actor)
        self._idle: queue.LifoQueue[Any] = queue.LifoQueue()  # the last one used is the warmest
        self._started: list[Any] = []
        self._failure = ""
        for _ in range(count):
            self._start()

    def _start(self, tries: int = _MOST_TRIES) -> None:
        """It takes work only once it runs, so no item waits for a node that is gone."""
        if self._failure:
            return
        actor = self._kind.remote(self._function)
        self._started.append(actor)

        def started(future: Any) -> None:
            if not future.exception():
                self._idle.put(actor)
            elif tries > 1:
                self._start(tries - 1)
            else:
                self._fail(f"A Ray worker cannot start. Every node needs the same mendgym. {future.exception()}")

        actor.ready.remote().future().add_done_callback(started)

    def call(self, item: Item) -> Result:
        errors, deaths = self._ray.exceptions, 0
        while deaths < _MOST_TRIES:
            actor = self._idle.get()
            if self._failure:
                self._idle.put(actor)  # for the next thread that waits
                raise MendgymError(self._failure)
            try:
                if deaths:  # a lost node leaves dead actors among the idle, and they are not this item's doing
                    self._ray.get(actor.ready.remote())
                deaths += 1
                result: Result = self._ray.get(actor.call.remote(item))
            except errors.RayTaskError as error:
                self._idle.put(actor)
                raise error.cause from None
            except errors.RayError:
                self._ray.kill(actor)
                self._start()
            else:
                self._idle.put(actor)
                return result
        raise ResumableError(f"{deaths} Ray workers died on one item, perhaps for lack of memory.")

    def _fail(self, why: str) -> None:
        self._failure = self._failure or why
        self._idle.put(None)

    def close(self) -> None:
        """Calls that are still under way end with an error."""
        self._fail("The run has ended.")
        for actor in self._started:
            self._ray.kill(actor)
