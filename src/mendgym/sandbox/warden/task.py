"""A traced thread, stopped at a system call, and what a handler may decide about that call."""

import ctypes
import errno
import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from mendgym.sandbox.warden.kernel import failure

# Places in x86-64's `user_regs_struct`.
RESULT, NUMBER, INSTRUCTION = 10, 15, 16
ARGUMENTS = (14, 13, 12, 7, 9, 8)
Registers = ctypes.c_int64 * 27

CURRENT_FOLDER = -100
_LONGEST_PATH, _MOST_PATHS = 4_096, 256


class Rewrite(NamedTuple):
    """Make the call with other arguments. A list becomes an array of pointers, in which a number stays as it is."""

    arguments: Mapping[int, str | list[str | int]]


class HandOver(NamedTuple):
    """Make the call return a descriptor of the warden's, which the warden then closes."""

    descriptor: int
    closes_on_exec: bool


class Afterwards(NamedTuple):
    """Make the call, and then call this if it succeeded."""

    amend: Callable[[], None]


class Again:
    """Have the thread repeat the call, since the warden must not wait for it."""


Decision = Rewrite | HandOver | Afterwards | Again | int | None
"""A number is the call's result, and the call is not made. None lets it through. Raising `OSError` fails it."""


class Task:
    def __init__(self, thread: int) -> None:
        self.id = thread
        self.registers = Registers()
        self.on_return: Callable[[], None] | None = None
        self.spare_memory = range(0)
        """Addresses of a mapping that the warden has made in the thread, for rewritten arguments."""
        self.is_forking = False
        self._memory = -1
        self._process = 0

    @property
    def process(self) -> int:
        self._process = self._process or status_of(self.id, "Tgid")
        return self._process

    @property
    def call(self) -> int:
        """Its number. The kernel ignores the upper half of the register, so a run may have put anything there."""
        return ctypes.c_int32(self.registers[NUMBER]).value

    def pointer(self, argument: int) -> int:
        return int(self.registers[ARGUMENTS[argument]])

    def integer(self, argument: int) -> int:
        return ctypes.c_int32(self.registers[ARGUMENTS[argument]]).value

    def text(self, argument: int) -> str:
        address = self.pointer(argument)
        text, end, _ = self._read_some(address, _MOST_PATHS).partition(b"\0")
        if not end:
            text, end, _ = self._read_some(address, _LONGEST_PATH).partition(b"\0")
        if not end:
            raise failure(errno.ENAMETOOLONG)
        return os.fsdecode(text)

    def read(self, address: int, size: int) -> bytes:
        if len(data := self._read_some(address, size)) < size:
            raise failure(errno.EFAULT)
        return data

    def write(self, address: int, data: bytes) -> None:
        try:
            os.pwrite(self._open_memory(), data, address)
        except OSError as error:
            raise failure(errno.EFAULT) from error

    def place_of(self, descriptor: int) -> str:
        """The host's path for one of its descriptors, or a word such as "socket:[17]"."""
        try:
            return os.readlink(self.link_to(descriptor))
        except FileNotFoundError as error:
            raise failure(errno.EBADF) from error

    def link_to(self, descriptor: int) -> str:
        return f"/proc/{self.id}/cwd" if descriptor == CURRENT_FOLDER else f"/proc/{self.id}/fd/{descriptor}"

    def forget_memory(self) -> None:
        """When it has ended, or has become another program."""
        if self._memory >= 0:
            os.close(self._memory)
        self._memory, self.spare_memory, self.on_return = -1, range(0), None

    def _read_some(self, address: int, size: int) -> bytes:
        try:
            return os.pread(self._open_memory(), size, address)
        except OSError as error:
            raise failure(errno.EFAULT) from error

    def _open_memory(self) -> int:
        if self._memory < 0:
            self._memory = os.open(f"/proc/{self.id}/mem", os.O_RDWR)
        return self._memory


def status_of(thread: int, field: str) -> int:
    """A number from its status in /proc, or 0 if it is gone."""
    try:
        with open(f"/proc/{thread}/status", "rb") as file:
            return int(file.read().partition(f"\n{field}:".encode())[2].split()[0])
    except (FileNotFoundError, ProcessLookupError, IndexError):
        return 0
