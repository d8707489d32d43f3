"""`Server` talks to the program inside a sandbox. `Sandbox`, the base of every back end, keeps warm ones for reuse."""

import json
import os
import selectors
import subprocess
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

from mendgym.encoding import encode
from mendgym.forking import spawn
from mendgym.sandbox.guests import guest_folder
from mendgym.sandbox.model import Capabilities, Interpreter, OutageError, Run, RunResult, SandboxError
from mendgym.store.cache import cache_folder, identity

_START_ALLOWANCE_S = 180
_REPORT_BYTES = 64_000_000
_MAX_IDLE_SERVERS = max(4, 2 * (os.cpu_count() or 1))
WITHOUT_IMAGES = "An image needs bubblewrap, Podman or Docker. --build and --python do without one."
BASE_ENV = {
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "USER": "mendgym",
    "PYTHONHASHSEED": "0",
    "PYTHONNOUSERSITE": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    # Thread pools break under fork, and their stacks would eat the memory limit on a large machine.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",
}


def server_config(interpreter: Interpreter, isolation: str, **settings: object) -> str:
    """The server's argument. `isolation` names a guest's `Isolation` as "module:Class", which gets the settings."""
    return json.dumps({"preload": interpreter.preload, "isolation": isolation} | settings)


def server_env(interpreter: Interpreter, python: str) -> dict[str, str]:
    paths = {
        "PATH": f"{Path(python).parent}:/usr/local/bin:/usr/bin:/bin",
        "PYTHONPATH": ":".join(interpreter.libraries),
    }
    env = BASE_ENV | paths | dict(interpreter.env)
    return env | {"PATH": env["PATH"].replace("$PATH", paths["PATH"])}


def _stores() -> object:
    """Identify the cache's folders. A server has them mounted, so no other folder can be given their inodes."""
    return identity([cache_folder("snapshots"), cache_folder("layers"), guest_folder()])


class Server:
    """A running `mendgym_server.py`. The `advice` is added to the messages of its failures."""

    def __init__(
        self, command: list[str], env: dict[str, str] | None, advice: str = "", descriptors: Sequence[int] = ()
    ) -> None:
        self._advice, self.mounted = advice, _stores()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
            self._process = spawn(command, env=env, cwd="/", start_new_session=True, pass_fds=descriptors, **streams)
        except OSError as error:
            self._errors.close()
            raise SandboxError(f"{command[0]} cannot be started: {error.strerror}.") from error

    def ask(self, request: Mapping[str, Any], timeout_s: float = 0) -> dict[str, Any]:
        """Send a request, and return the reply. `timeout_s` is how long the server may rightly be busy with it.

        Raises `SandboxError` if the server ends, falls silent or cannot prepare the run. It is then of no more use.
        """
        assert self._process.stdin
        with suppress(BrokenPipeError, ValueError):  # the server's own words say more
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        line = self._read_line(time.monotonic() + timeout_s + _START_ALLOWANCE_S)
        try:
            reply = json.loads(line)
        except ValueError:
            reply = None
        if not isinstance(reply, dict):
            raise SandboxError("The sandbox was ended.")
        if "error" in reply:
            raise SandboxError(f"The sandbox could not prepare a run: {reply['error'].strip()}{self._advice}")
        return reply

    def hang_up(self) -> None:
        """Close the server's input. It then ends the run in progress, and itself."""
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()

    def close(self) -> None:
        self.hang_up()
        try:
            self._process.wait(20)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        assert self._process.stdout
        self._process.stdout.close()
        self._errors.close()

    def _read_line(self, deadline: float) -> bytearray:
        assert self._process.stdout
        line = bytearray()
        with selectors.DefaultSelector() as selector:
            selector.register(self._process.stdout, selectors.EVENT_READ)
            while not line.endswith(b"\n"):
                if not selector.select(deadline - time.monotonic()):
                    raise SandboxError("The sandbox stopped answering.")
                if not (chunk := os.read(self._process.stdout.fileno(), 1 << 16)):
                    self._errors.seek(0)
                    said = self._errors.read()[-2_000:].decode("utf-8", "replace").strip()
                    raise SandboxError(f"The sandbox ended unexpectedly: {said or 'no message'}{self._advice}")
                line += chunk
        return line


def request_for(run: Run) -> dict[str, Any]:
    return {
        "argv": list(run.argv),
        "snapshot": run.snapshot,
        "layers": list(run.layers),
        "overlays": dict(run.overlays),
        "files": [(path, text and encode(text).decode("latin-1"), executable) for path, text, executable in run.files],
        "search_paths": dict(run.search_paths),
        "covered": list(run.covered),
        "unloaded": list(run.unloaded),
        "env": dict(run.env),
        "stdin": run.stdin,
        "limits": asdict(run.limits) | {"report_bytes": _REPORT_BYTES},
        "cold": run.cold,
        "reserves_memory": run.reserves_memory,
        "activate": run.activate,
    }


class Sandbox(ABC):
    """A back end. It declares its `capabilities` and writes `start`. Thread-safe.

    Whatever the command does is a `RunResult`: it may fail, hang, be killed, exceed a limit or not exist. Whatever
    keeps it from being run as asked is a `SandboxError`. A back end never makes do with less isolation instead.
    """

    capabilities: ClassVar[Capabilities]
    needs = ""
    """What to ask an administrator for, if it does not work."""
    drawbacks = ""
    """What its users should know, in sentences."""
    reuses_servers = True  # one for each concurrent caller and interpreter

    def __init__(self, mounts: Sequence[str] = ()) -> None:
        """Runs may read the host paths in `mounts`. Raises `SandboxError`, with the remedy, if a program is missing."""
        self._mounts = [os.path.abspath(mount) for mount in mounts]
        self._lock = threading.Lock()
        self._idle: list[tuple[Hashable, Server]] = []
        self._busy: set[Server] = set()
        self._closed, self.pid = False, os.getpid()

    @property
    def busy(self) -> int:
        return len(self._busy)

    def prepare(self, interpreter: Interpreter) -> None:
        """Do what may take long before a server can start, while other runs go on. Raises `SandboxError`."""
        if interpreter.image and not self.capabilities.runs_in_image:
            raise SandboxError(f"This sandbox cannot run the image {interpreter.image}. {WITHOUT_IMAGES}")

    @abstractmethod
    def start(self, run: Run) -> Server:
        """Start `mendgym_server.py` under the run's interpreter, and return without waiting for it.

        Together with the `Isolation` that it names in `server_config`, it must see to all of this:

        - Each request gets a fresh tree and its limits. Nothing that it starts outlives it, or the server's input.
        - It can read the guest programs, the interpreter with its libraries and mounts, and the user's mounts. Of the
          host it can write only to `Interpreter.output`, which a back end that `runs_in_image` is never given.
        - It cannot reach the user's other files, variables, processes or network, other snapshots, or another request.
          `Inspector` tries such protections, and only the back end called "unisolated" may lack any.

        With `reuses_servers`, the server will serve other runs, so only its `kind_of_server` may shape it. Raises
        `SandboxError`, with the remedy, if the interpreter or the image is missing.
        """

    def kind_of_server(self, run: Run) -> Hashable:
        """Runs for which this is equal share their servers."""
        return run.interpreter

    def require_service(self) -> None:  # noqa: B027
        """Raises `SandboxError` if a service that the back end needs is down. Asked where no run can be tried yet."""

    def run(self, run: Run) -> RunResult:
        """Make the run once. Raises `SandboxError` if it could not be made."""
        server, reply = self.take(run), None
        try:
            reply = server.ask(request_for(run), run.limits.timeout_s)
            return RunResult(**reply)
        finally:
            self.give_back(server, run, is_ready=reply is not None)

    def take(self, run: Run) -> Server:
        """An idle server for the run's interpreter, or else a new one. The caller must give it back."""
        self.prepare(run.interpreter)
        now = _stores()
        if any(server.mounted != now for _, server in list(self._idle)):
            self.retire_idle()
        with self._lock:
            if self._closed:
                raise OutageError("The sandbox is closed.")
            at = next((at for at, (kind, _) in enumerate(self._idle) if kind == self.kind_of_server(run)), None)
            server = self.start(run) if at is None else self._idle.pop(at)[1]
            self._busy.add(server)
            return server

    def give_back(self, server: Server, run: Run, *, is_ready: bool) -> None:
        """Keep the server for reuse, or close it. `is_ready` says that it waits for another request."""
        retired: Server | None = server
        with self._lock:
            self._busy.discard(server)
            if is_ready and self.reuses_servers and not (self._closed or run.interpreter.output):
                self._idle.append((self.kind_of_server(run), server))
                retired = self._idle.pop(0)[1] if len(self._idle) > _MAX_IDLE_SERVERS else None
        if retired:
            retired.close()

    def retire_idle(self) -> None:
        """Close the idle servers, since whatever has spoiled one server may have spoiled them all."""
        with self._lock:
            idle, self._idle = self._idle, []
        for _, server in idle:
            server.hang_up()
        for _, server in idle:
            server.close()

    def close(self) -> None:
        """End all servers. Runs under way raise `SandboxError`, and later ones raise `OutageError`."""
        if self.pid != os.getpid():  # a forked child has none of the servers
            return
        with self._lock:
            self._closed = True
            for server in self._busy:
                server.hang_up()
        self.retire_idle()
