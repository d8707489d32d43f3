"""Talk to the server that runs inside a sandbox, and keep warm ones for reuse."""

import json
import os
import selectors
import subprocess
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mendgym.encoding import encode
from mendgym.forking import spawn
from mendgym.sandbox.model import Interpreter, OutageError, Run, RunResult, SandboxError
from mendgym.store.cache import cache_folder, guest_folder, identity

_START_ALLOWANCE_S = 180
_REPORT_BYTES = 64_000_000
_MAX_IDLE_SERVERS = max(4, 2 * (os.cpu_count() or 1))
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
    """A server has these mounted, and so keeps their inodes from being given to other folders."""
    return identity([cache_folder("snapshots"), cache_folder("layers"), guest_folder()])


class Server:
    def __init__(self, command: list[str], env: dict[str, str] | None, advice: str = "") -> None:
        self._advice, self.mounted = advice, _stores()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
            self._process = spawn(command, env=env, cwd="/", start_new_session=True, **streams)
        except OSError as error:
            self._errors.close()
            raise SandboxError(f"{command[0]} cannot be started: {error.strerror}.") from error

    def ask(self, request: Mapping[str, Any], timeout_s: float = 0) -> dict[str, Any]:
        """`timeout_s` is how long the server may rightly be busy with it."""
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
    """Thread-safe. Each run gets a fresh workspace, and nothing that it starts outlives it."""

    reuses_servers = True  # one for each concurrent caller and interpreter
    hides_paths = True  # those of `Environment.covered`

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[tuple[Interpreter, Server]] = []
        self._busy: set[Server] = set()
        self._closed, self.pid = False, os.getpid()

    @property
    def busy(self) -> int:
        return len(self._busy)

    @abstractmethod
    def start(self, run: Run) -> Server: ...

    def run(self, run: Run) -> RunResult:
        """Raises `SandboxError` if the run could not be made."""
        server, reply = self.take(run), None
        try:
            reply = server.ask(request_for(run), run.limits.timeout_s)
            return RunResult(**reply)
        finally:
            self.give_back(server, run.interpreter, is_ready=reply is not None)

    def take(self, run: Run) -> Server:
        now = _stores()
        if any(server.mounted != now for _, server in list(self._idle)):
            self.retire_idle()
        with self._lock:
            if self._closed:
                raise OutageError("The sandbox is closed.")
            at = next((at for at, (interpreter, _) in enumerate(self._idle) if interpreter == run.interpreter), None)
            server = self.start(run) if at is None else self._idle.pop(at)[1]
            self._busy.add(server)
            return server

    def give_back(self, server: Server, interpreter: Interpreter, *, is_ready: bool) -> None:
        """`is_ready` says that it waits for another request."""
        retired: Server | None = server
        with self._lock:
            self._busy.discard(server)
            if is_ready and self.reuses_servers and not (self._closed or interpreter.output):
                self._idle.append((interpreter, server))
                retired = self._idle.pop(0)[1] if len(self._idle) > _MAX_IDLE_SERVERS else None
        if retired:
            retired.close()

    def retire_idle(self) -> None:
        """Whatever has spoiled one server may have spoiled them all."""
        with self._lock:
            idle, self._idle = self._idle, []
        for _, server in idle:
            server.hang_up()
        for _, server in idle:
            server.close()

    def close(self) -> None:
        if self.pid != os.getpid():  # a forked child has none of the servers
            return
        with self._lock:
            self._closed = True
            for server in self._busy:
                server.hang_up()
        self.retire_idle()
