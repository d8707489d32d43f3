"""The `Grading` that runs on other machines, and the choice between it and the local one."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from mendgym.candidates import Skip
from mendgym.errors import DataError
from mendgym.forking import no_fork
from mendgym.grade.blame import verdict_or_fault
from mendgym.grade.grader import Grader
from mendgym.grade.model import Grading
from mendgym.grade.settings import Settings
from mendgym.kinds import require_files
from mendgym.remote import wire
from mendgym.remote.departures import Departure
from mendgym.remote.dispatch import Dispatcher
from mendgym.remote.workers import LostError, Worker, Workers
from mendgym.remote.workspace import RemoteWorkspace
from mendgym.sandbox.executor import Found, Job
from mendgym.sandbox.model import File
from mendgym.task import Task
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.verdict import Verdict
from mendgym.workspace.model import Workspace
from mendgym.workspace.programs import Program

TOKEN_VARIABLE = "MENDGYM_TOKEN"


def connect(address: str, *, token: str | None = None, **arguments: Any) -> Grading:
    """A grader whose tests and workspaces run elsewhere. It takes `Grader`'s arguments, and gives the same verdicts.

    `address` is the URL of a `mendgym serve`, or else that of a Ray cluster, or "auto" for the one that this machine is
    in. `token` is the server's, by default from $MENDGYM_TOKEN. Raises `MendgymError` if nothing answers there.
    """
    if not address:
        raise ValueError("connect needs an address. On one machine, use Grader.")
    grader = RemoteGrader(replace(Grader(**arguments).settings, remote=address), token)
    grader.parallelism  # noqa: B018
    return grader


def grader_for(settings: Settings) -> Grading:
    return RemoteGrader(settings) if settings.remote else Grader.of(settings)


class RemoteGrader(Grading):
    """Keep one, and share it between threads. A reward that runs nothing is worked out here."""

    _open: Dispatcher | None = None

    def __init__(self, settings: Settings, token: str | None = None) -> None:
        self._settings, self._token = settings, token
        self._here = Grader.of(settings)
        self._works = False

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._settings, self._token)

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def parallelism(self) -> int:
        return sum(worker.slots for worker in self._dispatcher.workers.present())

    def grade(self, task: Task, reply: str, *, cut_off: bool = False) -> Verdict:
        if cut_off or not self._settings.run:
            return self._here.grade(task, reply, cut_off=cut_off)
        return verdict_or_fault(task, lambda: self._call("grade", self._settings.prepared(task), reply)[0])

    def workspace(self, task: Task, program: Program | None = None) -> Workspace:
        if not task.missing_clone:  # a server may have it
            require_files(task)
        name, worker = self._call("workspace", self._settings.prepared(task), program)
        return RemoteWorkspace(self._dispatcher, worker, name)

    def ungraded_workspace(self, project: Project, program: Program | None = None) -> Workspace:
        name, worker = self._call("ungraded_workspace", project, program)
        return RemoteWorkspace(self._dispatcher, worker, name)

    def run_suite(self, suite: Suite, changes: Sequence[File] = (), argv: Sequence[str] = ()) -> SuiteRun:
        return cast(SuiteRun, self._call("run_suite", suite, tuple(changes), tuple(argv))[0])

    def validate(self, task: Task, repeats: int) -> Task | Skip:
        try:
            prepared = self._settings.prepared(task)
        except DataError:  # nothing will be run, and the local grader knows what to make of it
            return self._here.validate(task, repeats)
        result: Task | Skip = self._call("validate", prepared, repeats)[0]
        return replace(result, extra={**result.extra, **_unsent(task)}) if isinstance(result, Task) else result

    def execute(self, job: Job[Found]) -> Found:
        return cast(Found, self._call("execute", job)[0])

    def require_sandbox(self) -> None:
        """On every machine."""
        if not self._works:
            for worker in {worker.machine: worker for worker in self._dispatcher.workers.present()}.values():
                self._dispatcher.call_on(worker, *self._request("require_sandbox", ())[:2])
            self._works = True

    def require_fit(self, task: Task) -> None:
        self._here.require_fit(task)

    def close(self) -> None:
        with no_fork:
            dispatcher, self._open = self._open, None
        if dispatcher and dispatcher.pid == os.getpid():
            dispatcher.close()

    @property
    def _dispatcher(self) -> Dispatcher:
        with no_fork:
            if not self._open or self._open.pid != os.getpid():
                self._open = Dispatcher(self._workers())
            return self._open

    def _workers(self) -> Workers:
        address = self._settings.remote
        if address.lower().startswith(("http://", "https://")):
            from mendgym.remote.over_http import Server

            return Server(address, (os.environ.get(TOKEN_VARIABLE, "") if self._token is None else self._token).strip())
        from mendgym.remote.over_ray import Cluster

        return Cluster(address)

    def _call(self, action: str, *arguments: object) -> tuple[Any, Worker]:
        try:
            return self._dispatcher.call(*self._request(action, arguments))
        except LostError:
            self._works = False
            raise

    def _request(self, action: str, arguments: Sequence[object]) -> tuple[wire.Fields, Departure, list[str]]:
        departure, task_ids = Departure(), []

        def note(record: str, fields: wire.Fields) -> wire.Fields:
            if record == wire.name_of(Task):
                task_ids.append(fields["id"])
                fields = fields | {"extra": {k: v for k, v in fields["extra"].items() if wire.is_plain(v)}}
            return departure.note(record, fields)

        # The tasks have been prepared here, where the clones' history and the settings file are.
        mounts, choices = tuple(map(os.path.abspath, self._settings.mounts)), replace(self._settings.choices, tables={})
        settings = replace(self._settings, build=False, choices=choices, mounts=mounts)
        departure.note("settings", vars(settings))
        request = {"do": action, "arguments": wire.encoded(tuple(arguments), note), "settings": settings.to_json()}
        parcels = departure.parcels.values()
        topics = [*task_ids, *(f"{parcel.name} {parcel.inner}" for parcel in parcels), *(p.name for p in parcels)]
        return request | {"parcels": departure.parcels}, departure, topics


def _unsent(task: Task) -> dict[str, object]:
    """The further columns that JSON cannot hold, such as a table's dates."""
    return {name: value for name, value in task.extra.items() if not wire.is_plain(value)}
