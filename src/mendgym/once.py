"""A bounded, thread-safe cache that does each piece of work once, even for callers who arrive together."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Once(Generic[Value]):
    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._futures: OrderedDict[Hashable, Future[Value]] = OrderedDict()

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._futures.pop(key, None)

    def get(self, key: Hashable, work: Callable[[], Value], keep: Callable[[Value], bool] = lambda _: True) -> Value:
        """A failure reaches everyone who waited for it, and is not kept. Nor is a value that `keep` refuses."""
        mine: Future[Value] = Future()
        with self._lock:
            future = self._futures.setdefault(key, mine)
            self._futures.move_to_end(key)
            if len(self._futures) > self._size:
                self._futures.popitem(last=False)
        if future is mine:
            try:
                if not keep(value := work()):
                    self.forget(key)
                mine.set_result(value)
            except BaseException as error:
                self.forget(key)
                mine.set_exception(error)
        return future.result()
