"""A container for each run, through the docker or podman command."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from mendgym.encoding import decode
from mendgym.sandbox.backends.host import further_paths
from mendgym.sandbox.client import BASE_ENV, Sandbox, Server, server_config
from mendgym.sandbox.guests import guest_folder
from mendgym.sandbox.model import Capabilities, Run, SandboxError
from mendgym.store.cache import cache_folder

_SERVER_MEMORY_MB = 64
_STORES = {"snapshots": "/mendgym/snapshots", "layers": "/mendgym/layers"}


class Docker(Sandbox):
    capabilities = Capabilities(
        runs_in_image=True,  # the image is the container's root
        unpacks_images=False,  # the engine does
        covers_paths=True,  # an empty volume goes over a path
        overlays_folders=True,  # each of the layer's files is a volume
        can_hurry=False,  # mounts cost a run nothing
    )
    reuses_servers = False  # the run's limits and volumes are the container's

    _engine = "docker"
    _engine_flags: tuple[str, ...] = ()
    _empty_tmpfs = ""  # the option that keeps what the image has in that place out of a tmpfs

    def __init__(self, mounts: Sequence[str] = ()) -> None:
        super().__init__(mounts)
        if not shutil.which(self._engine):
            raise SandboxError(f"{self._engine} is not installed, or is not on PATH.")
        self._present: set[str] = set()

    def require_service(self) -> None:
        done = subprocess.run([self._engine, "version"], stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            raise SandboxError(decode(done.stderr).strip())

    def start(self, run: Run) -> Server:
        interpreter, limits = run.interpreter, run.limits
        self._require_image(interpreter.image)
        memory = f"{limits.memory_mb + limits.disk_mb + _SERVER_MEMORY_MB}m"  # a tmpfs counts as memory
        command = [self._engine, "run", "--rm", "--interactive", "--pull=never", "--network=none", "--log-driver=none"]
        command += ["--cap-drop=ALL", "--security-opt=no-new-privileges"]
        command += ["--security-opt=label=disable"]  # or SELinux would need the user's files to be labelled anew
        command += [f"--memory={memory}", f"--memory-swap={memory}"]
        command += [f"--pids-limit={limits.processes}", "--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]
        command += [f"--tmpfs=/tmp:rw,exec,mode=1777,size={limits.disk_mb}m", *self._engine_flags]
        root = "" if run.argv or interpreter.workdir else "/testbed"
        if not interpreter.workdir:
            command += ["--read-only"]
        if not run.argv:  # what the image has in this place may be the repository's whole history
            place = root or f"{interpreter.workdir}/.git"
            command += [f"--tmpfs={place}:rw,exec,mode=1777,size={limits.disk_mb}m{self._empty_tmpfs}"]
        command += [f"--volume={source}:{target}:ro" for target, source in self._volumes(run, root).items()]
        env = BASE_ENV | {"PYTHONPATH": ":".join(interpreter.libraries)} | dict(interpreter.env)
        command += [f"--env={name}={value}" for name, value in env.items() if name != "PATH"]
        path = env.get("PATH", "$PATH")  # the server fills in the image's own
        places = {"workdir": interpreter.workdir, "root": root, "path": path} | _STORES
        config = server_config(interpreter, "mendgym_container:Container", **places)
        command += [f"--entrypoint={interpreter.python or 'python3'}", "--", interpreter.image]
        return Server([*command, "/mendgym/guest/mendgym_server.py", config], None)

    def _volumes(self, run: Run, root: str) -> dict[str, Path]:
        """By path in the container, the host's file or folder that shows there, read-only."""
        interpreter = run.interpreter
        shown = {place: Path(path) for place, path in further_paths(interpreter, self._mounts).items()}
        shown["/mendgym/guest"] = guest_folder()
        if run.argv and interpreter.workdir:
            shown[f"{interpreter.workdir}/.git"] = cache_folder("empty")
        for kind, name in (("snapshots", run.snapshot), *(("layers", layer) for layer in run.layers)):
            if name:
                shown[f"{_STORES[kind]}/{name}"] = cache_folder(kind) / name
        for folder, layer in run.overlays.items():
            source = cache_folder("layers") / layer
            shown |= {f"{folder}/{path.relative_to(source)}": path for path in source.rglob("*") if path.is_file()}
        return shown | _covers([path for path in run.covered if not (root and path.startswith(f"{root}/"))])

    def _require_image(self, image: str) -> None:
        if not image:
            raise SandboxError("A container needs an image. Give the task an 'image', or pass --image.")
        if image not in self._present:
            done = subprocess.run([self._engine, "image", "inspect", "--", image], capture_output=True, text=True)
            if done.returncode:
                raise SandboxError(f"{done.stderr.strip()} Fetch the image first: {self._engine} pull {image}")
            self._present.add(image)


class Podman(Docker):
    """Its defaults pass the host's proxy settings in, add unsized tmpfs mounts, and fill a tmpfs from the image."""

    _engine = "podman"
    _engine_flags = ("--http-proxy=false", "--read-only-tmpfs=false", "--tmpfs=/dev/shm:rw,mode=1777,size=64m")
    _empty_tmpfs = ",notmpcopyup"


def _covers(paths: Sequence[str]) -> dict[str, Path]:
    """What to mount over each path. That of a folder ends in a slash, and hides the paths inside it."""
    folders = tuple(path for path in paths if path.endswith("/"))
    outermost = [path for path in paths if not path.rstrip("/").startswith(folders)]
    return {path.rstrip("/"): cache_folder("empty") if path in folders else Path(os.devnull) for path in outermost}
