"""Keep count of what a run has written, where no sized file system can be mounted.

Adding up a large tree is slow. So that is done only when a cheaper sign says that the run may be over its limit, and
otherwise now and then.
"""

import os
import stat
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

_ENTRY_BYTES = 2_048  # so that empty files count too
_DEEPEST = 400
_LEAST_PAUSE_S, _PAUSE_IN_COUNTS = 0.5, 50
_RESERVE_BYTES = 1 << 20


def room_for(about: os.stat_result) -> int:
    return max(about.st_blocks * 512, _ENTRY_BYTES)


class Disk:
    def __init__(self, root: str, at_start: int, limit: int, open_files: Callable[[], Iterable[str]]) -> None:
        """`open_files` gives the links in /proc to what the run holds open, since a deleted file still takes room."""
        self._root, self._at_start, self._limit, self._open_files = root, at_start, limit, open_files
        self.counting = threading.Lock()
        """Held while locked folders are opened for a moment. No mode may be changed meanwhile."""
        self._newest, self._used, self._made_since = "", 0, 0
        self._free, self._due = self._free_now(), time.monotonic() + 4 * _LEAST_PAUSE_S

    def excess(self) -> int:
        """By how many bytes the run is over its limit, or 0."""
        with self.counting:
            may_have_grown = max(self._made_since, self._free - self._free_now())
            if self._used + may_have_grown > self._limit or time.monotonic() > self._due:
                self._count()
            return max(0, self._used - self._limit)

    def admits(self, path: str) -> bool:
        """Whether there is room for a new file or folder."""
        with suppress(OSError):
            self._made_since += room_for(os.lstat(self._newest))
        self._newest = path
        return not self.excess()

    @property
    def is_full_for_all(self) -> bool:
        """Whether the file system is full, and the run is not to blame."""
        return self._free_now() < _RESERVE_BYTES and not self.excess()

    def _free_now(self) -> int:
        about = os.statvfs(self._root)
        return about.f_bavail * about.f_frsize

    def _count(self) -> None:
        started, self._free, self._made_since = time.monotonic(), self._free_now(), 0
        deleted = {}
        for link in self._open_files():
            with suppress(OSError):
                if stat.S_ISREG((about := os.stat(link)).st_mode) and not about.st_nlink:
                    deleted[about.st_ino] = room_for(about)
        self._used = self._room_in(self._root, None, 0) + sum(deleted.values()) - self._at_start
        self._due = time.monotonic() + max(_LEAST_PAUSE_S, _PAUSE_IN_COUNTS * (time.monotonic() - started))

    def _room_in(self, name: str, above: int | None, depth: int) -> int:
        """By descriptors, since the run may swap a folder for a link meanwhile."""
        if depth > _DEEPEST:
            return self._limit + self._at_start
        total = 0
        with suppress(FileNotFoundError, NotADirectoryError):
            held = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
            mode, link = os.fstat(held).st_mode, f"/proc/self/fd/{held}"
            is_locked = not os.access(link, os.R_OK | os.X_OK)
            try:
                if is_locked:
                    os.chmod(link, mode | stat.S_IRUSR | stat.S_IXUSR)
                for child in os.listdir(link):
                    with suppress(FileNotFoundError):
                        total += room_for(about := os.lstat(child, dir_fd=held))
                        if stat.S_ISDIR(about.st_mode):
                            total += self._room_in(child, held, depth + 1)
            except PermissionError:  # it was locked again at once
                total += self._limit + self._at_start
            finally:
                if is_locked:
                    os.chmod(link, mode)
                os.close(held)
        return total
