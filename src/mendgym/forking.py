"""Stay sound when the process forks, as a trainer's does for its data loaders, at any moment and from any thread.

A child must hold no end of our subprocesses' pipes, or they would never see them close, and no lock of another thread.
"""

import functools
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

no_fork = threading.RLock()
"""While a thread holds it, no other can fork."""
_pipes: weakref.WeakSet[Any] = weakref.WeakSet()


def spawn(command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    with no_fork:
        process = subprocess.Popen(command, **options)
        _pipes.update(filter(None, (process.stdin, process.stdout, process.stderr)))
    return process


def run(
    command: Sequence[str], stdin: bytes = b"", timeout_s: float | None = None, **options: Any
) -> "subprocess.CompletedProcess[bytes]":
    with spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as process:
        try:
            printed = process.communicate(stdin, timeout_s)
        except BaseException:
            process.kill()
            raise
    return subprocess.CompletedProcess(command, process.returncode, *printed)


def _in_child() -> None:
    no_fork.release()
    with open(os.devnull, "r+b") as nothing:
        for pipe in list(_pipes):
            with suppress(ValueError, OSError):  # it is closed
                os.dup2(nothing.fileno(), pipe.fileno(), inheritable=False)
    _pipes.clear()
    if sys.version_info < (3, 12):  # there a cached property has one lock for all instances
        ours = [vars(module) for name, module in list(sys.modules.items()) if name.startswith("mendgym.")]
        for kind in (value for names in ours for value in names.values() if isinstance(value, type)):
            for attribute in vars(kind).values():
                if isinstance(attribute, functools.cached_property):
                    attribute.lock = threading.RLock()  # type: ignore[attr-defined]


os.register_at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=_in_child)
