"""The default sandbox: a warm server inside bubblewrap, which forks each run into namespaces of its own."""

import glob
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from mendgym.sandbox.client import Sandbox, Server, server_config, server_env
from mendgym.sandbox.guests import guest_folder
from mendgym.sandbox.model import Capabilities, Run, SandboxError
from mendgym.sandbox.pythons import find_python
from mendgym.store.cache import SANDBOX_UID, cache_folder

# Not all of /usr: checkouts and home folders often live in /usr/src and /usr/home.
_USR = (
    "bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share",
    "local/bin", "local/lib", "local/include", "local/go",
)  # fmt: skip
_SYSTEM = (*(f"/usr/{name}" for name in _USR), "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SETTINGS = (
    "alternatives", "fonts", "group", "ld.so.cache", "mime.types", "passwd", "protocols", "services", "ssl/certs",
)  # fmt: skip
_OUTPUT = "/mendgym/output"
_ADVICE = (
    "\nRun `mendgym doctor`. The host must allow unprivileged user namespaces; under root, the interpreter's "
    "files must be readable by everyone."
)


class Bubblewrap(Sandbox):
    capabilities = Capabilities(
        runs_in_image=False,  # a run sees this machine's own programs, read-only
        covers_paths=True,  # each run has a mount namespace, in which something empty goes over a path
        overlays_folders=True,  # by a mount in the same namespace
    )

    def __init__(self, mounts: Sequence[str] = ()) -> None:
        super().__init__(mounts)
        if sys.platform != "linux":
            raise SandboxError("bubblewrap needs Linux. Use --sandbox docker or --sandbox podman.")
        if not (command := shutil.which("bwrap")):
            raise SandboxError("bubblewrap is not installed. On Debian or Ubuntu, run: sudo apt-get install bubblewrap")
        self._command = command

    def start(self, run: Run) -> Server:
        python = find_python(run.interpreter.python)
        paths = dict.fromkeys([*python.reads, *run.interpreter.libraries, *run.interpreter.mounts, *self._mounts])
        visible = [path for path in paths if not any(Path(path).is_relative_to(system) for system in _SYSTEM)]
        visible = [path for path in visible if not _is_link_inside(path, visible)]
        is_root = os.geteuid() == 0
        config = server_config(run.interpreter, "mendgym_namespaces:Namespaces", visible=visible)
        command = [self._command, *_namespaces(is_root=is_root), *_mounts(visible, run.interpreter.output)]
        if is_root:
            command += [python.base, "-I", "-S", "/mendgym/guest/mendgym_unprivileged.py", str(SANDBOX_UID)]
        command += [python.command, "/mendgym/guest/mendgym_server.py", config]
        output = {"MENDGYM_OUTPUT": _OUTPUT} if run.interpreter.output else {}
        return Server(command, server_env(run.interpreter, python.command) | output, _ADVICE)


def _is_link_inside(path: str, folders: Sequence[str]) -> bool:
    """Such as a venv's lib64 in a mounted checkout. It shows as a link already, and nothing can be mounted on one."""
    return os.path.islink(path) and any(str(above) in folders for above in Path(path).parents)


def _namespaces(*, is_root: bool) -> list[str]:
    # --die-with-parent is left out: it follows the thread that started the server, not the process.
    flags = ["--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--hostname", "localhost"]
    if not is_root:
        return [*flags, "--unshare-user"]
    # Root mounts what a private home folder holds. The first program gives these up and becomes nobody.
    kept = (flag for name in ("SETUID", "SETGID", "SYS_ADMIN") for flag in ("--cap-add", f"CAP_{name}"))
    return [*flags, "--cap-drop", "ALL", *kept]


def _mounts(visible: list[str], output: str) -> list[str]:
    flags = ["--proc", "/proc", "--dev", "/dev", "--dir", "/usr", "--dir", "/usr/local"]
    flags += ["--perms", "1777", "--tmpfs", "/tmp"]  # for the server's imports; each run covers it with its own
    for path in _SYSTEM:
        flags += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind-try", path, path]
    shown = {f"/etc/{name}": f"/etc/{name}" for name in (*_SETTINGS, *glob.glob("java-*", root_dir="/etc"))}
    shown |= {path: path for path in visible}
    shown |= {"/etc/hosts": str(guest_folder() / "hosts"), "/mendgym/guest": str(guest_folder())}
    shown |= {f"/mendgym/{kind}": str(cache_folder(kind)) for kind in ("snapshots", "layers")}
    # bubblewrap would give the folders that it makes on the way mode 0700.
    folders = {"/mendgym/work", "/mendgym/scratch", "/testbed"}
    folders |= {str(above) for path in shown for above in Path(path).parents}
    flags += [flag for folder in sorted(folders - {"/", "/tmp"}) for flag in ("--dir", folder)]
    flags += [flag for target, source in sorted(shown.items()) for flag in ("--ro-bind-try", source, target)]
    if output:
        flags += ["--bind", output, _OUTPUT]
    return [*flags, "--remount-ro", "/dev", "--remount-ro", "/"]
