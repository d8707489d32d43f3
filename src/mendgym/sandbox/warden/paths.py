"""Rewrite the paths in a call, so that a run finds its tree at /testbed, its own /tmp, and nothing of the host's.

This protects nothing: another thread can change a path after the warden has read it, and the kernel follows links by
itself. Landlock has the last word on every file that is opened.
"""

import errno
import os
import re
import struct

from mendgym.sandbox.warden import procfs
from mendgym.sandbox.warden.kernel import failure
from mendgym.sandbox.warden.run import Run
from mendgym.sandbox.warden.task import CURRENT_FOLDER, Decision, Rewrite, Task
from mendgym.sandbox.warden.view import is_inside

Where = tuple[int | None, int]
"""The argument with the folder that a path starts from, if the call has one, and the argument with the path."""

_SHEBANG = re.compile(rb"#![ \t]*(/[^\s\0]*)[ \t]*([^\n\0]*?)[ \t]*\n")
_SHEBANG_BYTES, _MOST_ARGUMENTS = 256, 250_000
_SEMAPHORES = "/dev/shm/sem."  # the C library uses only calls on them that a hurried run stops too


def locate(run: Run, task: Task, path: str, folder: int = CURRENT_FOLDER) -> tuple[str, bool]:
    """The host's absolute path for one of the run's, and whether the kernel would have found the same."""
    if path.startswith("/"):
        unaided, absolute = path, path
    else:
        try:
            start = task.place_of(folder).rstrip("/")
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            return f"{task.link_to(folder)}/{path}", True  # only the run's own folders are that deep
        if start and not start.startswith("/"):
            raise failure(errno.ENOTDIR)
        unaided, absolute = f"{start}/{path}", f"{run.view.in_run(start)}/{path}"
    found = run.view.on_host(plain := run.view.plain(absolute))
    if found != plain and plain.startswith(("/tmp", "/dev/shm")) and not plain.startswith(_SEMAPHORES):
        run.uses_tmp = True
    elif found.startswith(procfs.FOLDERS):
        procfs.require_shown(run, task, found)
    return found, found == unaided


def located(run: Run, task: Task, where: Where) -> tuple[str, bool]:
    """The same for a call's own arguments. An empty path stands for the folder itself, and gives ""."""
    folder, path = where
    if not (task.pointer(path) and (text := task.text(path))):
        return "", True
    return locate(run, task, text, CURRENT_FOLDER if folder is None else task.integer(folder))


def rewrite(run: Run, task: Task, *places: Where) -> Decision:
    arguments = {}
    for where in places:
        path, is_same = located(run, task, where)
        if not is_same:
            arguments[where[1]] = path
    return Rewrite(arguments) if arguments else None


def make(run: Run, task: Task, where: Where) -> Decision:
    path, is_same = located(run, task, where)
    _require_room(run, path)
    return None if is_same else Rewrite({where[1]: path})


def open_file(run: Run, task: Task, where: Where) -> Decision:
    flags = task.integer(where[1] + 1)
    if flags & os.O_ACCMODE == os.O_ACCMODE:  # for neither reading nor writing, so Landlock would allow any device
        raise failure(errno.EACCES)
    path, is_same = located(run, task, where)
    if path.startswith(procfs.FOLDERS) and (decision := procfs.open_file(run, task, path, flags, where[1])):
        return decision
    if run.listings and (listing := run.listings.get(os.path.normpath(path))):
        return Rewrite({where[1]: listing})
    if flags & os.O_CREAT:
        _require_room(run, path)
    return None if is_same else Rewrite({where[1]: path})


def make_link(run: Run, task: Task, where: Where) -> Decision:
    """The kernel will follow it, so it must hold the host's path. A build's output is kept, and keeps the run's."""
    path, target = located(run, task, where)[0], task.text(0)
    _require_room(run, path)
    is_kept = bool(run.output) and is_inside(path, [run.output])
    return Rewrite({0: target if is_kept else link_target(run, target), where[1]: path})


def link_target(run: Run, target: str) -> str:
    return run.view.on_host(target) if target.startswith("/") else target


def read_link(run: Run, task: Task, where: Where) -> Decision:
    path, address, size = located(run, task, where)[0], task.pointer(where[1] + 1), task.integer(where[1] + 2)
    if path in ("", "/dev/fd", *procfs.OWN_LINKS) or size <= 0:
        return None
    target = os.readlink(procfs.for_the_warden(task, path))
    shown = os.fsencode(run.view.in_run(target) if target.startswith("/") else target)[:size]
    task.write(address, shown)
    return len(shown)


def current_folder(run: Run, task: Task) -> Decision:
    if (place := task.place_of(CURRENT_FOLDER)).endswith(" (deleted)"):
        return None
    shown = os.fsencode(run.view.in_run(place)) + b"\0"
    if len(shown) > task.pointer(1):
        raise failure(errno.ERANGE)
    task.write(task.pointer(0), shown)
    return len(shown)


def execute(run: Run, task: Task) -> Decision:
    """For a script, start its interpreter. The kernel would look for that on the host, and tell it the host's path."""
    path, is_same = located(run, task, (None, 0))
    if not (shebang := _SHEBANG.match(_start_of(run, path))):
        return None if is_same else Rewrite({0: path})
    interpreter, *option = (os.fsdecode(word) for word in shebang.groups() if word)
    arguments: list[str | int] = [interpreter, *option, task.pointer(0), *_pointers(task, task.pointer(1))[1:]]
    return Rewrite({0: locate(run, task, interpreter)[0], 1: arguments})


def _start_of(run: Run, program: str) -> bytes:
    """Empty unless the run can see it and start it."""
    if program.startswith(procfs.FOLDERS) or not (os.path.isfile(program) and os.access(program, os.R_OK | os.X_OK)):
        return b""
    descriptor = os.open(program, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        place = os.readlink(f"/proc/self/fd/{descriptor}")
        return os.pread(descriptor, _SHEBANG_BYTES, 0) if run.view.on_host(run.view.in_run(place)) == place else b""
    finally:
        os.close(descriptor)


def _pointers(task: Task, array: int) -> list[int]:
    found: list[int] = []
    while array and (pointer := struct.unpack("q", task.read(array + 8 * len(found), 8))[0]):
        found.append(pointer)
        if len(found) > _MOST_ARGUMENTS:
            raise failure(errno.E2BIG)
    return found


def _require_room(run: Run, path: str) -> None:
    if run.disk and not run.disk.admits(path) and not os.path.lexists(path):
        raise failure(errno.ENOSPC)
