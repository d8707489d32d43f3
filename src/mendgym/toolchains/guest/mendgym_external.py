"""What the programs that run Node's, Go's, Rust's and Java's tests have in common."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, List, Mapping, Optional, Set

import mendgym_report
from mendgym_launch import take_stdin

# Threads count towards the limit on processes, and other runs want cores too.
JOBS = str(min(4, os.cpu_count() or 1))
_MANY_TESTS = 50


class Runner(ABC):
    """Runs units of tests: files, packages or Cargo's targets. A test's id is its unit's, "::", and its name."""

    warm_files: str
    """A pattern for the paths that `warm` makes and that are kept."""
    restarts_quickly = False
    """Whether it pays to run a few tests of a large unit ahead of the whole."""

    def __init__(self) -> None:
        self.job: Dict[str, Any] = json.loads(take_stdin())
        self.root: str = self.job.get("root") or "."
        self.status = 0
        self._passed: Set[str] = set()
        self._failed: Set[str] = set()

    @abstractmethod
    def warm(self) -> None:
        """Build the dependencies. Other commits use the result, so nothing of the project itself may be in it."""

    def precompile(self) -> None:  # noqa: B027
        """Compile the base tree for the targets. What matches `warm_files` is kept for this commit's runs."""

    @abstractmethod
    def units(self) -> List[str]: ...

    @abstractmethod
    def run(self, units: List[str]) -> None: ...

    def measure(self, units: List[str]) -> None:
        """Run each test or unit alone, and report the lines of the `measured` files that it reaches."""
        self.run(units)

    def main(self) -> int:
        if "setup" in self.job:
            with keeping(""):
                for command in self.job["setup"]:
                    subprocess.check_call(["sh", "-c", command], cwd=self.root)
            return 0
        if "warm" in self.job or "precompile" in self.job:
            with keeping(self.warm_files):
                (self.warm if "warm" in self.job else self.precompile)()
            return 0  # what did not build will show in the tests
        self.report = mendgym_report.open_report(self.job)
        if "measured" in self.job:
            self.measure(self.units())
        elif "only" in self.job:
            self._run_chosen(self.units())
        else:
            self._run_first_ones_first(self.units(), self.job["first"])
        self.report.send(finished=True)
        return self.status

    def _run_chosen(self, units: List[str]) -> None:
        """The second round finds the code compiled already."""
        self.run([unit for unit in units if self.chosen_in(unit)])
        failed = [test for test in self.job["only"] if test in self._failed]
        if failed and "then" in self.job:
            self.report.send(finished=True)
            self.report.send(again=True)
            self.job["only"] = [*failed, *self.job["then"]]
            self.run([unit for unit in units if self.chosen_in(unit)])

    def chosen_in(self, unit: str) -> List[str]:
        """If the job names the only tests to run, the names of those that are in the unit."""
        parts = (test.partition("::") for test in self.job.get("only", ()))
        return [name for holder, _, name in parts if holder == unit]

    def reach(self, name: str, lines: Mapping[str, Iterable[int]], started: float) -> None:
        """Report the lines that ran since the monotonic time `started`. Paths may be absolute."""
        relative = {os.path.relpath(path): numbers for path, numbers in lines.items()}
        measured = {path: relative[path] for path in self.job["measured"] if path in relative}
        self.report.reach(name, measured, time.monotonic() - started)

    def _run_first_ones_first(self, units: List[str], first: List[str]) -> None:
        holders = {test.partition("::")[0] for test in first}
        listed = self.job.get("listed", ())
        are_all = bool(listed) and set(listed) <= set(first)
        has_many = len(listed) > len(first) + _MANY_TESTS
        if self.restarts_quickly and (are_all or has_many) and holders and holders <= set(units):
            self.job["only"] = first
            self.run([unit for unit in units if unit in holders])
            self.job["only"] = []
            if are_all:
                return
            if not self._passed.intersection(first):
                self.report.send(stopped=True)
                return
        elif holders and holders < set(units):
            self.run([unit for unit in units if unit in holders])
            if not self._passed.intersection(first):
                self.report.send(stopped=True)
                return
            units = [unit for unit in units if unit not in holders]
        self.run(units)

    def call(self, argv: List[str], folder: Optional[str] = None) -> "subprocess.CompletedProcess[str]":
        """Both its streams are in `stdout`."""
        streams: Dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        try:
            done = subprocess.run(argv, cwd=folder, encoding="utf-8", errors="replace", **streams)
        except FileNotFoundError:
            sys.exit(f"{argv[0]} is not installed.")
        self.status = self.status or int(done.returncode != 0)
        return done

    def result(self, unit: str, name: str, status: str, message: str = "", aliases: Iterable[str] = ()) -> None:
        """Without a name, it is about the whole unit."""
        test_id = f"{unit}::{name}" if name else unit
        if status == "passed":
            self._passed.add(test_id)
        elif status == "failed":
            self._failed.add(test_id)
        self.report.result(test_id, status, message, [name, *aliases] if name else [])


def set_defaults(**variables: str) -> None:
    for name, value in variables.items():
        os.environ.setdefault(name, value)


def without_colours(printed: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", printed)


def folder_with(name: str, path: str) -> str:
    """The nearest folder at or above `path` that has a file of this name, or else the root."""
    while path and not os.path.isfile(os.path.join(path, name)):
        path = os.path.dirname(path)
    return os.path.normpath(path)


def source_files(ending: str, skipped: str) -> Iterator[str]:
    """The tree's files whose names end so, outside the folders whose names match the pattern `skipped`."""
    for above, folders, names in os.walk("."):
        folders[:] = sorted(name for name in folders if not re.fullmatch(skipped, name))
        yield from (os.path.join(above, name) for name in sorted(names) if name.endswith(ending))


def read(path: str) -> str:
    """Empty if there is no such file."""
    return Path(path).read_text(encoding="utf-8", errors="replace") if os.path.isfile(path) else ""


@contextmanager
def keeping(pattern: str) -> Iterator[None]:
    """Copy out the files that are written meanwhile, if their paths match."""
    with noting_writes() as written:
        yield
    for path in written:
        if re.match(pattern, path):
            copy_out(path)


@contextmanager
def noting_writes() -> Iterator[List[str]]:
    """A list that afterwards has the paths of the files that were written meanwhile."""
    before = _stamps()
    written: List[str] = []
    yield written
    written += [path for path, stamp in _stamps().items() if stamp != before.get(path)]


def copy_out(path: str, part: str = "") -> None:
    """To the same path in the build's output, or in a part of it."""
    copy = os.path.join(os.environ["MENDGYM_OUTPUT"], part, path)
    os.makedirs(os.path.dirname(copy), exist_ok=True)
    shutil.copy2(path, copy, follow_symlinks=False)


def _stamps() -> Dict[str, int]:
    paths = (os.path.join(above, name)[2:] for above, folders, names in os.walk(".") for name in (*folders, *names))
    return {path: os.lstat(path).st_mtime_ns for path in paths if os.path.isfile(path) or os.path.islink(path)}
