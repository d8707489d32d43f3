"""Find an interpreter on the host, and the folders that it needs.

Installed packages can run code whenever their environment's interpreter starts, through a `.pth` file or
`sitecustomize`. So only the interpreter that an environment links to is asked, and it loads no packages.
"""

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

_ASK = """
import json, os, site, sys
executable = sys.argv[1] or sys.executable
above = os.path.dirname(os.path.dirname(executable))
if os.path.isfile(os.path.join(above, "pyvenv.cfg")):
    sys.prefix = above
path = sys.path + site.getsitepackages([sys.prefix, sys.base_prefix])
tag = "-".join([sys.implementation.cache_tag + getattr(sys, "abiflags", ""), sys.platform, os.uname().machine])
print(json.dumps([executable, sys.executable, sys.prefix, sys.base_prefix, sys.version_info[:2], path, tag]))
"""
# Only these parts of a prefix are shown: the prefix itself may be a home folder or a checkout.
_PARTS = ("bin", "lib", "lib64", "include", "share", "ssl", "pyvenv.cfg")


class HostPython(NamedTuple):
    command: str  # the real one, not a shim
    base: str  # the one behind its virtual environment, which with `-I -S` is safe to start on the host
    reads: tuple[str, ...]
    import_path: tuple[str, ...]
    version: str  # such as "3.11"
    tag: str  # the same wherever the same compiled packages work


@cache
def find_python(name: str) -> HostPython:
    command = shutil.which(name or sys.executable)
    if not command:
        raise SandboxError(f"The interpreter {name} does not exist. Name one with --python.")
    given = Path(os.path.abspath(command))
    asked = _behind_environments(given)
    try:
        done = run([str(asked), "-I", "-S", "-c", _ASK, "" if asked == given else str(given)], timeout_s=60)
        done.check_returncode()
        executable, base, prefix, base_prefix, version, import_path, tag = json.loads(done.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError, subprocess.SubprocessError) as error:
        raise SandboxError(f"{command} is not a working Python 3 interpreter: {error}") from error
    if version < [3, 6]:
        raise SandboxError(f"{command} is Python {version[0]}.{version[1]}; tests need 3.6 or newer.")
    paths = [Path(root, part) for root in (prefix, base_prefix, os.path.realpath(base_prefix)) for part in _PARTS]
    link = Path(executable)
    while link.is_symlink():  # each step may lie outside both prefixes
        link = _followed(link)
        if not any(link.is_relative_to(path) for path in paths):
            paths.append(link)
    reads = tuple(dict.fromkeys(str(path) for path in paths if path.exists()))
    return HostPython(executable, base, reads, tuple(dict.fromkeys(import_path)), f"{version[0]}.{version[1]}", tag)


def _behind_environments(python: Path) -> Path:
    while python.is_symlink() and (python.parent.parent / "pyvenv.cfg").is_file():
        python = _followed(python)
    return python


def _followed(link: Path) -> Path:
    return Path(os.path.normpath(link.parent / link.readlink()))
