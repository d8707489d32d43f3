"""Which processes are a run's, how many it may have, and whom it may signal or reschedule.

As in a PID namespace, a run sees no other process, and its first one, which watches the rest, is out of their reach.
"""

import errno
import os
import signal
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from mendgym.sandbox.warden.kernel import failure
from mendgym.sandbox.warden.task import Decision, Task, status_of

_NEW_NAMESPACES, _UNTRACED = 0x7E020000, 0x00800000
_EVERY_PROCESS = -1


class Processes:
    def __init__(self, tasks: Mapping[int, Task], first: int, limit: int) -> None:
        """`tasks` is the tracer's own table. Those that it holds already, apart from `first`, are the server's."""
        self._tasks, self.first, self._limit = tasks, first, limit
        self._servers = set(tasks) - {first} if first else set()
        self._ended: set[int] = set()

    def threads(self) -> list[int]:
        return [thread for thread in list(self._tasks) if thread not in self._servers]

    def ids(self) -> list[int]:
        tasks = (self._tasks.get(thread) for thread in self.threads())
        return [task.id for task in tasks if task and task.process == task.id]

    def open_files(self) -> Iterator[str]:
        """The links in /proc to all that they hold open."""
        for process in self.ids():
            with suppress(OSError):
                yield from (f"/proc/{process}/fd/{name}" for name in os.listdir(f"/proc/{process}/fd"))

    def shows(self, thread: int, to: Task) -> bool:
        if thread in self._tasks:
            return thread not in self._servers or to.id in self._servers
        return thread in self._ended and self._is_unreaped(thread)

    def note_end(self, thread: int) -> None:
        self._ended.add(thread)
        self._servers.discard(thread)

    def kill_all(self, spared: int = 0) -> None:
        """Returns when they have ended. The tracer must be running meanwhile."""
        while threads := [thread for thread in self.threads() if thread != spared]:
            for thread in threads:
                with suppress(ProcessLookupError):
                    os.kill(thread, signal.SIGKILL)
            time.sleep(0.001)

    def kill_writers(self) -> None:
        """Those that have an ordinary file open for writing."""
        for link in self.open_files():
            with suppress(OSError):
                process = int(link.split("/")[2])
                if process != self.first and os.lstat(link).st_mode & stat.S_IWUSR and os.path.isfile(link):
                    os.kill(process, signal.SIGKILL)

    def clone(self, task: Task) -> Decision:
        if task.pointer(0) & (_NEW_NAMESPACES | _UNTRACED):
            raise failure(errno.EPERM)
        return self.fork(task)

    def fork(self, task: Task) -> Decision:
        """Those that have ended count until they are waited for, since they still hold an id."""
        count = len(self._tasks) - len(self._servers) + sum(other.is_forking for other in self._tasks.values())
        if count + len(self._ended) >= self._limit:
            self._ended = set(filter(self._is_unreaped, self._ended))
        if count + len(self._ended) >= self._limit:
            raise failure(errno.EAGAIN)
        task.is_forking = True
        return None

    def kill(self, task: Task) -> Decision:
        """A signal to a group is sent by the warden, to those of its members that are within reach."""
        target, number = task.integer(0), task.integer(1)
        if target > 0:
            return self.signal(task)
        others = [process for process in self.ids() if process != self.first]
        if target == _EVERY_PROCESS:
            members = [process for process in others if process != task.process]
        else:
            group = -target or os.getpgid(task.id)
            members = [process for process in (*others, *self._ended) if _group_of(process) == group]
        if not (members := [process for process in members if self.shows(process, task)]):
            raise failure(errno.ESRCH)
        for process in members:
            with suppress(ProcessLookupError):
                os.kill(process, number)
        return 0

    def signal(self, task: Task) -> Decision:
        """For the calls whose first argument is a process or a thread."""
        if not self.shows(target := task.integer(0), task):
            raise failure(errno.ESRCH)
        return 0 if self._is_shielded(target, task) else None

    def adjust(self, task: Task, argument: int = 0) -> Decision:
        """For the calls that set a process's limits or scheduling. 0 stands for the caller."""
        target = task.integer(argument) or task.id
        if not self.shows(target, task):
            raise failure(errno.ESRCH)
        if self._is_shielded(target, task):
            raise failure(errno.EPERM)
        return None

    def prioritize(self, task: Task, one_process: int) -> Decision:
        """Their first argument could also choose a group, or all of the user's processes."""
        if task.integer(0) != one_process:
            raise failure(errno.EPERM)
        return self.adjust(task, 1)

    def _is_shielded(self, target: int, caller: Task) -> bool:
        return target == self.first and caller.id != self.first and caller.id not in self._servers

    def _is_unreaped(self, thread: int) -> bool:
        """If it has been waited for, its id may be a stranger's by now."""
        return status_of(thread, "PPid") in self._tasks


def _group_of(process: int) -> int:
    try:
        return os.getpgid(process)
    except ProcessLookupError:
        return 0
