"""A sandbox that needs no privileges and no namespaces: Landlock, a system call filter, and a warden."""

import errno
import json
import os
import platform
import re
import sys
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from mendgym.sandbox import seccomp
from mendgym.sandbox.backends import host
from mendgym.sandbox.client import Sandbox, Server, server_config, server_env
from mendgym.sandbox.model import Capabilities, Run, RunResult, SandboxError
from mendgym.sandbox.pythons import find_python
from mendgym.sandbox.warden import CHANNEL, landlock
from mendgym.store.cache import cache_folder, hand_over_all
from mendgym.store.pruning import remove_abandoned

_LEAST_VERSION, _LEAST_LINUX = 3, "6.2"
# The package is stood in for, since importing all of mendgym would take longer than most runs.
_START_WARDEN = """
import sys, types
sys.modules["mendgym"] = package = types.ModuleType("mendgym")
package.__path__ = [sys.argv.pop()]
from mendgym.sandbox.warden.main import main
main()
"""
_WHY_ABSENT = {
    errno.EOPNOTSUPP: "this kernel has Landlock, but it is switched off. Add landlock to the kernel's lsm= parameter",
    errno.ENOSYS: f"Landlock is not there. It needs Linux {_LEAST_LINUX} or newer, not gVisor, and a seccomp profile "
    "that allows the landlock_* calls",
}
_REFUSED = re.compile(r"Permission denied|PermissionError|AccessDenied|path too long")
_ADVICE = "\nRun `mendgym doctor`. The host must let a process use ptrace on its own children, and seccomp."


class Landlock(Sandbox):
    capabilities = Capabilities(
        runs_in_image=False,  # a run reads this machine's own programs
        unpacks_images=False,  # the kernel would still look for a program's loader on the host
        covers_paths=True,  # the rules leave them out, and the warden shows something empty in their place
        overlays_folders=True,  # the warden swaps each file's path
        can_hurry=True,  # by not stopping the calls that only look at files
    )
    needs = (
        f"x86-64 and Linux {_LEAST_LINUX} or newer with Landlock switched on, and a seccomp profile that allows "
        "ptrace, seccomp and the landlock_* calls, as the default ones of Docker and containerd do"
    )
    drawbacks = "It gives them no UDP, no System V IPC and no debugger, and it cannot run a task's image."

    def __init__(self, mounts: Sequence[str] = ()) -> None:
        super().__init__(mounts)
        self._version = _usable_version()
        try:
            seccomp.number_of("read")
        except OSError as error:
            raise SandboxError(str(error)) from error
        self._need_care: set[str] = set()
        remove_abandoned()  # a warden that is killed leaves its tree behind

    def run(self, run: Run) -> RunResult:
        """A hurried run that may have suffered for it is made again with care, as are later ones on its tree."""
        has_moved = any(place != path for place, path in host.further_paths(run.interpreter, self._mounts).items())
        if run.is_hurried and not has_moved and run.snapshot not in self._need_care:
            done = super().run(run)
            if not (done.was_misled or (done.exit_code and _REFUSED.search(done.output + done.report))):
                return done
            self._need_care |= {run.snapshot} - {""}
        return super().run(replace(run, is_hurried=False))

    def kind_of_server(self, run: Run) -> Hashable:
        return run.interpreter, run.is_hurried

    def start(self, run: Run) -> Server:
        interpreter, python = run.interpreter, find_python(run.interpreter.python).command
        shown = {path: path for path in host.SYSTEM} | host.settings_files() | host.own_files()
        shown |= {
            place: os.path.realpath(path) for place, path in host.beyond_the_system(interpreter, self._mounts).items()
        }
        server = host.SERVER
        if run.is_hurried:
            server = server.replace(host.GUEST, guest := shown.pop(host.GUEST))
            shown |= {guest: guest, "/etc/hosts": "/etc/hosts"}
        stores = {kind: str(cache_folder(kind)) for kind in ("snapshots", "layers")}
        env = server_env(interpreter, python)
        if interpreter.output:
            hand_over_all(Path(interpreter.output), (os.geteuid(), os.getegid()))  # a run keeps the user's id
            env["MENDGYM_OUTPUT"] = host.OUTPUT
        settings = server_config(interpreter, "mendgym_warded:Warded", channel=CHANNEL, **stores)
        config = {
            "command": [python, server, settings],
            "env": env,
            "shown": shown,
            "output": interpreter.output and os.path.realpath(interpreter.output),
            "stores": stores,
            "staging": str(cache_folder("staging")),
            "is_hurried": run.is_hurried,
            "version": self._version,
        }
        warden = [find_python("").base, "-I", "-S", "-X", "utf8", "-c", _START_WARDEN]
        return Server([*warden, json.dumps(config), str(Path(__file__).parents[2])], {}, _ADVICE)


def _usable_version() -> int:
    """Raises `SandboxError`, with the reason, if the kernel cannot give every protection."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise SandboxError("The landlock sandbox needs Linux on x86-64.")
    try:
        version = landlock.version()
    except OSError as error:
        why = _WHY_ABSENT.get(error.errno or 0, "a seccomp profile forbids the landlock_* calls. Have them allowed")
        raise SandboxError(f"{why[0].upper()}{why[1:]}.") from error
    if version < _LEAST_VERSION:
        raise SandboxError(
            f"This kernel's Landlock is of version {version}, which would let a run empty the user's files. "
            f"It needs version {_LEAST_VERSION}, which came with Linux {_LEAST_LINUX}."
        )
    return version
