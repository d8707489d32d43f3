"""What becomes of each system call on x86-64: it is refused, or stopped for a handler, or else let through."""

import errno
import fcntl
import os
import socket
from collections.abc import Callable
from functools import partial

from mendgym.sandbox import seccomp
from mendgym.sandbox.seccomp import Condition, equals, fail_with, is_set
from mendgym.sandbox.warden import attributes, network, paths
from mendgym.sandbox.warden.kernel import failure
from mendgym.sandbox.warden.run import Run
from mendgym.sandbox.warden.task import CURRENT_FOLDER, Decision, Task
from mendgym.sandbox.warden.tracing import HANDING_OVER

Handler = Callable[[Run, Task], Decision]

_FCHMODAT2 = 452  # libseccomp may be too old to know its name
_NOT_REVIEWED = [number for number in range(451, 512) if number != _FCHMODAT2]
_SET_OWNER_EX = 15
_PLAIN, _AT = (None, 0), (0, 1)
_BY_PATH, _BY_DESCRIPTOR = (None, 0, None), (0, None, None)


def _lacking(what: str, error: int = errno.EPERM) -> Handler:
    def refuse(run: Run, task: Task) -> Decision:
        run.lacked.add(what)
        raise failure(error)

    return refuse


def _set_attribute(run: Run, task: Task) -> Decision:
    """Programs that copy a file also try its access lists, and do without."""
    if task.text(1).startswith("user."):
        run.lacked.add("extended attributes")
    raise failure(errno.ENOTSUP)


_HANDLERS: dict[tuple[str | int, ...], Handler] = {
    ("stat", "lstat", "access", "truncate", "chdir", "rmdir", "unlink", "statfs"): (
        lambda run, task: paths.rewrite(run, task, _PLAIN)
    ),
    ("newfstatat", "statx", "faccessat", "faccessat2", "unlinkat", "execveat"): (
        lambda run, task: paths.rewrite(run, task, _AT)
    ),
    ("inotify_add_watch",): lambda run, task: paths.rewrite(run, task, (None, 1)),
    ("rename", "link"): lambda run, task: paths.rewrite(run, task, _PLAIN, (None, 1)),
    ("renameat", "renameat2", "linkat"): lambda run, task: paths.rewrite(run, task, _AT, (2, 3)),
    ("creat", "mkdir", "mknod"): partial(paths.make, where=_PLAIN),
    ("mkdirat", "mknodat"): partial(paths.make, where=_AT),
    ("open",): partial(paths.open_file, where=_PLAIN),
    ("openat",): partial(paths.open_file, where=_AT),
    ("symlink",): partial(paths.make_link, where=(None, 1)),
    ("symlinkat",): partial(paths.make_link, where=(1, 2)),
    ("readlink",): partial(paths.read_link, where=_PLAIN),
    ("readlinkat",): partial(paths.read_link, where=_AT),
    ("getcwd",): paths.current_folder,
    ("execve",): paths.execute,
    ("chmod",): partial(attributes.change_mode, target=_BY_PATH, mode=1),
    ("fchmod",): partial(attributes.change_mode, target=_BY_DESCRIPTOR, mode=1),
    ("fchmodat",): partial(attributes.change_mode, target=(0, 1, None), mode=2),
    (_FCHMODAT2,): partial(attributes.change_mode, target=(0, 1, 3), mode=2),
    ("chown",): partial(attributes.change_owner, target=_BY_PATH, user=1),
    ("lchown",): partial(attributes.change_owner, target=_BY_PATH, user=1, follows=False),
    ("fchown",): partial(attributes.change_owner, target=_BY_DESCRIPTOR, user=1),
    ("fchownat",): partial(attributes.change_owner, target=(0, 1, 4), user=2),
    ("utime",): partial(attributes.change_seconds, target=_BY_PATH, times=1),
    ("utimes",): partial(attributes.change_microseconds, target=_BY_PATH, times=1),
    ("futimesat",): partial(attributes.change_microseconds, target=(0, 1, None), times=2),
    ("utimensat",): partial(attributes.change_nanoseconds, target=(0, 1, 3), times=2),
    ("socket",): network.make_socket,
    ("socketpair",): network.make_pair,
    ("bind",): network.bind,
    ("listen",): network.listen,
    ("connect",): network.connect,
    ("sendto",): network.send_to,
    ("getsockname",): partial(network.name_socket, is_own_end=True),
    ("getpeername",): partial(network.name_socket, is_own_end=False),
    ("uname",): lambda run, task: network.name_machine(task),
    ("clone",): lambda run, task: run.processes.clone(task),
    ("fork", "vfork"): lambda run, task: run.processes.fork(task),
    ("kill",): lambda run, task: run.processes.kill(task),
    ("tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"): lambda run, task: run.processes.signal(task),
    ("prlimit64", "sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler"): (
        lambda run, task: run.processes.adjust(task)
    ),
    ("sched_getaffinity",): lambda run, task: None,  # stopped only so that `Pairing` can step aside
    ("setpriority",): lambda run, task: run.processes.prioritize(task, one_process=0),
    ("ioprio_set",): lambda run, task: run.processes.prioritize(task, one_process=1),
    ("shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl", "msgget", "msgsnd", "msgrcv", "msgctl"): (
        _lacking("System V IPC")
    ),
    ("mq_open", "mq_unlink"): _lacking("a POSIX message queue"),
    ("ptrace",): _lacking("ptrace"),
    ("pidfd_send_signal",): _lacking("signals by pidfd", errno.ENOSYS),
    ("fcntl",): _lacking("signals about a descriptor"),
    ("setxattr", "lsetxattr", "fsetxattr"): _set_attribute,
}
# These are common, and are stopped only if one of their sets of conditions holds.
_ONLY_IF: dict[str | int, list[list[Condition]]] = {
    **{call: [[equals(0, CURRENT_FOLDER)]] for call in ("newfstatat", "statx", "unlinkat")},
    "prlimit64": [[is_set(0)]],
    # A descriptor's owner gets signals. A lease makes the host's programs wait for a file.
    "fcntl": [[equals(1, command)] for command in (fcntl.F_SETOWN, _SET_OWNER_EX, fcntl.F_SETLEASE)],
    "sendto": [[is_set(4), equals(3, 0, mask=socket.MSG_FASTOPEN)]],
}
# What is left is enough for /dev/shm and for terminals, and to notice a run that uses /tmp. The sandbox's own programs
# open /proc with O_NOCTTY.
_TELLING_FLAGS = (os.O_CREAT, os.O_RDWR, os.O_NOCTTY)
_ONLY_FOR_THE_VIEW = (
    "stat", "lstat", "newfstatat", "statx", "statfs", "access", "faccessat", "faccessat2", "readlink", "readlinkat",
    "getcwd", "execve", "execveat", "rmdir", "unlinkat", "rename", "renameat", "renameat2", "truncate",
)  # fmt: skip
_IN_A_HURRY: dict[str | int, list[list[Condition]]] = {
    **{call: [] for call in _ONLY_FOR_THE_VIEW},
    "open": [[equals(1, flag, mask=flag)] for flag in _TELLING_FLAGS],
    "openat": [[equals(2, flag, mask=flag)] for flag in _TELLING_FLAGS],
}
_REFUSED: dict[int, tuple[str | int, ...]] = {
    errno.EPERM: (
        "mount", "umount2", "pivot_root", "chroot", "unshare", "setns", "open_tree", "move_mount", "fsopen",
        "fsconfig", "fsmount", "fspick", "mount_setattr", "sethostname", "setdomainname", "process_vm_readv",
        "process_vm_writev", "process_madvise", "process_mrelease", "pidfd_getfd", "kcmp", "migrate_pages",
        "move_pages",
    ),
    # Their arguments lie in memory or behind a descriptor. Programs fall back on the older calls.
    errno.ENOSYS: ("clone3", "openat2", "uselib", *_NOT_REVIEWED),
    errno.ENOTSUP: tuple(f"{way}{verb}xattr" for way in ("", "l", "f") for verb in ("get", "list", "remove")),
}  # fmt: skip
_KEEP_SIZE, _PUNCH_HOLE = 1, 2
_OWNER_REQUESTS, _OPEN_TERMINAL = (0x8901, 0x8902), 0x5441
_FILE_SYSTEM_REQUESTS = (ord("f"), ord("v"), ord("X"), ord("r"), 0x94, 0xF5)
_SET_DUMPABLE, _WITH_LISTENER = 4, 8


def handlers() -> dict[int, Handler]:
    """By the call's number."""
    named = {call: handler for calls, handler in _HANDLERS.items() for call in calls}
    return {seccomp.number_of(call) if isinstance(call, str) else call: named[call] for call in named}


def about_cores() -> set[int]:
    """The calls by which a thread could learn, or pass on, that `Pairing` has kept it to one core."""
    return {*map(seccomp.number_of, ("clone", "fork", "vfork", "sched_getaffinity", "sched_setaffinity"))}


def program(*, is_hurried: bool) -> bytes:
    """The filter for the server and all that it starts."""
    rules, only_if = seccomp.Filter(), _ONLY_IF | (_IN_A_HURRY if is_hurried else {})
    for call in (call for calls in _HANDLERS for call in calls):
        if call not in only_if:
            rules.add(seccomp.TRACE, [call])
        for conditions in only_if.get(call, ()):
            rules.add(seccomp.TRACE, [call], *conditions)
    rules.add(seccomp.NOTIFY, [HANDING_OVER])
    for error, calls in _REFUSED.items():
        rules.add(fail_with(error), calls)
    _refuse_ways_around(rules)
    return rules.program()


def _refuse_ways_around(rules: seccomp.Filter) -> None:
    forbid, fast_open = fail_with(errno.EPERM), socket.MSG_FASTOPEN
    # TCP Fast Open connects while it sends.
    for call, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        rules.add(fail_with(errno.EOPNOTSUPP), [call], equals(flags, fast_open, mask=fast_open))
    # This takes room that the limit on a file's size does not count.
    rules.add(fail_with(errno.EOPNOTSUPP), ["fallocate"], equals(1, _KEEP_SIZE, mask=_KEEP_SIZE | _PUNCH_HOLE))
    # These give a socket an owner to signal, or open a terminal without the warden.
    for request in (*_OWNER_REQUESTS, _OPEN_TERMINAL):
        rules.add(forbid, ["ioctl"], equals(1, request))
    # These change a file's flags through a descriptor that is only for reading.
    for kind in _FILE_SYSTEM_REQUESTS:
        rules.add(fail_with(errno.ENOTTY), ["ioctl"], equals(1, kind << 8, mask=0xFF00))
    # The warden must stay able to read a process's memory, and nobody else may decide on a call.
    rules.add(fail_with(0), ["prctl"], equals(0, _SET_DUMPABLE))
    rules.add(forbid, ["seccomp"], equals(1, _WITH_LISTENER, mask=_WITH_LISTENER))
