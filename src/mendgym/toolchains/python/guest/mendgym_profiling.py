"""Measure with the standard profiler which functions each test calls. It is cheaper than coverage.py."""

import cProfile
import dis
import inspect
import os
import time
from collections import defaultdict
from contextlib import suppress
from types import CodeType
from typing import Dict, List, Optional, Set, Tuple

import mendgym_report

Place = Tuple[str, int]

_PATIENCE_S, _SLOW_TEST_S = 3.0, 0.3
_FOR_DRAWING_S = 1.0


def _own_time() -> float:
    """A clock that stands still while this process waits for a core, so that a busy machine makes no test look slow."""
    with suppress(OSError), open("/proc/self/schedstat") as counts:
        return time.monotonic() - int(counts.read().split()[1]) / 1e9
    return time.monotonic()


def _file_of(test_id: str) -> str:
    return test_id.partition("::")[0] if "::" in test_id else test_id.rsplit(".", 2)[0]


class Profiler:
    """Used like `mendgym_coverage.Recorder`. A function is reported by its last line.

    Each test is reported once the next has begun, so a run that is cut off has still told most of what it saw.
    """

    def __init__(self, paths: List[str], report: mendgym_report.Report) -> None:
        self._paths = {os.path.realpath(path): path for path in paths}
        self._report = report
        self._profile = cProfile.Profile(subcalls=False, builtins=False)
        self._places: Dict[Tuple[str, int, str], Optional[Place]] = {}
        self._reached: Dict[str, Set[Place]] = defaultdict(set)
        self._seconds: Dict[str, float] = defaultdict(float)
        self.current, self._since = "", 0.0
        self._unreported = ""
        self._times_in: Dict[str, List[float]] = defaultdict(list)
        self._drawing: Set[str] = set()
        self._drawing_s = 0.0

    def wants(self, test_id: str, draws_examples: bool = False) -> bool:
        """Not if its file's tests have proved slow. They would never fit the budget of a verdict.

        Nor if it draws examples, as Hypothesis's tests do, and such tests have had their share of the run.
        """
        if draws_examples:
            self._drawing.add(test_id)
            if self._drawing_s > _FOR_DRAWING_S:
                return False
        times = self._times_in[_file_of(test_id)]
        return sum(times) <= max(_PATIENCE_S, _SLOW_TEST_S * len(times))

    def switch_to(self, test_id: str) -> None:
        self._profile.disable()
        if self.current:
            took_s = _own_time() - self._since
            self._seconds[self.current] += took_s
            self._times_in[_file_of(self.current)].append(took_s)
            self._drawing_s += took_s if self.current in self._drawing else 0
            codes = (entry.code for entry in self._profile.getstats() if isinstance(entry.code, CodeType))
            self._reached[self.current].update(filter(None, map(self._place_of, codes)))
            self._profile.clear()
        if test_id and not self.current:  # a test begins, and not a fixture inside it
            self.send(self._report)
            self._unreported = test_id
        self.current, self._since = test_id, _own_time()
        if test_id:
            self._profile.enable()

    def credit(self, test_id: str, others: List[str]) -> None:
        """Count for the test whatever has run under these other names, too."""
        for name in others:
            self._reached[test_id] |= self._reached.get(name, set())
            self._seconds[test_id] += self._seconds.get(name, 0.0)

    def send(self, report: mendgym_report.Report) -> None:
        test, self._unreported = self._unreported, ""
        if test:
            lines: Dict[str, List[int]] = defaultdict(list)
            for path, line in self._reached.pop(test, ()):
                lines[path].append(line)
            report.reach(test, lines, self._seconds.pop(test, 0.0))

    def _place_of(self, code: CodeType) -> Optional[Place]:
        """None for a function of another file, and for the body of a module or a class."""
        key = code.co_filename, code.co_firstlineno, code.co_name
        if key not in self._places:
            path = self._paths.get(os.path.realpath(code.co_filename))
            self._places[key] = None
            if path and code.co_flags & inspect.CO_OPTIMIZED:
                self._places[key] = path, max(line or 0 for _, line in dis.findlinestarts(code))
        return self._places[key]
