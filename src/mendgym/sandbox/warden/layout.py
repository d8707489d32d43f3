"""The warden's folders on the host, and what a server or a run may see of them and of the rest."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from mendgym.sandbox.warden.landlock import Ruleset
from mendgym.sandbox.warden.view import View, is_inside, make_placeholders

TREE, TESTBED = "/mendgym/work", "/testbed"
OUTPUT = "/mendgym/output"
OWN_FOLDERS = {"work": TREE, "tmp": "/tmp", "shm": "/dev/shm"}

_DEVICES = tuple(f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx"))
# Landlock allows nothing here. Links lead out of them, and `procfs.py` opens what else a run may have.
_THROUGH_THE_WARDEN = ("/proc", "/dev/pts", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr")


@dataclass(frozen=True)
class Layout:
    home: str
    """A folder of the warden's own."""
    shown: Mapping[str, str]
    """By a run's path, the host's path that it may read there."""
    output: str
    layers: str
    is_hurried: bool

    @property
    def runs(self) -> str:
        """It holds the `OWN_FOLDERS` of one run after another."""
        return f"{self.home}/run"

    @property
    def trash(self) -> str:
        return f"{self.home}/trash"

    @property
    def stamps(self) -> str:
        """A file that spares a workspace from looking at its whole tree when it opens."""
        return f"{self.home}/fixed/stamps.json"

    @property
    def process_list(self) -> str:
        return f"{self.home}/fixed/proc"

    def make(self) -> None:
        for folder in ("run", "trash", "server/tmp", "server/shm", "fixed/root", "fixed/proc", "fixed/empty"):
            os.makedirs(f"{self.home}/{folder}")
        folders = dict.fromkeys([*OWN_FOLDERS.values(), TESTBED], self.home)
        make_placeholders(f"{self.home}/fixed/root", (self._mounts() | folders).items())
        self.show_in_tmp(f"{self.home}/server")

    def writable(self, own: str) -> tuple[str, ...]:
        """For the server or a run, whose `OWN_FOLDERS` lie in `own`."""
        return *(f"{own}/{name}" for name in OWN_FOLDERS), *([self.output] if self.output else [])

    def show_in_tmp(self, own: str) -> None:
        """An interpreter under /tmp must stay in view."""
        make_placeholders(own, (mount for mount in self.shown.items() if mount[0].startswith("/tmp/")))

    def view(self, own: str) -> View:
        if self.is_hurried:
            as_they_are = {path: path for path in (own, *self.shown)}
            return View({"/tmp": f"{own}/tmp", "/dev/shm": f"{own}/shm"} | as_they_are, {self.process_list: "/proc"})
        mounts = self._mounts() | {own: own}
        names = {host: path for path, host in mounts.items() if host not in mounts and not is_inside(host, self.shown)}
        folders = {"": f"{self.home}/fixed/root"} | {path: f"{own}/{name}" for name, path in OWN_FOLDERS.items()}
        return View(mounts, names | {self.process_list: "/proc"}).with_mounts(folders)

    def variables(self) -> dict[str, str]:
        """They tell the server where its runs will find their tree and their temporary folder."""
        if not self.is_hurried:
            return {"MENDGYM_TREE": TREE, "MENDGYM_TMP": "/tmp"}
        return {
            "MENDGYM_TREE": f"{self.runs}/work",
            "MENDGYM_TMP": f"{self.runs}/tmp",
            "TMPDIR": f"{self.home}/server/tmp",
        }

    def covers(self, paths: Sequence[str]) -> dict[str, str]:
        """For each of the host's paths that is there, something empty to show in its place."""
        present = (path.rstrip("/") for path in paths if os.path.exists(path))
        return {path: f"{self.home}/fixed/empty" if os.path.isdir(path) else os.devnull for path in present}

    def rules_for_server(self, version: int) -> Ruleset:
        """They must allow all that any run's will."""
        rules = Ruleset(walls_of_version=version)
        rules.allow_reading([*self.shown.values(), f"{self.home}/fixed", self.layers])
        rules.allow_writing([*_DEVICES, self.runs, *self.writable(f"{self.home}/server")])
        return rules

    def rules_for_run(self, hidden: Iterable[str], layers: Iterable[str]) -> Ruleset:
        rules = Ruleset()
        rules.allow_reading([*self.shown.values(), *layers], but={*map(os.path.realpath, hidden)})
        rules.allow_reading([f"{self.home}/fixed"])
        rules.allow_writing([*_DEVICES, *self.writable(self.runs)])
        return rules

    def _mounts(self) -> dict[str, str]:
        mounts = {path: path for path in (*_DEVICES, *_THROUGH_THE_WARDEN)} | dict(self.shown)
        mounts["/mendgym/stamps.json"] = self.stamps
        return mounts | ({OUTPUT: self.output} if self.output else {})
