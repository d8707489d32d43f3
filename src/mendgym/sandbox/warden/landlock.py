"""Landlock rule sets. A rule can only allow a path and all beneath it, so hiding one means allowing its neighbours."""

import os
import stat
import struct
from collections.abc import Collection, Iterable
from contextlib import suppress

from mendgym.sandbox.warden.kernel import syscall

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH = 1, 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _LIST, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_ALL = (1 << 15) - 1  # every right of version 3
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_READ, _WRITE = _EXECUTE | _READ_FILE | _LIST, _ALL & ~_MAKE_DEVICES
_TCP, _TCP_FROM = 0b11, 4
_SIGNALS_AND_ABSTRACT_SOCKETS, _SCOPES_FROM = 0b11, 6


def version() -> int:
    """Of the kernel's Landlock. Raises `OSError` if there is none."""
    return syscall(_CREATE_RULESET, None, 0, _ASK_VERSION)


class Ruleset:
    """No file can be opened unless a rule allows it. Whoever enforces it can also inspect no process outside."""

    def __init__(self, walls_of_version: int = 0) -> None:
        """Newer kernels can also refuse TCP and outward signals, as a second wall behind the warden's own checks."""
        network = _TCP if walls_of_version >= _TCP_FROM else 0
        scopes = _SIGNALS_AND_ABSTRACT_SOCKETS if walls_of_version >= _SCOPES_FROM else 0
        handled = struct.pack("QQQ", _ALL, network, scopes)
        self.descriptor = syscall(_CREATE_RULESET, handled, len(handled), 0)

    def allow_writing(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._allow(path, _WRITE)

    def allow_reading(self, paths: Iterable[str], but: Collection[str] = ()) -> None:
        """No path in `but` may have a link in it. The names in such a folder can still be listed."""
        for path in paths:
            self._allow_around(os.path.realpath(path) if but else path, but)

    def enforce(self) -> None:
        syscall(_RESTRICT_SELF, self.descriptor, 0)

    def close(self) -> None:
        os.close(self.descriptor)

    def _allow_around(self, path: str, hidden: Collection[str]) -> None:
        inside = [place for place in hidden if f"{place}/".startswith(f"{path}/")]
        if not inside:
            self._allow(path, _READ)
        elif path not in inside:
            self._allow(path, _LIST)
            with suppress(PermissionError), os.scandir(path) as entries:
                for entry in entries:
                    if not entry.is_symlink():  # its target is judged in its own place
                        self._allow_around(entry.path, inside)

    def _allow(self, path: str, rights: int) -> None:
        try:
            descriptor = os.open(path, os.O_PATH)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return
        try:
            if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
                rights &= _OF_FILES
            syscall(_ADD_RULE, self.descriptor, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
        finally:
            os.close(descriptor)
