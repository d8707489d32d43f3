"""Keep the warden on the same core as a thread that makes one stopped call after another.

The two only ever take turns. Left alone, the kernel puts them on different cores, and each turn must wake one from
sleep. In a virtual machine that takes three times as long as all the rest.
"""

import os
import threading
from contextlib import suppress

from mendgym.sandbox.warden.kernel import libc

_LEAST_STREAK = 6


class Pairing:
    """Made and fed by the tracer's thread. Any thread may call `part`."""

    def __init__(self) -> None:
        self._warden, self._lock = threading.get_native_id(), threading.Lock()
        self._thread, self._streak = 0, 0
        self._usual_cores: dict[int, set[int]] = {}

    def note_call(self, thread: int) -> None:
        """For a call that neither starts a process nor asks about cores. At any other, call `part`."""
        if thread != self._thread:
            self.part()
        self._thread, self._streak = thread, self._streak + 1
        if self._streak == _LEAST_STREAK:
            self._pair(thread)

    def part(self) -> None:
        """Also call it many times a second, so that the kernel can spread the load again."""
        with self._lock:
            self._streak = 0
            while self._usual_cores:
                with suppress(OSError):
                    os.sched_setaffinity(*self._usual_cores.popitem())

    def _pair(self, thread: int) -> None:
        core = libc.sched_getcpu()
        with self._lock, suppress(OSError):
            for partner in (thread, self._warden):
                self._usual_cores.setdefault(partner, os.sched_getaffinity(partner))
                os.sched_setaffinity(partner, {core})
