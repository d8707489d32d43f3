"""Follow every descendant with ptrace, and carry out a handler's decision at each call that the filter stops.

ptrace is used in preference to seccomp's notifications for three reasons. It can change a call's arguments. A signal
cannot make a stopped call fail with EINTR. And the kernel kills every traced process when the warden ends. Only for
giving a descriptor to a process is a notification needed.
"""

import ctypes
import errno
import fcntl
import os
import signal
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from mendgym.sandbox.warden.kernel import checked, libc
from mendgym.sandbox.warden.task import (
    ARGUMENTS,
    INSTRUCTION,
    NUMBER,
    RESULT,
    Afterwards,
    Again,
    Decision,
    HandOver,
    Registers,
    Rewrite,
    Task,
)

HANDING_OVER = 184  # a number that x86-64 reserves for no call

_CONTINUE, _GET_REGISTERS, _SET_REGISTERS, _UNTIL_RETURN = 7, 12, 13, 24
_GET_EVENT_MESSAGE, _SEIZE, _STAY_STOPPED = 0x4201, 0x4206, 0x4208
_FORK, _VFORK, _CLONE, _EXEC, _FILTER, _STOP = 1, 2, 3, 4, 7, 128
_MARK_RETURNS, _KILL_ON_EXIT = 1, 1 << 20
_OPTIONS = _MARK_RETURNS | _KILL_ON_EXIT | sum(1 << event for event in (_FORK, _VFORK, _CLONE, _EXEC, _FILTER))
_RETURNED = signal.SIGTRAP | 0x80
_EVERY_TRACEE = 0x60000000  # threads too, but not the children of the warden's other threads

_SKIPPED, _MMAP, _CALL_BYTES = -1, 9, 2
_READ_WRITE, _PRIVATE_MEMORY, _LEAST_SPARE_BYTES = 3, 0x22, 12_288
_INTERRUPTED, _ALWAYS_RESTART = -512, -513
_RECEIVE, _ANSWER, _ADD_DESCRIPTOR, _AS_ANSWER = 0xC0502100, 0xC0182101, 0x40182103, 2
_NOTIFICATION_BYTES = 80

_ptrace = libc.ptrace
_ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)


class Tracer:
    """Only the thread that made it may call `follow`."""

    def __init__(self, child: int) -> None:
        checked(_ptrace(_SEIZE, child, None, _OPTIONS))
        self.tasks = {child: Task(child)}
        self._child = child
        self._handed: dict[int, HandOver] = {}

    def follow(self, decide: Callable[[Task], Decision], on_end: Callable[[int], None]) -> None:
        """Until the child has ended. `on_end` is told of every thread that ends."""
        while self._child in self.tasks:
            thread, status = os.waitpid(-1, _EVERY_TRACEE)
            if not os.WIFSTOPPED(status):
                self._forget(thread)
                on_end(thread)
                continue
            task = self.tasks.get(thread) or self._meet(thread)
            event, number = status >> 16, os.WSTOPSIG(status)
            if event == _FILTER:
                self._at_call(task, decide)
            elif number == _RETURNED:
                self._at_return(task)
            elif event == _STOP and number != signal.SIGTRAP:  # job control has stopped it
                _ptrace(_STAY_STOPPED, thread, None, None)
            elif event:
                self._at_event(task, event)
            else:
                _ptrace(_CONTINUE, thread, None, number)

    def hand_over_descriptors(self, listener: int) -> None:
        """Answer the filter's notifications for ever. It needs a thread of its own."""
        while True:
            notification = bytearray(_NOTIFICATION_BYTES)
            with suppress(FileNotFoundError):  # a signal has interrupted the call
                fcntl.ioctl(listener, _RECEIVE, notification)
                call, thread = struct.unpack_from("QI", notification)
                handed = self._handed.pop(thread, None)
                if error := _give(listener, call, handed) if handed else errno.ENOSYS:
                    fcntl.ioctl(listener, _ANSWER, struct.pack("QqiI", call, 0, -error, 0))

    def _meet(self, thread: int) -> Task:
        return self.tasks.setdefault(thread, Task(thread))

    def _forget(self, thread: int) -> None:
        if task := self.tasks.pop(thread, None):
            task.forget_memory()
        self._take_back(thread)

    def _at_event(self, task: Task, event: int) -> None:
        other = ctypes.c_ulong()
        is_alive = _ptrace(_GET_EVENT_MESSAGE, task.id, None, ctypes.byref(other)) == 0
        if is_alive and event == _EXEC:
            if other.value != task.id:  # a thread has taken the place of its process's first
                self._forget(other.value)
            task.forget_memory()
        elif is_alive and event != _STOP and other.value not in self.tasks and _is_traced(other.value):
            child = self._meet(other.value)  # one that was met before may be another program by now
            if event != _CLONE:  # it has a copy, or else its parent waits
                child.spare_memory = task.spare_memory
        task.is_forking = False
        _ptrace(_CONTINUE, task.id, None, None)

    def _at_call(self, task: Task, decide: Callable[[Task], Decision]) -> None:
        if _ptrace(_GET_REGISTERS, task.id, None, task.registers):
            return  # it has been killed
        task.is_forking = False
        try:
            if (decision := decide(task)) is not None:
                self._carry_out(task, decision)
        except OSError as error:
            _skip(task, -(error.errno or errno.EIO))
        except (ValueError, OverflowError, RecursionError):  # no argument, however odd, may end the warden
            _skip(task, -errno.EINVAL)
        _ptrace(_UNTIL_RETURN if task.on_return else _CONTINUE, task.id, None, None)

    def _at_return(self, task: Task) -> None:
        finish, task.on_return = task.on_return, None
        if finish:
            finish()
        _ptrace(_CONTINUE, task.id, None, None)

    def _carry_out(self, task: Task, decision: Decision) -> None:
        match decision:
            case int(result):
                _skip(task, result)
            case Rewrite(arguments):
                _rewrite(task, arguments)
            case HandOver():
                self._handed[task.id] = decision
                _call_instead(task, {NUMBER: HANDING_OVER}, partial(self._after_handing_over, task))
            case Afterwards(amend):
                task.on_return = partial(_amend, task, amend)
            case Again():
                _repeat(task)

    def _after_handing_over(self, task: Task, result: int) -> None:
        self._take_back(task.id)
        # After a signal, the answer to the interrupted call may have used up the descriptor for this one.
        _return(task, _ALWAYS_RESTART if result in (_INTERRUPTED, -errno.ENOSYS) else result)

    def _take_back(self, thread: int) -> None:
        if handed := self._handed.pop(thread, None):
            os.close(handed.descriptor)


def _is_traced(thread: int) -> bool:
    """False if a new thread has ended, and been waited for, before its parent has reported it."""
    try:
        os.waitid(os.P_PID, thread, os.WEXITED | os.WNOHANG | os.WNOWAIT | _EVERY_TRACEE)
    except ChildProcessError:
        return False
    return True


def _give(listener: int, call: int, handed: HandOver) -> int:
    """Returns the error that prevents it, if any."""
    flags = os.O_CLOEXEC if handed.closes_on_exec else 0
    try:
        fcntl.ioctl(listener, _ADD_DESCRIPTOR, struct.pack("QIIII", call, _AS_ANSWER, handed.descriptor, 0, flags))
    except OSError as error:
        return error.errno or errno.EIO
    finally:
        os.close(handed.descriptor)
    return 0


def _skip(task: Task, result: int) -> None:
    task.registers[NUMBER] = _SKIPPED
    _return(task, result)


def _repeat(task: Task) -> None:
    task.registers[INSTRUCTION] -= _CALL_BYTES
    _skip(task, task.registers[NUMBER])


def _return(task: Task, result: int) -> None:
    """Also gives the thread back the registers that it made the call with, which it counts on."""
    task.registers[RESULT] = result
    _ptrace(_SET_REGISTERS, task.id, None, task.registers)


def _result(task: Task) -> int:
    now = Registers()
    _ptrace(_GET_REGISTERS, task.id, None, now)
    return int(now[RESULT])


def _amend(task: Task, amend: Callable[[], None]) -> None:
    if _result(task) >= 0:
        with suppress(OSError):
            amend()


def _call_instead(task: Task, changes: Mapping[int, int], finish: Callable[[int], None]) -> None:
    changed = Registers.from_buffer_copy(task.registers)
    for place, value in changes.items():
        changed[place] = value
    _ptrace(_SET_REGISTERS, task.id, None, changed)
    task.on_return = lambda: finish(_result(task))


def _rewrite(task: Task, arguments: Mapping[int, str | list[str | int]]) -> None:
    start, data = task.spare_memory.start, bytearray()

    def placed(value: str | int | list[str | int]) -> int:
        if isinstance(value, int):
            return value
        if isinstance(value, str):
            raw = os.fsencode(value) + b"\0"
        else:
            raw = struct.pack(f"{len(value) + 1}q", *map(placed, value), 0)
        data.extend(raw)
        return start + len(data) - len(raw)

    changes = {ARGUMENTS[argument]: placed(value) for argument, value in arguments.items()}
    if len(data) > len(task.spare_memory):
        _map_spare_memory(task, max(len(data), _LEAST_SPARE_BYTES))
    else:
        task.write(start, bytes(data))
        _call_instead(task, changes, partial(_return, task))


def _map_spare_memory(task: Task, size: int) -> None:
    """Have the thread map it, and then repeat its call. Its stack would not do, since Go's stacks are small."""

    def finish(address: int) -> None:
        if address < 0:
            _return(task, address)
        else:
            task.spare_memory = range(address, address + size)
            _repeat(task)

    arguments = zip(ARGUMENTS, (0, size, _READ_WRITE, _PRIVATE_MEMORY, -1, 0), strict=True)
    _call_instead(task, {NUMBER: _MMAP, **dict(arguments)}, finish)
