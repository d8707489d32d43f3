"""Find an interpreter on the host, and the folders that it needs."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mendgym.forking import run
from mendgym.sandbox.model import SandboxError

_ASK = "import json, sys as s; print(json.dumps([s.executable, s.prefix, s.base_prefix, s.version_info[:2], s.path]))"
# Only these parts of a prefix are shown: the prefix itself may be a home folder or a checkout.
_PARTS = ("bin", "lib", "lib64", "include", "share", "ssl", "pyvenv.cfg")


class HostPython(NamedTuple):
    command: str  # the real one, not a shim
    reads: tuple[str, ...]
    import_path: tuple[str, ...]


@cache
def find_python(name: str) -> HostPython:
    command = shutil.which(name or sys.executable)
    if not command:
        raise SandboxError(f"The interpreter {name} does not exist. Name one with --python.")
    try:
        done = run([command, "-I", "-c", _ASK], timeout_s=60)
        done.check_returncode()
        executable, prefix, base_prefix, version, import_path = json.loads(done.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError, subprocess.SubprocessError) as error:
        raise SandboxError(f"{command} is not a working Python 3 interpreter: {error}") from error
    if version < [3, 6]:
        raise SandboxError(f"{command} is Python {version[0]}.{version[1]}; tests need 3.6 or newer.")
    paths = [Path(root, part) for root in (prefix, base_prefix, os.path.realpath(base_prefix)) for part in _PARTS]
    link = Path(executable)
    while link.is_symlink():  # each step may lie outside both prefixes
        link = Path(os.path.normpath(link.parent / link.readlink()))
        if not any(link.is_relative_to(path) for path in paths):
            paths.append(link)
    return HostPython(executable, tuple(dict.fromkeys(str(path) for path in paths if path.exists())), (*import_path,))
