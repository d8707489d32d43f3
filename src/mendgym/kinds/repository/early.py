"""Use idle cores for runs that a verdict will probably need."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from mendgym.sandbox.executor import Executor


class EarlyWork:
    """Steps that remember their results. Nothing waits for them here, so a patch that fails is not held up."""

    def __init__(self, executor: Executor, steps: Iterable[Callable[[], object]]) -> None:
        self._executor, self._waiting = executor, deque(steps)

    def start(self) -> None:
        """On each free core but one, which is left for the caller."""
        for _ in range(min(self._executor.free_cores - 1, len(self._waiting))):
            threading.Thread(target=self._work, daemon=True).start()

    def close(self) -> None:
        """No further step begins."""
        self._waiting.clear()

    def _work(self) -> None:
        while self._waiting:
            with suppress(Exception):  # a failure is not remembered, so whoever needs the result meets it again
                self._waiting.popleft()()
