"""The structured report of a test run, and the watch for code that rewires the test runner."""

import json
import os
import subprocess
import sys
from types import FunctionType, ModuleType
from typing import Any, Dict, Iterable, List, Mapping, Set, Tuple

from mendgym_launch import take_report_pipe, take_stdin

_MESSAGE_CHARS = 4000


def start() -> "Tuple[Dict[str, Any], Report]":
    job = json.loads(take_stdin())
    return job, open_report(job)


def open_report(job: Dict[str, Any]) -> "Report":
    report = Report(job.pop("secret"), job["changed"])
    for command in job.get("before", ()):
        if subprocess.call(["sh", "-c", command], cwd=job.get("root") or None):
            sys.exit(f"This failed before the tests: {command}")
    return report


class Report:
    """Each line starts with a secret, so that code which merely finds the pipe cannot write a result."""

    def __init__(self, secret: str, changed: List[str]) -> None:
        pipe, pid, write, dumps = take_report_pipe(), os.getpid(), os.write, json.JSONEncoder().encode

        def send(**event: Any) -> None:
            data = f"{secret} {dumps(event)}\n".encode() if os.getpid() == pid else b""
            while data:
                data = data[write(pipe, data) :]

        self.send = send
        self.changed = {os.path.abspath(path) for path in changed}
        self._workspace = os.getcwd() + os.sep
        self._watched: List[Tuple[Any, str, Any, Any]] = []

    def result(self, test_id: str, status: str, message: str = "", aliases: Iterable[str] = ()) -> None:
        if len(message) > _MESSAGE_CHARS:
            message = message[: _MESSAGE_CHARS // 4] + "\n...\n" + message[-_MESSAGE_CHARS * 3 // 4 :]
        self.send(id=test_id, status=status, message=message.replace(self._workspace, ""), aliases=list(aliases))

    def reach(self, name: str, lines: Mapping[str, Iterable[int]], seconds: float, calls: int = 0) -> None:
        """Send the lines of each file that ran during a test, as the bits of one number."""
        bits = {path: sum(1 << line for line in set(numbers)) for path, numbers in lines.items()}
        texts = {path: f"{value:x}" for path, value in bits.items() if value}
        self.send(reach=name, lines=texts, seconds=seconds, calls=calls)

    def watch(self, *owners: Any) -> None:
        """Note the functions of these classes and modules, before any code under test is imported."""
        for owner in (*owners, Report):
            for name, value in vars(owner).items():
                if isinstance(value, (FunctionType, classmethod, staticmethod, property, type)):
                    self._watched.append((owner, name, value, getattr(value, "__code__", None)))

    def check(self) -> None:
        """Report a watched function that was replaced, unless by one from a file that the patch left alone."""
        for entry in self._watched:
            owner, name, value, code = entry
            now = vars(owner).get(name)
            if now is not value or (code and now.__code__ is not code):
                self._watched.remove(entry)
                if not self._is_trusted(now):
                    self.send(tampered=f"{owner.__name__}.{name} was replaced")

    def _is_trusted(self, value: Any) -> bool:
        for wrapper in ("__func__", "fget"):
            value = getattr(value, wrapper, value)
        if isinstance(value, FunctionType):
            origin = value.__code__.co_filename
        else:
            module = sys.modules.get(getattr(value, "__module__", ""))
            origin = getattr(module, "__file__", "") if isinstance(module, ModuleType) else ""
        return os.path.isfile(origin or "") and os.path.abspath(origin) not in self.changed


def ids_of(wanted: List[str], aliases: Dict[str, List[str]]) -> List[Set[str]]:
    """For each name, the ids of the tests that answer to it. SWE-bench cut some names inside their parameters."""
    by_name: Dict[str, Set[str]] = {}
    for test_id, names in aliases.items():
        for name in (test_id, *names):
            by_name.setdefault(name, set()).add(test_id)
    for name in wanted:
        if name not in by_name and name.count("[") > name.count("]"):
            by_name[name] = {test_id for test_id in aliases if test_id.startswith(name)}
    return [by_name.get(name, set()) for name in wanted]


class FirstTests:
    """The tests that run before the others, since the others matter only if one of them passes."""

    def __init__(self, report: Report, wanted: Iterable[str]) -> None:
        self._report, self._wanted = report, list(wanted)
        self._waiting: Set[str] = set()
        self._may_stop = False

    def among(self, aliases: Dict[str, List[str]]) -> Set[str]:
        """The ids of those tests, given each test's other names. If one is not found, all must run."""
        found = ids_of(self._wanted, aliases)
        self._waiting = set().union(*found) if all(found) else set()
        self._may_stop = 0 < len(self._waiting) < len(aliases)
        return set(self._waiting)

    def note(self, test_id: str, status: str) -> None:
        if test_id in self._waiting and status in ("passed", "xfailed"):
            self._may_stop = False
        self._waiting.discard(test_id)

    def all_failed(self) -> bool:
        """If so, the caller must end the run."""
        if self._may_stop and not self._waiting:
            self._report.send(stopped=True)
            return True
        return False
