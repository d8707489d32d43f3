"""A container for each run, through the docker or podman command."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from mendgym.sandbox.cache import cache_folder, guest_folder
from mendgym.sandbox.client import BASE_ENV, Sandbox, Server, server_config
from mendgym.sandbox.model import Run, SandboxError

_SERVER_MEMORY_MB = 64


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
        command += [f"--memory={memory}", f"--memory-swap={memory}"]
        command += [f"--pids-limit={limits.processes}", "--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]
        command += [f"--tmpfs=/tmp:rw,exec,mode=1777,size={limits.disk_mb}m"]
        if self._engine == "podman":  # its defaults pass the host's proxy settings in, and add unsized tmpfs mounts
            command += ["--http-proxy=false", "--read-only-tmpfs=false"]
        shown = (
            self._mounts
            | {"/mendgym/guest": guest_folder()}
            | {path: Path(path) for path in (*interpreter.libraries, *interpreter.mounts)}
        )
        if interpreter.workdir:
            # An empty folder covers the image's own git history. Podman would copy it into a tmpfs.
            shown[f"{interpreter.workdir}/.git"] = cache_folder("empty")
        else:
            command += ["--read-only"]
        if run.snapshot:
            shown[f"/mendgym/snapshots/{run.snapshot}"] = cache_folder("snapshots") / run.snapshot
        command += [f"--volume={source}:{target}:ro" for target, source in shown.items()]
        env = BASE_ENV | {"PYTHONPATH": ":".join(interpreter.libraries)} | dict(interpreter.env)
        command += [f"--env={name}={value}" for name, value in env.items() if name != "PATH"]
        config = server_config(interpreter, once=True, snapshots="/mendgym/snapshots", workdir=interpreter.workdir)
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
