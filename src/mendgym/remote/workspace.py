"""A workspace on a worker."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from mendgym.errors import DataError, MendgymError
from mendgym.remote.dispatch import Dispatcher
from mendgym.remote.workers import LostError, Worker
from mendgym.sandbox.model import CommandResult, Piece
from mendgym.similarity.reading import Reading
from mendgym.verdict import Outcome, Verdict, unscored
from mendgym.workspace.model import COMMAND_TIMEOUT_S, Tunnel, Workspace, require_timeout


class RemoteWorkspace(Workspace):
    """Once a call has gone unanswered, nobody knows what state its files are in. So it is lost for good."""

    def __init__(self, dispatcher: Dispatcher, worker: Worker, name: str) -> None:
        self._dispatcher, self._worker, self._name = dispatcher, worker, name
        self._ended = ""
        dispatcher.keep_open(self, worker, name)

    def close(self) -> None:
        self._dispatcher.forget(self)
        if not (self._ended or self._dispatcher.is_closed):
            self._ended = "The workspace is closed."
            with suppress(MendgymError):  # its lease will run out
                self._worker.do("close", self._name)

    def run(self, command: str, timeout_s: float = COMMAND_TIMEOUT_S) -> CommandResult:
        require_timeout(timeout_s)
        return CommandResult(*self._do("run", command, timeout_s))

    def read(self, paths: Iterable[str]) -> dict[str, str]:
        return dict(self._do("read", [*paths]))

    def write(self, files: Mapping[str, str | None]) -> str:
        return str(self._do("write", files))

    @property
    def tunnel(self) -> Tunnel:
        return self

    def listen(self) -> int:
        return int(self._do("listen"))

    def start(self, command: str) -> None:
        self._do("start", command)

    def exchange(self, pieces: Sequence[Piece], wait_s: float) -> tuple[list[Piece], bool]:
        return cast(tuple[list[Piece], bool], self._do("exchange", [*pieces], wait_s))

    def stop(self) -> CommandResult:
        return CommandResult(*self._do("stop"))

    def changes(self) -> Reading:
        return cast(Reading, self._do("changes"))

    def grade(self) -> Verdict:
        try:
            verdict: Verdict = self._do("grade_workspace", self._name)
        except DataError:
            raise
        except MendgymError as error:
            return unscored(Outcome.ERROR, error)
        return verdict

    def _do(self, action: str, *arguments: object) -> Any:
        if self._ended:
            raise LostError(self._ended)
        try:
            return self._worker.do(action, *arguments, name=self._name)
        except LostError as error:
            self._ended = str(error)
            self._dispatcher.forget(self)
            self._dispatcher.workers.note_lost(self._worker)
            raise
