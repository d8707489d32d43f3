"""Map over a stream on several cores, in order, holding only a few items at a time."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import TypeVar

from mendgym.errors import MendgymError, ResumableError
from mendgym.grade.model import Grading
from mendgym.sandbox.executor import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_QUEUED_PER_WORKER = 16


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, *, threads: bool = False
) -> Generator[Result, None, None]:
    """Use `threads` where the work is waiting for subprocesses. If `items` raises, earlier results come out first."""
    if workers == 1:
        yield from map(function, items)
        return
    executor: Executor
    if threads:
        executor = ThreadPoolExecutor(workers)
    else:  # forking is unsafe beside the progress bar's thread
        executor = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _follow_parent)
    pending: deque[Future[Result]] = deque()
    stream, failure = iter(items), None
    try:
        while True:
            try:
                item = next(stream)
            except StopIteration:
                break
            except MendgymError as error:
                failure = error
                break
            pending.append(executor.submit(function, item))
            while pending and (pending[0].done() or len(pending) >= workers * _QUEUED_PER_WORKER):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor as error:
        raise ResumableError("A worker process died, perhaps for lack of memory.") from error
    finally:
        executor.shutdown(wait=not threads, cancel_futures=True)
    if failure:
        raise failure


def calls_at_a_time(grader: Grading) -> int:
    """For a trainer, which must go on while a remote grader is out of reach. Its verdicts will tell of that."""
    try:
        return grader.parallelism if grader.settings.run else usable_cores()
    except ResumableError:
        return usable_cores()


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it however it ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
