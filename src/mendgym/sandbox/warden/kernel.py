"""The calls into the kernel that Python does not wrap."""

import ctypes
import os

libc = ctypes.CDLL(None, use_errno=True)

_SET_NO_NEW_PRIVILEGES = 38
_CAPABILITY_VERSION = 0x20080522
_SECCOMP, _SET_FILTER, _WITH_LISTENER = 317, 1, 8
_INSTRUCTION_BYTES = 8


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def checked(result: int) -> int:
    """Raises `OSError` if the call to `libc` that gave this result has failed."""
    if result < 0:
        raise failure(ctypes.get_errno())
    return result


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def syscall(number: int, *arguments: object) -> int:
    widened = (ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    return checked(libc.syscall(ctypes.c_long(number), *widened))


def forbid_new_privileges() -> None:
    checked(libc.prctl(_SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))


def drop_capabilities() -> None:
    """After `forbid_new_privileges`, not even root gets them back by starting a program."""
    checked(libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()))


def install_filter(program: bytes) -> int:
    """Returns the descriptor on which the filter's notifications arrive."""
    described = _Program(len(program) // _INSTRUCTION_BYTES, program)
    return syscall(_SECCOMP, _SET_FILTER, _WITH_LISTENER, ctypes.byref(described))
