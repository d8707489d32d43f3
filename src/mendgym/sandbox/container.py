"""A container for each run, through the docker or podman command."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from mendgym.sandbox.client import BASE_ENV, Sandbox, Server, server_config
from mendgym.sandbox.model import Run, SandboxError
from mendgym.store.cache import cache_folder, guest_folder

_SERVER_MEMORY_MB = 64
_STORES = {"snapshots": "/mendgym/snapshots", "layers": "/mendgym/layers"}


class Container(Sandbox):
    reuses_servers = False

    def __init__(self, engine: str, mounts: Sequence[str] = ()) -> None:
        super().__init__()
        if not shutil.which(engine):
            raise SandboxError(f"{engine} is not installed, or is not on PATH.")
        self._engine = engine
        self._mounts = {str(Path(mount).absolute()): Path(mount).absolute() for mount in mounts}
        self._present: set[str] = set()

    def start(self, run: Run) -> Server:
        interpreter, limits = run.interpreter, run.limits
        self._require(interpreter.image)
        memory = f"{limits.memory_mb + limits.disk_mb + _SERVER_MEMORY_MB}m"  # a tmpfs counts as memory
        command = [self._engine, "run", "--rm", "--interactive", "--pull=never", "--network=none", "--log-driver=none"]
        command += ["--cap-drop=ALL", "--security-opt=no-new-privileges"]
        command += ["--security-opt=label=disable"]  # or SELinux would need the user's files to be labelled anew
        command += [f"--memory={memory}", f"--memory-swap={memory}"]
        command += [f"--pids-limit={limits.processes}", "--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]
        command += [f"--tmpfs=/tmp:rw,exec,mode=1777,size={limits.disk_mb}m"]
        if self._engine == "podman":  # its defaults pass the host's proxy settings in, and add unsized tmpfs mounts
            command += ["--http-proxy=false", "--read-only-tmpfs=false", "--tmpfs=/dev/shm:rw,mode=1777,size=64m"]
        shown = (
            self._mounts
            | {"/mendgym/guest": guest_folder()}
            | {path: Path(path) for path in (*interpreter.libraries, *interpreter.mounts)}
        )
        root = "" if run.argv or interpreter.workdir else "/testbed"
        if not interpreter.workdir:
            command += ["--read-only"]
        if not run.argv:
            # Podman would fill it with what the image has there, which may be the repository's whole history.
            empty = ",notmpcopyup" if self._engine == "podman" else ""
            place = root or f"{interpreter.workdir}/.git"
            command += [f"--tmpfs={place}:rw,exec,mode=1777,size={limits.disk_mb}m{empty}"]
        elif interpreter.workdir:
            shown[f"{interpreter.workdir}/.git"] = cache_folder("empty")
        for kind, name in (("snapshots", run.snapshot), *(("layers", layer) for layer in run.layers)):
            shown |= {f"/mendgym/{kind}/{name}": cache_folder(kind) / name} if name else {}
        for folder, layer in run.overlays.items():
            source = cache_folder("layers") / layer
            shown |= {f"{folder}/{path.relative_to(source)}": path for path in source.rglob("*") if path.is_file()}
        shown |= _covers([path for path in run.covered if not (root and path.startswith(f"{root}/"))])
        command += [f"--volume={source}:{target}:ro" for target, source in shown.items()]
        env = BASE_ENV | {"PYTHONPATH": ":".join(interpreter.libraries)} | dict(interpreter.env)
        command += [f"--env={name}={value}" for name, value in env.items() if name != "PATH"]
        path = env.get("PATH", "$PATH")  # the server fills in the image's own
        places = {"workdir": interpreter.workdir, "root": root, "path": path} | _STORES
        config = server_config(interpreter, "mendgym_container:Container", **places)
        command += [f"--entrypoint={interpreter.python or 'python3'}", "--", interpreter.image]
        return Server([*command, "/mendgym/guest/mendgym_server.py", config], None)

    def _require(self, image: str) -> None:
        if not image:
            raise SandboxError("A container needs an image. Give the task an 'image', or pass --image.")
        if image not in self._present:
            done = subprocess.run([self._engine, "image", "inspect", "--", image], capture_output=True, text=True)
            if done.returncode:
                raise SandboxError(f"{done.stderr.strip()} Fetch the image first: {self._engine} pull {image}")
            self._present.add(image)


def _covers(paths: Sequence[str]) -> dict[str, Path]:
    """What to mount over each path. That of a folder ends in a slash, and hides the paths inside it."""
    folders = tuple(path for path in paths if path.endswith("/"))
    outermost = [path for path in paths if not path.rstrip("/").startswith(folders)]
    return {path.rstrip("/"): cache_folder("empty") if path in folders else Path(os.devnull) for path in outermost}
