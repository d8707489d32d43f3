"""A run's own port numbers, each with a free port of the host's behind it, and the sockets that the warden holds."""

import errno
import os
import secrets
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from mendgym.sandbox.warden.kernel import failure

_LEAST_SWEPT, _MOST = 128, 900
_WILDCARDS = ("0.0.0.0", "::")


class Binding(NamedTuple):
    name: str
    """The socket's, as /proc shows it."""
    host: str
    shares_port: bool
    shares_address: bool
    """It allows another socket on its port for as long as it does not listen."""


@dataclass
class Port:
    reservation: socket.socket
    """It never listens. It keeps the host's programs off the port, even while no socket of the run is bound to it."""
    bindings: list[Binding] = field(default_factory=list)

    @property
    def real(self) -> int:
        return int(self.reservation.getsockname()[1])


class Ports:
    def __init__(self, open_files: Callable[[], Iterable[str]]) -> None:
        self._open_files = open_files
        self._ports: dict[int, Port] = {}
        self._sweep_at = _LEAST_SWEPT
        self.held: dict[str, socket.socket] = {}
        """By their names in /proc, the warden's copies of the sockets that neither listen nor are connected yet."""
        self.local_names: dict[str, bytes] = {}
        """The paths that local sockets were bound to, as the run wrote them."""
        self.prefix = secrets.token_hex(4).encode()
        """For abstract names, which all the host's processes share."""

    def hold(self, made: socket.socket) -> None:
        """Raises `OSError` if the run has too many, since they take up the host's ports."""
        if self._count() > self._sweep_at:
            self._sweep()
        if self._count() > _MOST:
            raise failure(errno.EMFILE)
        self.held[_name_of(made)] = made

    def release(self, held: socket.socket) -> None:
        """From now on, it closes when the run closes it."""
        name = _name_of(held)
        for port in self._ports.values():
            port.bindings = [old._replace(shares_address=False) if old.name == name else old for old in port.bindings]
        self.held.pop(name).close()

    def bind(self, held: socket.socket, host: str, asked: int) -> None:
        """Raises `OSError` as the kernel would if the run had the ports to itself."""
        port = self._ports.get(asked) or self._reserve(asked)
        shares = (bool(held.getsockopt(socket.SOL_SOCKET, way)) for way in (socket.SO_REUSEPORT, socket.SO_REUSEADDR))
        new = Binding(_name_of(held), host, *shares)
        if port.bindings:
            still_open = self._open_sockets()
            port.bindings = [old for old in port.bindings if old.name in still_open]
        if any(_collide(old, new) for old in port.bindings):
            raise failure(errno.EADDRINUSE)
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, True)
        held.bind((host, port.real))
        port.bindings.append(new)

    def real(self, asked: int) -> int:
        """Raises `ConnectionRefusedError` unless the run has bound it."""
        if asked not in self._ports:
            raise failure(errno.ECONNREFUSED)
        return self._ports[asked].real

    def renumbered(self) -> dict[int, int]:
        """By the host's number, those that the run knows by another."""
        return {port.real: asked for asked, port in self._ports.items() if port.real != asked}

    def close(self) -> None:
        for held in (*self.held.values(), *(port.reservation for port in self._ports.values())):
            held.close()

    def _reserve(self, asked: int) -> Port:
        has_both = socket.has_dualstack_ipv6()
        reservation = socket.socket(socket.AF_INET6 if has_both else socket.AF_INET)
        if has_both:
            reservation.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        reservation.bind(("", 0))
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, True)  # only now, so that the port is unshared
        port = Port(reservation)
        if not asked and port.real in self._ports:  # the run has chosen that number itself
            with reservation:
                return self._reserve(0)
        self._ports[asked or port.real] = port
        return port

    def _sweep(self) -> None:
        """Let go of what the run has closed. Its newest ports stay, since a test may be about to bind one again."""
        still_open = self._open_sockets()
        for name in self.held.keys() - still_open:
            self.held.pop(name).close()
        for asked, port in [*self._ports.items()][:-_LEAST_SWEPT]:
            if not any(binding.name in still_open for binding in port.bindings):
                self._ports.pop(asked).reservation.close()
        self._sweep_at = min(_MOST, 2 * self._count() + _LEAST_SWEPT)

    def _count(self) -> int:
        return len(self.held) + len(self._ports)

    def _open_sockets(self) -> set[str]:
        names = set()
        for link in self._open_files():
            with suppress(OSError):
                names.add(os.readlink(link))
        return names


def _name_of(held: socket.socket) -> str:
    return f"socket:[{os.fstat(held.fileno()).st_ino}]"


def _collide(old: Binding, new: Binding) -> bool:
    is_same_family = (":" in old.host) == (":" in new.host)
    overlap = old.host == new.host or (is_same_family and (old.host in _WILDCARDS or new.host in _WILDCARDS))
    return overlap and not ((old.shares_port and new.shares_port) or (old.shares_address and new.shares_address))
