"""A warm server inside bubblewrap, which forks each run into namespaces of its own."""

import errno
import json
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from mendgym.sandbox import seccomp
from mendgym.sandbox.backends import host
from mendgym.sandbox.client import BASE_ENV, Sandbox, Server, server_config, server_env
from mendgym.sandbox.model import Capabilities, Interpreter, Run, SandboxError
from mendgym.sandbox.pythons import find_python
from mendgym.store.cache import SANDBOX_UID, cache_folder
from mendgym.store.images import Image, ImageError, image_of

_ISOLATION = "mendgym_namespaces:Namespaces"
_IMAGE = "/mendgym/image"
_NOT_FROM_AN_IMAGE = ("/proc", "/sys", "/dev", "/tmp", "/mendgym")
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, 16)  # the last is netlink
_ADVICE = (
    "\nRun `mendgym doctor`. The host must allow unprivileged user namespaces; under root, the interpreter's "
    "files must be readable by everyone."
)


class Bubblewrap(Sandbox):
    capabilities = Capabilities(
        runs_in_image=False,  # a run sees this machine's own programs, read-only
        unpacks_images=True,  # or else those of an image, mounted in their place
        covers_paths=True,  # each run has a mount namespace, in which something empty goes over a path
        overlays_folders=True,  # by a mount in the same namespace
        can_hurry=False,  # mounts cost a run nothing
    )
    needs = (
        "unprivileged user namespaces, nested ones too. In a pod, that takes seccomp and AppArmor profiles that allow "
        "unshare and mount, and an unmasked /proc"
    )

    def __init__(self, mounts: Sequence[str] = ()) -> None:
        super().__init__(mounts)
        if sys.platform != "linux":
            raise SandboxError("bubblewrap needs Linux. Use --sandbox docker or --sandbox podman.")
        if not (command := shutil.which("bwrap")):
            raise SandboxError("bubblewrap is not installed. On Debian or Ubuntu, run: sudo apt-get install bubblewrap")
        self._command = os.path.realpath(command)
        try:
            _filter()
        except OSError as error:
            raise SandboxError(str(error)) from error

    def prepare(self, interpreter: Interpreter) -> None:
        if interpreter.image:
            _unpacked(interpreter)

    def start(self, run: Run) -> Server:
        interpreter = run.interpreter
        if interpreter.image:
            return self._start_in_image(interpreter, _unpacked(interpreter))
        python, visible = find_python(interpreter.python), host.beyond_the_system(interpreter, self._mounts)
        server = [python.command, host.SERVER, server_config(interpreter, _ISOLATION, visible=[*visible], workdir="")]
        env, mounts = server_env(interpreter, python.command), _host_mounts(visible)
        if interpreter.output:
            env["MENDGYM_OUTPUT"] = host.OUTPUT
            mounts += ["--bind", interpreter.output, host.OUTPUT]
        return self._start(mounts, python.base, server, env)

    def _start_in_image(self, interpreter: Interpreter, image: Image) -> Server:
        """By a second bubblewrap inside the first, so that none of the image's programs runs with root's rights."""
        visible = host.further_paths(interpreter, self._mounts)
        env = image.env | BASE_ENV | {"PYTHONPATH": ":".join(interpreter.libraries)} | dict(interpreter.env)
        path = dict(interpreter.env).get("PATH", "$PATH")
        env["PATH"] = path.replace("$PATH", image.env.get("PATH", "/usr/local/bin:/usr/bin:/bin"))
        shown = {path: path for path in (*visible, *host.own_files(), *_stores())}
        inner = [self._command, "--unshare-user", *_DEVICES_AND_TMP, *_entries(image.root, "", shown), *_binds(shown)]
        inner += [*(word for pair in env.items() for word in ("--setenv", *pair)), *_READ_ONLY, "--"]
        config = server_config(interpreter, _ISOLATION, visible=[*visible], workdir=interpreter.workdir)
        around = host.beyond_the_system(Interpreter(mounts=_program_folders(self._command)), ())
        mounts = _host_mounts(around | visible | {_IMAGE: str(image.root)})
        server = [interpreter.python or "python3", host.SERVER, config]
        return self._start(mounts, find_python("").base, [*inner, *server], {})

    def _start(self, mounts: list[str], trusted_python: str, command: list[str], env: dict[str, str]) -> Server:
        """A task's variables, such as LD_PRELOAD, must reach neither bubblewrap nor a program that is still root."""
        is_root = os.geteuid() == 0
        first = [trusted_python, "-I", "-S", f"{host.GUEST}/mendgym_unprivileged.py", str(SANDBOX_UID)]
        with tempfile.TemporaryFile() as file:
            file.write(_filter())
            file.seek(0)
            flags = [*_namespaces(is_root=is_root), *mounts, *_READ_ONLY, "--seccomp", str(file.fileno())]
            hidden = {"MENDGYM_ENV": json.dumps(env)}
            return Server([self._command, *flags, *first, *command], hidden, _ADVICE, descriptors=[file.fileno()])


# The server's /tmp is for its imports. Each run covers it with its own.
_DEVICES_AND_TMP = ("--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/tmp")
_READ_ONLY = ("--remount-ro", "/dev", "--remount-ro", "/")


@cache
def _filter() -> bytes:
    """A network namespace does not hold every family of sockets: one of them leads to a virtual machine's host."""
    rules, refuse = seccomp.Filter(), seccomp.fail_with(errno.EAFNOSUPPORT)
    rules.add(refuse, ["socket"], seccomp.exceeds(0, max(_FAMILIES)))
    for family in set(range(max(_FAMILIES))).difference(_FAMILIES):
        rules.add(refuse, ["socket"], seccomp.equals(0, family))
    return rules.program()


def _unpacked(interpreter: Interpreter) -> Image:
    try:
        return image_of(interpreter.image, interpreter.workdir)
    except ImageError as error:
        raise SandboxError(str(error)) from error


def _namespaces(*, is_root: bool) -> list[str]:
    # --die-with-parent is left out: it follows the thread that started the server, not the process.
    flags = ["--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--hostname", "localhost"]
    if not is_root:
        return [*flags, "--unshare-user"]
    # Root mounts what a private home folder holds. The first program gives these up and becomes nobody.
    kept = (flag for name in ("SETUID", "SETGID", "SYS_ADMIN") for flag in ("--cap-add", f"CAP_{name}"))
    return [*flags, "--cap-drop", "ALL", *kept]


def _stores() -> dict[str, str]:
    return {f"/mendgym/{kind}": str(cache_folder(kind)) for kind in ("snapshots", "layers")}


def _program_folders(program: str) -> tuple[str, str]:
    """The program, and the libraries that it has if conda has installed it."""
    return program, str(Path(program).parent.parent / "lib")


def _host_mounts(visible: Mapping[str, str]) -> list[str]:
    flags = [*_DEVICES_AND_TMP, "--dir", "/usr", "--dir", "/usr/local"]
    for path in host.SYSTEM:
        flags += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind-try", path, path]
    return [*flags, *_binds(host.settings_files() | dict(visible) | host.own_files() | _stores())]


def _binds(shown: Mapping[str, str]) -> list[str]:
    # bubblewrap would give the folders that it makes on the way mode 0700.
    folders = {"/mendgym/work", "/mendgym/scratch", "/testbed"}
    folders |= {str(above) for path in shown for above in Path(path).parents}
    flags = [flag for folder in sorted(folders - {"/", "/tmp"}) for flag in ("--dir", folder)]
    return flags + [flag for target, source in sorted(shown.items()) for flag in ("--ro-bind-try", source, target)]


def _entries(root: Path, folder: str, others: Collection[str]) -> Iterator[str]:
    """Mount what an image has in a folder. One that must also hold `others` is mounted in parts, to leave them room."""
    for entry in os.scandir(f"{root}{folder}"):
        path = f"{folder}/{entry.name}"
        if path in others or path in _NOT_FROM_AN_IMAGE:
            continue
        if entry.is_symlink():
            yield from ("--symlink", os.readlink(entry), path)
        elif entry.is_dir() and any(other.startswith(f"{path}/") for other in others):
            yield from ("--dir", path, *_entries(root, path, others))
        else:
            yield from ("--ro-bind", f"{_IMAGE}{path}", path)
