"""Start processes, set their attributes, read what they write, find them and end them."""

import ctypes
import os
import signal
import sys
import traceback
from typing import Callable, Collection, Dict, List

SET_DUMPABLE = 4
_SET_SUBREAPER = 36
_PAGE = os.sysconf("SC_PAGE_SIZE")

libc = ctypes.CDLL(None, use_errno=True)


def check(result: int, call: str) -> None:
    """Raises `OSError` if the call to `libc` that gave this result has failed."""
    if result:
        raise OSError(ctypes.get_errno(), f"{call}: {os.strerror(ctypes.get_errno())}")


def prctl(option: int, value: int) -> None:
    check(libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))), "prctl")


def keep_private() -> None:
    """From here on, no other process of this user can read this one's memory or use its descriptors."""
    if sys.platform == "linux":
        prctl(SET_DUMPABLE, 0)


def adopt_orphans() -> None:
    """A daemon then stays a descendant when its parent ends."""
    if sys.platform == "linux":
        prctl(_SET_SUBREAPER, 1)


def fork(work: Callable[[], int]) -> int:
    pid = os.fork()
    if pid:
        return pid
    status = 1
    try:
        status = work()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def reap() -> Dict[int, int]:
    """The status of each child that has ended."""
    ended = {}
    try:
        for pid, status in iter(lambda: os.waitpid(-1, os.WNOHANG), (0, 0)):
            ended[pid] = status
    except ChildProcessError:
        pass
    return ended


def exit_code(status: int) -> int:
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


class Capped:
    """Keeps the start and the end of a stream."""

    def __init__(self, limit: int) -> None:
        self.size = 0
        self._half = limit // 2
        self._data = bytearray()

    def read(self, stream: int) -> bool:
        chunk = os.read(stream, 1 << 16)
        self.size += len(chunk)
        self._data += chunk
        if len(self._data) > 2 * self._half:
            del self._data[self._half : len(self._data) - self._half]
        return bool(chunk)

    def text(self) -> str:
        cut = self.size - len(self._data)
        gap = f"\n[{cut} bytes left out]\n".encode() if cut else b""
        return (self._data[: self._half] + gap + self._data[self._half :]).decode("utf-8", "replace")


def visible_processes() -> List[int]:
    folder = _open_in_proc("")
    try:
        return [int(name) for name in os.listdir(folder) if name.isdigit()]
    finally:
        os.close(folder)


def descendants() -> List[int]:
    """The live ones. Empty where there is no /proc."""
    if not os.path.exists("/proc/self/stat"):
        return []
    children: Dict[int, List[int]] = {}
    for pid in visible_processes():
        state, parent, *_ = _about(pid, "stat").rpartition(b")")[2].split() or [b"Z", b"0"]
        if state != b"Z" or len(_about(pid, "statm").strip(b"0 \n")):  # its other threads may run on
            children.setdefault(int(parent), []).append(pid)
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def end_descendants(group: int = 0, spared: Collection[int] = ()) -> None:
    """All are stopped first, so that none can start another in time."""
    if group:
        kill(-group)
    stopped: List[int] = []
    while True:
        found = [pid for pid in descendants() if pid not in spared]
        running = [pid for pid in found if pid not in stopped]
        stopped += running
        for pid in running or found:
            kill(pid, signal.SIGSTOP if running else signal.SIGKILL)
        if not found:
            return


def end_largest_over(limit_bytes: int) -> bool:
    """Whether the descendants together held more memory than that, so that one had to go."""
    largest = largest_over(limit_bytes)
    if largest:
        kill(largest)
    return bool(largest)


def resident_bytes(pid: object) -> int:
    return int([*_about(pid, "statm").split(), b"0", b"0"][1]) * _PAGE


def mapped_bytes() -> int:
    """This process's address space."""
    return int(_about("self", "statm").split()[0]) * _PAGE


def cpu_seconds(pids: List[int]) -> float:
    """What these processes have used, with the children that they have reaped."""
    ticks = (int(field) for pid in pids for field in _about(pid, "stat").rpartition(b")")[2].split()[11:15])
    return sum(ticks) / os.sysconf("SC_CLK_TCK")


def largest_over(limit_bytes: int) -> int:
    """The largest descendant, if together they hold more memory than that, and otherwise 0."""
    sizes = {pid: resident_bytes(pid) for pid in descendants()}
    if sum(sizes.values()) > limit_bytes:  # pages that forks share were counted for each
        shares = {pid: _about(pid, "smaps_rollup").partition(b"Pss:")[2].split() for pid in sizes}
        sizes.update({pid: int(share[0]) * 1024 for pid, share in shares.items() if share})
    return max(sizes, key=sizes.__getitem__) if sum(sizes.values()) > limit_bytes else 0


def kill(pid: int, number: int = signal.SIGKILL) -> None:
    try:  # noqa: SIM105
        os.kill(pid, number)
    except OSError:
        pass


def _about(pid: object, name: str) -> bytes:
    try:
        with open(_open_in_proc(f"/{pid}/{name}"), "rb") as file:
            return file.read()
    except OSError:
        return b""


def _open_in_proc(path: str) -> int:
    """The flag changes nothing here, except that it has the Landlock back end's warden see to the call."""
    return os.open("/proc" + path, os.O_RDONLY | os.O_NOCTTY)
