"""What a run may read of this machine, under the back ends that use its programs."""

import glob
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from mendgym.sandbox.guests import guest_folder
from mendgym.sandbox.model import Interpreter
from mendgym.sandbox.mounts import shown_at
from mendgym.sandbox.pythons import find_python

GUEST, SERVER = "/mendgym/guest", "/mendgym/guest/mendgym_server.py"
OUTPUT = "/mendgym/output"

# Not all of /usr: checkouts and home folders often live in /usr/src and /usr/home.
_USR = (
    "bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share",
    "local/bin", "local/lib", "local/include", "local/go",
)  # fmt: skip
SYSTEM = (*(f"/usr/{name}" for name in _USR), "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SETTINGS = (
    "alternatives", "fonts", "group", "ld.so.cache", "mime.types", "passwd", "protocols", "services", "ssl/certs",
)  # fmt: skip


def beyond_the_system(interpreter: Interpreter, mounts: Sequence[str]) -> dict[str, str]:
    """By a run's path, the host's for the interpreter and for what else it may read, unless `SYSTEM` holds that."""
    shown = {path: path for path in find_python(interpreter.python).reads} | further_paths(interpreter, mounts)
    shown = {place: path for place, path in shown.items() if not is_of_the_system(place)}
    return {place: path for place, path in shown.items() if not _is_link_inside(path, shown.values())}


def further_paths(interpreter: Interpreter, mounts: Sequence[str]) -> dict[str, str]:
    """The same for its libraries and the mounts."""
    shown = {path: path for path in interpreter.libraries}
    return shown | {shown_at(path): path for path in (*interpreter.mounts, *mounts)}


def is_of_the_system(path: str) -> bool:
    return any(Path(path).is_relative_to(system) for system in SYSTEM)


def settings_files() -> dict[str, str]:
    """By a run's path, the host's path behind it."""
    return {f"/etc/{name}": f"/etc/{name}" for name in (*_SETTINGS, *glob.glob("java-*", root_dir="/etc"))}


def own_files() -> dict[str, str]:
    """The same for what mendgym brings."""
    return {"/etc/hosts": str(guest_folder() / "hosts"), GUEST: str(guest_folder())}


def _is_link_inside(path: str, folders: Collection[str]) -> bool:
    """Such as a venv's lib64 in a mounted checkout. It shows as a link already, and nothing can be mounted on one."""
    return os.path.islink(path) and any(str(above) in folders for above in Path(path).parents)
