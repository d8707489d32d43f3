"""Share a machine's cores between all the nodes that run on it, whichever processes they are in."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from mendgym.store.cache import lock_path, locked

_PAUSE_S = 0.01


@contextmanager
def one_of(slots: int) -> Iterator[None]:
    """Wait for a slot. Each is a lock on a file, so one that a killed process held is free at once."""
    with ExitStack() as held:
        with locked(lock_path("slots", "queue")):  # so that only the first in line has to keep looking
            while not _take_any(slots, held):
                time.sleep(_PAUSE_S)
        yield


def _take_any(slots: int, held: ExitStack) -> bool:
    for number in range(slots):
        with suppress(BlockingIOError):
            held.enter_context(locked(lock_path("slots", str(number)), fcntl.LOCK_NB))
            return True
    return False
