"""The far end of a remote grader: it answers each call with a local one."""

import base64
import json
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from mendgym.errors import DataError, MendgymError
from mendgym.grade.grader import Grader
from mendgym.grade.settings import Settings
from mendgym.once import Once
from mendgym.remote import wire
from mendgym.remote.arrivals import Arrival, receive
from mendgym.remote.door import Door
from mendgym.remote.leases import LEASE_S, Leases
from mendgym.remote.places import Parcel
from mendgym.remote.slots import one_of
from mendgym.store.cache import staging
from mendgym.workspace.model import Workspace

_GRADERS = 16
_CALLS = ("grade", "validate", "run_suite", "execute", "require_sandbox")
_OPENINGS = ("workspace", "ungraded_workspace")
_IN_A_WORKSPACE = ("run", "read", "write", "changes")
_IN_ITS_TUNNEL = ("listen", "start", "exchange", "stop")


class Node:
    """Thread-safe. Calls beyond `slots`, and workspaces beyond `most_workspaces`, wait their turn."""

    def __init__(self, slots: int, most_workspaces: int, door: Door | None = None, lease_s: float = LEASE_S) -> None:
        self.slots, self.lease_s, self._door = slots, lease_s, door
        self._room = threading.Semaphore(most_workspaces)
        self._graders: Once[Grader] = Once(_GRADERS)
        self._jobs: Once[Any] = Once(_GRADERS)
        self._workspaces: Leases[Workspace] = Leases("workspace", lease_s)
        self._uploads: Leases[Path] = Leases("upload", lease_s)

    def answer(self, message: bytes, is_awaited: Callable[[], bool] = lambda: True) -> bytes:
        """It never raises. A call that has waited its turn is dropped if it `is_awaited` no longer."""
        try:
            try:
                request = wire.loads(message)
                work = self._work_for(request.pop("do"), request, is_awaited)
            except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
                raise DataError(f"the call cannot be read: {error!r:.300}") from error
            return wire.dumps({"result": work()})
        except Exception as error:
            return wire.dumps({"error": wire.encoded_error(error)})

    def close(self) -> None:
        self._workspaces.close()
        self._uploads.close()
        self._graders.clear()

    def _work_for(self, action: str, request: wire.Fields, is_awaited: Callable[[], bool]) -> Callable[[], Any]:
        """Read a request, and return what carries it out."""
        if action in (*_CALLS, *_OPENINGS):
            return self._call(action, request, is_awaited)
        arguments = wire.decoded(request["arguments"])
        if action in (*_IN_A_WORKSPACE, *_IN_ITS_TUNNEL):
            workspace = self._workspaces.get(request["name"])
            method = getattr(workspace.tunnel if action in _IN_ITS_TUNNEL else workspace, action)
            return lambda: wire.encoded(method(*arguments))
        chores: dict[str, Callable[..., object]] = {
            "grade_workspace": self._grade_workspace,
            "close": self._workspaces.end,
            "renew": self._workspaces.renew,
            "upload": self._upload,
            "receive": self._receive,
        }
        chore = chores[action]
        return lambda: wire.encoded(chore(*arguments))

    def _call(self, action: str, request: wire.Fields, is_awaited: Callable[[], bool]) -> Callable[[], Any]:
        arrival = Arrival({label: Parcel(*parts) for label, parts in request["parcels"].items()}, self._door)
        arguments = wire.decoded(request["arguments"], arrival.localize)
        grader = self._grader_for(request["settings"], arrival)
        if action == "execute":
            arguments = [self._with_known_parts(*arguments)]

        def work() -> Any:
            with ExitStack() as taken:
                if action in _OPENINGS:
                    taken.enter_context(self._room)
                with one_of(self.slots):
                    if not is_awaited():
                        raise MendgymError("The client has gone.")
                    result = getattr(grader, action)(*arguments)
                if action in _OPENINGS:
                    taken.callback(result.close)
                    return self._workspaces.add(result, taken.pop_all().close)
            return wire.encoded(result, arrival.restore)

        return work

    def _grader_for(self, values: wire.Fields, arrival: Arrival) -> Grader:
        places = {name: values.get(name, "") for name in ("python", "image")} | {"mounts": tuple(values["mounts"])}
        settings = Settings.from_json(
            values | arrival.localize("settings", places) | {"remote": "", "follows_manifests": arrival.is_served}
        )
        settings = self._door.settings_for(settings) if self._door else replace(settings, max_runs=0)
        return self._graders.get(json.dumps(settings.to_json()), lambda: Grader.of(settings))

    def _with_known_parts(self, job: Any) -> Any:
        """A job's codebase works a lot out once, so an equal one from an earlier call takes its place."""
        if wire.name_of(type(job)) not in wire.JOBS:
            raise TypeError(f"{type(job).__name__} is no job")
        if not hasattr(job, "codebase"):
            return job
        return replace(job, codebase=self._jobs.get(json.dumps(wire.encoded(job.codebase)), lambda: job.codebase))

    def _grade_workspace(self, name: str) -> object:
        workspace = self._workspaces.get(name)
        with one_of(self.slots):
            return workspace.grade()

    def _upload(self, name: str, piece: str) -> str:
        """Add a piece to an upload. Without a name, one is begun."""
        if not name:
            folder = ExitStack()
            name = self._uploads.add(folder.enter_context(staging()) / "parcel", folder.close)
        with self._uploads.get(name).open("ab") as file:
            file.write(base64.b64decode(piece))
        return name

    def _receive(self, name: str, parcel: tuple[str, ...]) -> None:
        with staging() as folder:  # unpacking may outlast the lease
            archive = self._uploads.get(name).rename(folder / "parcel")
            self._uploads.end(name)
            receive(Parcel(*parcel), archive, is_trusted=not self._door)
