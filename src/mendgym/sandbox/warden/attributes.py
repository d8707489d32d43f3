"""Change a file's mode, owner or times for a run, which Landlock would let it do to any file of the user's.

The warden takes hold of the file first, and then checks where that very file lies. So no link or race can mislead it.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from mendgym.sandbox.warden.kernel import failure, syscall
from mendgym.sandbox.warden.paths import located
from mendgym.sandbox.warden.procfs import for_the_warden
from mendgym.sandbox.warden.run import Run
from mendgym.sandbox.warden.task import CURRENT_FOLDER, Decision, Task
from mendgym.sandbox.warden.view import is_inside

Target = tuple[int | None, int | None, int | None]
"""The arguments with a descriptor, with a path and with flags, as far as the call has them."""

_NO_FOLLOW, _EMPTY_PATH = 0x100, 0x1000
_UTIME, _UTIMES, _UTIMENSAT = 132, 235, 280
_UNCHANGED = -1


@contextmanager
def own_file(run: Run, path: str, flags: int = 0) -> Iterator[str]:
    """A path by which the warden reaches the file for certain. Raises `PermissionError` unless it is the run's."""
    held = os.open(path, os.O_PATH | flags)
    try:
        place = os.readlink(link := f"/proc/self/fd/{held}")
        has_no_name = not (place.startswith("/") and os.fstat(held).st_nlink)
        if not (is_inside(place, run.writable) or (has_no_name and path.startswith("/proc/"))):
            raise failure(errno.EACCES)
        yield link
    finally:
        os.close(held)


def change_mode(run: Run, task: Task, target: Target, mode: int) -> Decision:
    with own_file(run, *_named(run, task, target)) as file, run.disk.counting if run.disk else nullcontext():
        os.chmod(file, task.integer(mode) & 0o7777)
    return 0


def change_owner(run: Run, task: Task, target: Target, user: int, *, follows: bool = True) -> Decision:
    """Nothing changes. Root's programs, such as tar, expect to be allowed, so they are told that it worked."""
    path, flags = _named(run, task, target)
    with own_file(run, path, flags if follows else os.O_NOFOLLOW):
        is_same = task.integer(user) in (_UNCHANGED, os.geteuid())
        if os.geteuid() and not (is_same and task.integer(user + 1) in (_UNCHANGED, os.getegid(), *os.getgroups())):
            raise failure(errno.EPERM)
    return 0


def change_seconds(run: Run, task: Task, target: Target, times: int) -> Decision:
    with own_file(run, *_named(run, task, target)) as file:
        return syscall(_UTIME, file.encode(), _times(task, times, 16))


def change_microseconds(run: Run, task: Task, target: Target, times: int) -> Decision:
    with own_file(run, *_named(run, task, target)) as file:
        return syscall(_UTIMES, file.encode(), _times(task, times, 32))


def change_nanoseconds(run: Run, task: Task, target: Target, times: int) -> Decision:
    with own_file(run, *_named(run, task, target)) as file:
        return syscall(_UTIMENSAT, CURRENT_FOLDER, file.encode(), _times(task, times, 32), 0)


def _times(task: Task, argument: int, size: int) -> bytes | None:
    return task.read(task.pointer(argument), size) if task.pointer(argument) else None


def _named(run: Run, task: Task, target: Target) -> tuple[str, int]:
    """The host's path for the file that a call is about, and the flags to open it with."""
    descriptor, name, flags = target
    options = 0 if flags is None else task.integer(flags)
    if name is not None and (path := located(run, task, (descriptor, name))[0]):
        return for_the_warden(task, path), os.O_NOFOLLOW if options & _NO_FOLLOW else 0
    if descriptor is None or (name is not None and task.pointer(name) and not options & _EMPTY_PATH):
        raise failure(errno.ENOENT)
    task.place_of(task.integer(descriptor))  # to fail as the call would at a bad one
    return task.link_to(task.integer(descriptor)), 0
