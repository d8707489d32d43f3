"""Compile system call filters with libseccomp, and say which calls no run needs."""

import ctypes
import errno
import os
import tempfile
from collections.abc import Iterable
from ctypes import c_int, c_uint, c_uint64
from functools import cache
from typing import NamedTuple

ALLOW, TRACE, NOTIFY = 0x7FFF0000, 0x7FF00000, 0x7FC00000
MISSING = "libseccomp is not installed. On Debian or Ubuntu, run: sudo apt-get install libseccomp2"

_FAIL = 0x00050000
_ON_OTHER_ARCHITECTURES = 2
_DIFFERS, _EXCEEDS, _MASKED_EQUALS = 1, 6, 7
_INT = 0xFFFFFFFF  # the kernel ignores the upper half of a register that holds an int
_TYPE_INTO_TERMINAL, _CONSOLE_REQUEST = 0x5412, 0x541C

# Large parts of the kernel that tests do not use, and calls that act on the whole machine.
_NEVER_NEEDED = (
    "add_key", "keyctl", "request_key", "bpf", "perf_event_open", "userfaultfd", "fanotify_init", "syslog",
    "kexec_load", "kexec_file_load", "init_module", "finit_module", "delete_module", "reboot", "swapon", "swapoff",
    "acct", "quotactl", "quotactl_fd", "settimeofday", "clock_settime", "ioperm", "iopl", "modify_ldt", "vhangup",
    "open_by_handle_at", "name_to_handle_at",
)  # fmt: skip
# A ring makes calls that no filter sees. Programs that find it missing do without.
_RINGS = ("io_uring_setup", "io_uring_enter", "io_uring_register")


class Condition(NamedTuple):
    """A test of one argument, as libseccomp's `scmp_arg_cmp` has it."""

    argument: int
    comparison: int
    first: int
    second: int = 0


class _Comparison(ctypes.Structure):
    _fields_ = tuple(zip(Condition._fields, (c_uint, c_int, c_uint64, c_uint64), strict=True))


def equals(argument: int, value: int, mask: int = _INT) -> Condition:
    return Condition(argument, _MASKED_EQUALS, mask, value & mask)


def exceeds(argument: int, value: int) -> Condition:
    return Condition(argument, _EXCEEDS, value)


def is_set(argument: int) -> Condition:
    return Condition(argument, _DIFFERS, 0)


def fail_with(number: int) -> int:
    """The action that skips a call and returns this error. With 0, the call seems to succeed."""
    return _FAIL | number


@cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libseccomp.so.2")
    except OSError as error:
        raise OSError(MISSING) from error
    library.seccomp_init.restype = ctypes.c_void_p
    return library


def number_of(name: str) -> int:
    """Negative if this architecture has no such call, or libseccomp is older than it."""
    return int(_library().seccomp_syscall_resolve_name(name.encode()))


class Filter:
    """Starts with the rules that every back end has, and allows whatever no rule names. Raises `OSError`."""

    def __init__(self) -> None:
        self._context = ctypes.c_void_p(_library().seccomp_init(ALLOW))
        _check(_library().seccomp_attr_set(self._context, _ON_OTHER_ARCHITECTURES, fail_with(errno.ENOSYS)))
        self.add(fail_with(errno.EPERM), _NEVER_NEEDED)
        self.add(fail_with(errno.ENOSYS), _RINGS)
        for request in (_TYPE_INTO_TERMINAL, _CONSOLE_REQUEST):
            self.add(fail_with(errno.EPERM), ["ioctl"], equals(1, request))

    def add(self, action: int, calls: Iterable[str | int], *conditions: Condition) -> None:
        """Take the action at each of these calls, given by name or number, if all the conditions hold."""
        array = (_Comparison * len(conditions))(*(_Comparison(*condition) for condition in conditions))
        for call in calls:
            if (number := number_of(call) if isinstance(call, str) else call) >= 0:
                _check(_library().seccomp_rule_add_array(self._context, action, number, len(conditions), array))

    def program(self) -> bytes:
        """The filter as BPF. It cannot be used afterwards."""
        with tempfile.TemporaryFile() as file:  # not every build of Python has memfd_create
            _check(_library().seccomp_export_bpf(self._context, file.fileno()))
            _library().seccomp_release(self._context)
            file.seek(0)
            return file.read()


def _check(result: int) -> None:
    if result:
        raise OSError(f"libseccomp cannot make the system call filter: {os.strerror(-result)}")
