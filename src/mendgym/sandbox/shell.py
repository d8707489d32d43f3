"""A sandbox that stays open for one command after another."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from mendgym.encoding import decode, encode
from mendgym.sandbox.client import Sandbox, request_for
from mendgym.sandbox.model import CommandResult, Piece, Run, SandboxError


class TouchedFile(NamedTuple):
    executable: bool
    blob: str
    """Its id in git. Empty for a link, a device or a file too large for a patch."""
    size: int


class Touched(NamedTuple):
    """What commands may have changed, by path. All else is as it was."""

    folders: dict[str, frozenset[str]]
    """The names that each now holds. Those of folders end in a slash."""
    files: dict[str, TouchedFile]


class Shell:
    """Thread-safe. Once the sandbox has failed, or is closed, every method raises `SandboxError`."""

    def __init__(self, sandbox: Sandbox, run: Run) -> None:
        self._sandbox, self._run, self._server = sandbox, run, sandbox.take(run)
        self._lock, self._ended = threading.RLock(), ""
        self._ask(request_for(run))

    def run(self, command: str, timeout_s: float) -> CommandResult:
        return CommandResult(**self._ask({"do": "run", "command": command, "timeout_s": timeout_s}, timeout_s))

    def listen(self) -> int:
        return int(self._ask({"do": "listen"})["port"])

    def start(self, command: str) -> None:
        self._ask({"do": "start", "command": command})

    def exchange(self, pieces: Sequence[Piece], wait_s: float) -> tuple[list[Piece], bool]:
        answer = self._ask({"do": "exchange", "pieces": pieces, "wait_s": wait_s}, wait_s)
        return [(number, text) for number, text in answer["pieces"]], answer["has_ended"]

    def stop(self) -> CommandResult:
        return CommandResult(**self._ask({"do": "stop"}))

    def read(self, paths: Iterable[str]) -> dict[str, str]:
        """Those that are ordinary files."""
        files = self._ask({"do": "read", "paths": [*paths]})["files"]
        return {path: decode(data.encode("latin-1")) for path, data in files.items()}

    def write(self, files: Mapping[str, str | None]) -> str:
        """None deletes a file. Returns why one could not be written, if so."""
        listed = [(path, text and encode(text).decode("latin-1")) for path, text in files.items()]
        return str(self._ask({"do": "write", "files": listed})["refusal"])

    def touched(self, algorithm: str) -> Touched:
        found = self._ask({"do": "touched", "algorithm": algorithm})
        folders = {path: frozenset(names) for path, names in found["folders"].items()}
        return Touched(folders, {path: TouchedFile(*about) for path, about in found["files"].items()})

    def close(self) -> None:
        """End all that runs in it, a command under way included."""
        if self._sandbox.pid != os.getpid():
            return
        if not self._lock.acquire(blocking=False):
            self._server.hang_up()
            self._lock.acquire()
        try:
            with suppress(SandboxError):
                self._ask({})
                self._end("The workspace is closed.", is_ready=True)
        finally:
            self._lock.release()

    def _ask(self, request: Mapping[str, Any], timeout_s: float = 0) -> dict[str, Any]:
        with self._lock:
            if self._ended:
                raise SandboxError(self._ended)
            try:
                return self._server.ask(request, timeout_s)
            except BaseException as error:  # after an interrupt too, the next answer would be the wrong one
                self._end(str(error) or "The workspace was interrupted.", is_ready=False)
                raise

    def _end(self, reason: str, *, is_ready: bool) -> None:
        self._ended = reason
        self._sandbox.give_back(self._server, self._run, is_ready=is_ready)
