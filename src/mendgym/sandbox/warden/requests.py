"""Open and close one run after another, as `guest/mendgym_warded.py` asks over its socket."""

import json
import os
import select
import socket
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from mendgym.sandbox.warden import paths
from mendgym.sandbox.warden.disk import Disk
from mendgym.sandbox.warden.landlock import Ruleset
from mendgym.sandbox.warden.layout import OWN_FOLDERS, TESTBED, TREE, Layout
from mendgym.sandbox.warden.network import DATAGRAMS
from mendgym.sandbox.warden.overlays import Overlays
from mendgym.sandbox.warden.ports import Ports
from mendgym.sandbox.warden.processes import Processes
from mendgym.sandbox.warden.run import Run
from mendgym.sandbox.warden.task import Task
from mendgym.sandbox.warden.tree import EMPTY_FOLDER, Original, Tree, merged
from mendgym.sandbox.warden.view import is_inside

_DISK_CHECK_S = 0.05

Reply = dict[str, Any]


class Opening(NamedTuple):
    first: int
    """The process that will start the commands."""
    overlays: dict[str, str]
    covered: list[str]
    limits: dict[str, int]


class Requests:
    def __init__(self, layout: Layout, tasks: Mapping[int, Task], stores: Sequence[str]) -> None:
        self._layout, self._tasks, self._stores = layout, tasks, stores
        self._work = f"{layout.runs}/work"
        self._idle = self._new_run(f"{layout.home}/server", Processes(tasks, 0, sys.maxsize))
        self.run = self._idle
        """The tracer reads it from its own thread."""
        as_in_a_run = self._new_run(layout.runs, self._idle.processes)
        self._tree = Tree(layout.runs, layout.trash, lambda target: paths.link_target(as_in_a_run, target))
        self._wanted: dict[str, Original] = {}
        self._sources: object = None
        self._is_whole = False
        self._is_workspace, self._excess = False, 0

    def serve(self, channel: socket.socket, meanwhile: Callable[[], None]) -> None:
        """Until the server has ended. While a run is open, `meanwhile` is called many times a second."""
        answers: dict[str, Callable[..., Reply]] = {
            "make_tree": self._make_tree,
            "open": self._open,
            "confine": self._confine,
            "close": self._close,
        }
        with channel.makefile("rb") as lines:
            while True:
                while not select.select([channel], [], [], _DISK_CHECK_S if self.run.disk else None)[0]:
                    meanwhile()
                    self._enforce_disk_limit()
                if not (line := lines.readline()):
                    return
                request = json.loads(line)
                action = request.pop("do")
                try:
                    reply = answers[action](**request)
                except OSError as error:
                    reply = {"error": str(error)}
                rules = [reply.pop("rules")] if "rules" in reply else []
                socket.send_fds(channel, [json.dumps(reply | {"to": action}).encode() + b"\n"], rules)
                for descriptor in rules:
                    os.close(descriptor)
                if action == "close":
                    self._tidy_up()

    def _make_tree(self, folders: list[str], is_workspace: bool) -> Reply:
        """`folders` are what it is made of, topmost first. One's time changes when bytecode is added anywhere in it."""
        self._require_stored(folders)
        self._is_workspace = is_workspace
        sources = [(folder, (about := os.stat(folder)).st_ino, about.st_mtime_ns) for folder in folders]
        if is_workspace:
            self._tree.forget()
        if sources != self._sources:
            self._sources, self._is_whole = None, False
            self._wanted = dict.fromkeys(OWN_FOLDERS, EMPTY_FOLDER) | {"work": merged(folders)}
            self._sources = sources
        if is_workspace or not self._is_whole:
            self._tree.mend(self._wanted)
        if is_workspace:
            with open(self._layout.stamps, "w") as file:
                file.write(json.dumps(self._tree.stamps_in(self._work)))
        self._is_whole = False
        return {}

    def _open(self, **fields: Any) -> Reply:
        """Reply with the rules that the run's first process must enforce on itself."""
        self.run, rules = self._prepare(Opening(**fields))
        self._tree.wait_for_the_clock()
        return {"rules": rules.descriptor}

    def _prepare(self, opening: Opening) -> tuple[Run, Ruleset]:
        layout = self._layout
        self._require_stored(opening.overlays.values())
        for folder in opening.overlays:
            if not is_inside(os.path.realpath(folder), layout.shown.values()):
                raise PermissionError(f"{folder} is not in a run's view")
        self._excess = 0
        layout.show_in_tmp(layout.runs)
        overlays, covers = Overlays(opening.overlays, f"{layout.home}/fixed/merged"), layout.covers(opening.covered)
        run = self._new_run(layout.runs, Processes(self._tasks, opening.first, opening.limits["processes"]))
        run.listings = overlays.listings
        run.view = run.view.with_mounts(overlays.mounts).with_covers({} if layout.is_hurried else covers)
        run.view = run.view.with_names({listing: folder for folder, listing in overlays.listings.items()})
        if self._is_workspace:  # build caches go by the other name, so that holds until the workspace is confined
            run.view = run.view.with_mounts({TESTBED: self._work}).with_mounts({TREE: self._work})
        run.disk = Disk(layout.runs, self._tree.room, opening.limits["disk_mb"] << 20, run.processes.open_files)
        return run, layout.rules_for_run([*covers, *overlays.mounts], opening.overlays.values())

    def _confine(self) -> Reply:
        """From now on, a workspace is told that its tree is at /testbed."""
        self.run.view = self.run.view.with_mounts({TESTBED: self._work})
        return {}

    def _close(self) -> Reply:
        """End the run's processes, and reply with what it lacked."""
        run = self.run
        if run is not self._idle:
            run.processes.kill_all()
            run.ports.close()
        self.run = self._idle
        return {
            "lacked": sorted(run.lacked | ({DATAGRAMS} if run.datagram_clients else set())),
            "was_misled": run.uses_tmp and self._layout.is_hurried,
            "overran": self._excess > 0,
            "is_full": bool(run.disk and run.disk.is_full_for_all),
        }

    def _tidy_up(self) -> None:
        """While the client reads the result."""
        with suppress(OSError):  # the next request will try again, and report it
            self._tree.mend({} if self._is_workspace else self._wanted)
            self._is_whole = not self._is_workspace

    def _require_stored(self, paths: Iterable[str]) -> None:
        for path in paths:
            if not is_inside(os.path.normpath(path), self._stores):
                raise PermissionError(f"{path} is not in the cache")

    def _enforce_disk_limit(self) -> None:
        """End a run that is over it. A workspace loses only the processes that write, so that it can still delete."""
        run = self.run
        if not (run.disk and len(run.processes.threads()) > 1):
            return
        earlier, self._excess = self._excess, run.disk.excess()
        if self._excess > earlier and self._is_workspace:
            run.processes.kill_writers()
        elif self._excess > earlier:
            run.processes.kill_all(spared=run.processes.first)

    def _new_run(self, own: str, processes: Processes) -> Run:
        layout = self._layout
        ports = Ports(processes.open_files)
        return Run(layout.view(own), processes, ports, layout.writable(own), layout.output, layout.process_list)
