"""Open and close one run after another, as `guest/mendgym_warded.py` asks over its socket."""

import json
import os
import select
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from mendgym.sandbox.warden import paths
from mendgym.sandbox.warden.disk import Disk
from mendgym.sandbox.warden.landlock import Ruleset
from mendgym.sandbox.warden.layout import OWN_FOLDERS, TESTBED, TREE, Layout
from mendgym.sandbox.warden.overlays import Overlays
from mendgym.sandbox.warden.ports import Ports
from mendgym.sandbox.warden.processes import Processes
from mendgym.sandbox.warden.run import Run
from mendgym.sandbox.warden.task import Task
from mendgym.sandbox.warden.tree import EMPTY_FOLDER, Original, Tree, merged
from mendgym.sandbox.warden.view import is_inside

_DISK_CHECK_S = 0.05


class Opening(NamedTuple):
    first: int
    """The process that will start the commands."""
    folders: list[str]
    """What the tree is made of, topmost first."""
    overlays: dict[str, str]
    covered: list[str]
    limits: dict[str, int]
    is_workspace: bool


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
        self._mended_for: object = None
        self._is_workspace, self._excess = False, 0

    def serve(self, channel: socket.socket, meanwhile: Callable[[], None]) -> None:
        """Until the server has ended. While a run is open, `meanwhile` is called many times a second."""
        answers: dict[str, Callable[..., None]] = {"open": self._open, "confine": self._confine, "close": self._close}
        with channel.makefile("rb") as lines:
            while True:
                while not select.select([channel], [], [], _DISK_CHECK_S if self.run.disk else None)[0]:
                    meanwhile()
                    self._enforce_disk_limit()
                if not (line := lines.readline()):
                    return
                request = json.loads(line)
                answers[request.pop("do")](channel, **request)

    def _open(self, channel: socket.socket, **fields: Any) -> None:
        """Reply with the rules that the run's first process must enforce on itself."""
        try:
            self.run, rules = self._prepare(Opening(**fields))
        except OSError as error:
            _reply(channel, {"error": str(error)})
            return
        self._tree.wait_for_the_clock()
        _reply(channel, {}, rules.descriptor)
        rules.close()

    def _prepare(self, opening: Opening) -> tuple[Run, Ruleset]:
        layout = self._layout
        for path in (*opening.folders, *opening.overlays.values()):
            if not is_inside(os.path.normpath(path), self._stores):
                raise PermissionError(f"{path} is not in the cache")
        for folder in opening.overlays:
            if not is_inside(os.path.realpath(folder), layout.shown.values()):
                raise PermissionError(f"{folder} is not in a run's view")
        self._is_workspace, self._excess = opening.is_workspace, 0
        self._prepare_tree(opening.folders, is_fresh=opening.is_workspace)
        layout.show_in_tmp(layout.runs)
        overlays, covers = Overlays(opening.overlays, f"{layout.home}/fixed/merged"), layout.covers(opening.covered)
        run = self._new_run(layout.runs, Processes(self._tasks, opening.first, opening.limits["processes"]))
        run.listings = overlays.listings
        run.view = run.view.with_mounts(overlays.mounts).with_covers({} if layout.is_hurried else covers)
        run.view = run.view.with_names({listing: folder for folder, listing in overlays.listings.items()})
        if opening.is_workspace:  # build caches go by the other name, so that holds until the workspace is confined
            run.view = run.view.with_mounts({TESTBED: self._work}).with_mounts({TREE: self._work})
        run.disk = Disk(layout.runs, self._tree.room, opening.limits["disk_mb"] << 20, run.processes.open_files)
        return run, layout.rules_for_run([*covers, *overlays.mounts], opening.overlays.values())

    def _confine(self, channel: socket.socket) -> None:
        """From now on, a workspace is told that its tree is at /testbed."""
        self.run.view = self.run.view.with_mounts({TESTBED: self._work})
        _reply(channel, {})

    def _close(self, channel: socket.socket) -> None:
        """End the run's processes, reply with what it lacked, and only then take the time to mend the tree."""
        run = self.run
        if run is not self._idle:
            run.processes.kill_all()
            run.ports.close()
        self.run = self._idle
        is_full = bool(run.disk and run.disk.is_full_for_all)
        ending = {"lacked": sorted(run.lacked), "overran": self._excess > 0, "is_full": is_full}
        _reply(channel, ending | {"was_misled": run.uses_tmp and self._layout.is_hurried})
        mended_for, self._mended_for = self._mended_for, None
        with suppress(OSError):  # the next request will try again, and report it
            if self._is_workspace:
                self._tree.mend({})
            else:
                self._tree.mend(self._wanted)
                self._mended_for = mended_for

    def _prepare_tree(self, folders: Sequence[str], *, is_fresh: bool) -> None:
        """A folder's time changes when bytecode is added anywhere in it."""
        sources = [(folder, (about := os.stat(folder)).st_ino, about.st_mtime_ns) for folder in folders]
        if is_fresh:
            self._tree.forget()
        elif sources == self._mended_for:
            return
        self._mended_for = None
        self._wanted = dict.fromkeys(OWN_FOLDERS, EMPTY_FOLDER) | {"work": merged(folders)}
        self._tree.mend(self._wanted)
        self._mended_for = sources

    def _enforce_disk_limit(self) -> None:
        """End the commands of a run that goes on growing beyond it. A workspace can still delete things afterwards."""
        run = self.run
        if run.disk and len(run.processes.threads()) > 1:
            earlier, self._excess = self._excess, run.disk.excess()
            if self._excess > earlier:
                run.processes.kill_all(spared=run.processes.first)

    def _new_run(self, own: str, processes: Processes) -> Run:
        layout = self._layout
        ports = Ports(processes.open_files)
        return Run(layout.view(own), processes, ports, layout.writable(own), layout.output, layout.process_list)


def _reply(channel: socket.socket, reply: Mapping[str, Any], *descriptors: int) -> None:
    socket.send_fds(channel, [json.dumps(reply).encode()], descriptors)
