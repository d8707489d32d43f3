"""A private loopback network for a run, on the host's own.

The warden makes every socket, and ties it to the loopback interface. It also makes every bind and every connect, on its
own copy of the socket and of the address. A run can connect only to a port or a path that it has bound itself.

A datagram's address lies in memory that the run can change after any check. So sockets for datagrams cannot send.
"""

import errno
import os
import select
import signal
import socket
import struct
from contextlib import suppress
from functools import partial

from mendgym.sandbox.warden.attributes import own_file
from mendgym.sandbox.warden.kernel import failure
from mendgym.sandbox.warden.paths import locate
from mendgym.sandbox.warden.run import Run
from mendgym.sandbox.warden.task import Afterwards, Again, Decision, HandOver, Task

DATAGRAMS = "UDP or another socket for datagrams"

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_PROTOCOLS: dict[int, int] = {socket.SOCK_STREAM: socket.IPPROTO_TCP, socket.SOCK_DGRAM: socket.IPPROTO_UDP}
_LOCAL_KINDS = (socket.SOCK_STREAM, socket.SOCK_SEQPACKET, socket.SOCK_DGRAM)
_KIND_BITS = 0xF
_LONGEST_ADDRESS = 128
_LOOPBACK_6, _MAPPED_FROM_4 = bytes(15) + b"\1", bytes(10) + b"\xff\xff"
_LOOPBACK_NETWORK, _NAME_SERVERS = 127, 53
_PATIENCE_S, _LONGEST_WAIT_S = 0.002, 10


def make_socket(run: Run, task: Task) -> Decision:
    family, flags, protocol = map(task.integer, range(3))
    kind = flags & _KIND_BITS
    is_internet = family in _INTERNET and kind in _PROTOCOLS and protocol in (0, _PROTOCOLS[kind])
    is_local = family == socket.AF_UNIX and kind in _LOCAL_KINDS
    lists_interfaces = family == socket.AF_NETLINK and protocol == socket.NETLINK_ROUTE
    if not (is_internet or is_local or lists_interfaces):
        raise failure(errno.EPERM if family in _INTERNET else errno.EAFNOSUPPORT)
    made = socket.socket(family, kind, protocol)
    if is_internet:  # only a privileged process could undo this
        made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    if _is_for_datagrams(made):
        with suppress(OSError):  # UDP complains that it is not connected, and shuts down all the same
            made.shutdown(socket.SHUT_WR)
    os.set_blocking(made.fileno(), not flags & socket.SOCK_NONBLOCK)
    run.ports.hold(made)
    return HandOver(os.dup(made.fileno()), bool(flags & socket.SOCK_CLOEXEC))


def make_pair(run: Run, task: Task) -> Decision:
    if task.integer(0) != socket.AF_UNIX:
        raise failure(errno.EOPNOTSUPP)
    if task.integer(1) & _KIND_BITS not in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        run.lacked.add(DATAGRAMS)
        raise failure(errno.EPERM)
    return None


def bind(run: Run, task: Task) -> Decision:
    held, address = _socket_and_address(run, task, otherwise=errno.EINVAL)
    if _is_for_datagrams(held):
        run.lacked.add(DATAGRAMS)
        raise failure(errno.EPERM)
    if held.family == socket.AF_NETLINK:
        held.bind((0, 0))
    elif held.family == socket.AF_UNIX:
        _bind_local(run, task, held, address[2:])
    else:
        run.ports.bind(held, *_on_loopback(held, address, otherwise=errno.EADDRNOTAVAIL))
    return 0


def listen(run: Run, task: Task) -> Decision:
    if held := run.ports.held.get(task.place_of(task.integer(0))):
        if held.family in _INTERNET and not held.getsockname()[1]:
            run.ports.bind(held, held.getsockname()[0], 0)
        held.listen(task.integer(1))
        run.ports.release(held)
        return 0
    return None


def connect(run: Run, task: Task) -> Decision:
    held, address = _socket_and_address(run, task, otherwise=errno.EISCONN)
    if held.family == socket.AF_NETLINK:
        raise failure(errno.EPERM)
    if held.family == socket.AF_UNIX:
        return _connect_local(run, task, held, address[2:])
    host, port = _on_loopback(held, address, otherwise=errno.ENETUNREACH)
    if not _is_for_datagrams(held):
        return _connect(run, held, (host, run.ports.real(port)))
    if port != _NAME_SERVERS:
        run.datagram_clients.add(task.place_of(task.integer(0)))
    held.connect((host, port))  # which sends nothing
    return 0


def send_to(run: Run, task: Task) -> Decision:
    if (held := run.ports.held.get(task.place_of(task.integer(0)))) and _is_for_datagrams(held):
        run.lacked.add(DATAGRAMS)
    return None


def name_socket(run: Run, task: Task, *, is_own_end: bool) -> Decision:
    """For getsockname and getpeername: tell the run the port or the path that it asked for."""
    run.datagram_clients.discard(task.place_of(task.integer(0)))  # the C library only wants to sort addresses
    if is_own_end and (name := run.ports.local_names.get(task.place_of(task.integer(0)))):
        address = struct.pack("H", socket.AF_UNIX) + name
        (room,) = struct.unpack("I", task.read(task.pointer(2), 4))
        task.write(task.pointer(1), address[:room])
        task.write(task.pointer(2), struct.pack("I", len(address)))
        return 0
    renumbered = run.ports.renumbered()
    return Afterwards(partial(_renumber, task, renumbered)) if renumbered else None


def _renumber(task: Task, renumbered: dict[int, int]) -> None:
    start = task.read(task.pointer(1), 4)
    family, port = int.from_bytes(start[:2], "little"), int.from_bytes(start[2:], "big")
    if family in _INTERNET and port in renumbered:
        task.write(task.pointer(1) + 2, renumbered[port].to_bytes(2, "big"))


def _socket_and_address(run: Run, task: Task, otherwise: int) -> tuple[socket.socket, bytes]:
    name, size = task.place_of(task.integer(0)), task.integer(2)
    if name not in run.ports.held:
        raise failure(otherwise if name.startswith("socket:") else errno.ENOTSOCK)
    if not 2 <= size <= _LONGEST_ADDRESS:
        raise failure(errno.EINVAL)
    held, address = run.ports.held[name], task.read(task.pointer(1), size)
    if int.from_bytes(address[:2], "little") != held.family:
        raise failure(errno.EAFNOSUPPORT)
    return held, address


def _is_for_datagrams(held: socket.socket) -> bool:
    return held.type == socket.SOCK_DGRAM and held.family != socket.AF_NETLINK


def _on_loopback(held: socket.socket, address: bytes, otherwise: int) -> tuple[str, int]:
    """The host and the port of an address, if a network with only a loopback interface has that host."""
    host, size = (address[4:8], 4) if held.family == socket.AF_INET else (address[8:24], 16)
    if len(host) < size:
        raise failure(errno.EINVAL)
    short = host.removeprefix(_MAPPED_FROM_4)
    if any(short) and short != _LOOPBACK_6 and not (len(short) == 4 and short[0] == _LOOPBACK_NETWORK):
        raise failure(otherwise)
    return socket.inet_ntop(held.family, host), int.from_bytes(address[2:4], "big")


def _connect(run: Run, held: socket.socket, address: tuple[str, int] | bytes) -> Decision:
    """The warden must never wait, so a blocking call is repeated for as long as the listener's queue is full."""
    is_blocking = os.get_blocking(held.fileno())
    os.set_blocking(held.fileno(), False)
    signal.signal(signal.SIGALRM, _give_up)  # another thread of the run could make the socket blocking again
    signal.setitimer(signal.ITIMER_REAL, _LONGEST_WAIT_S)
    try:
        error = held.connect_ex(address)
        if error in (errno.EINPROGRESS, errno.EALREADY) and _becomes_writable(held):
            error = held.connect_ex(address)
    finally:
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0)
        os.set_blocking(held.fileno(), is_blocking)
    if is_blocking and error in (errno.EINPROGRESS, errno.EALREADY, errno.EAGAIN):
        return Again()
    if error in (0, errno.EINPROGRESS):
        run.ports.release(held)
    return -error


def _give_up(*ignored: object) -> None:
    raise failure(errno.ETIMEDOUT)


def _becomes_writable(held: socket.socket) -> bool:
    poll = select.poll()
    poll.register(held, select.POLLOUT)
    return bool(poll.poll(_PATIENCE_S * 1_000))


def _bind_local(run: Run, task: Task, held: socket.socket, name: bytes) -> None:
    if name.startswith(b"\0") or not name:
        name = name or b"\0" + os.urandom(3).hex().encode()
        held.bind(_abstract(run, name))
    else:
        name = name.partition(b"\0")[0] + b"\0"
        folder, _, leaf = locate(run, task, os.fsdecode(name[:-1]))[0].rpartition("/")
        with own_file(run, folder) as link:
            os.chdir(link)  # the host's path may be too long for an address, and the warden uses no relative one
            held.bind(leaf)
    run.ports.local_names[task.place_of(task.integer(0))] = name


def _connect_local(run: Run, task: Task, held: socket.socket, name: bytes) -> Decision:
    if name.startswith(b"\0"):
        return _connect(run, held, _abstract(run, name))
    path = locate(run, task, os.fsdecode(name.partition(b"\0")[0]))[0]
    with own_file(run, path) as link:
        return _connect(run, held, link.encode())


def _abstract(run: Run, name: bytes) -> bytes:
    """Some programs pad a name to the full length, which leaves no room for the prefix."""
    return b"\0" + run.ports.prefix + name[1:].rstrip(b"\0")


def name_machine(task: Task) -> Decision:
    """For uname. A run has no name server, so its host must have the one name that /etc/hosts knows."""
    names = os.uname()
    fields = names.sysname, "localhost", names.release, names.version, names.machine, "(none)"
    task.write(task.pointer(0), struct.pack("65s" * len(fields), *map(os.fsencode, fields)))
    return 0
