"""A bounded, thread-safe cache that does each piece of work once, even for callers who arrive together."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Once(Generic[Value]):
    def __init__(self, size: int) -> None:
        self._size = size
        self.clear()
        _caches.add(self)

    def clear(self) -> None:
        self._lock = threading.Lock()
        self._futures: OrderedDict[Hashable, Future[Value]] = OrderedDict()

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._futures.pop(key, None)

    def peek(self, key: Hashable) -> Value | None:
        """The value, if its work has been done. It never waits."""
        future = self._futures.get(key)
        return future.result() if future and future.done() and not future.exception() else None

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


def _clear_all() -> None:
    """A forked child has none of the threads whose work, or lock, it would wait for."""
    for cache in _caches:
        cache.clear()


_caches: weakref.WeakSet[Once[Any]] = weakref.WeakSet()
os.register_at_fork(after_in_child=_clear_all)
