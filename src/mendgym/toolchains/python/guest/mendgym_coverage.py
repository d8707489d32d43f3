"""Measure with coverage.py which lines each test reaches."""

import cProfile
import os
import random
import re
import time
from collections import Counter, defaultdict
from typing import Any, Dict, List, Optional, Union

import mendgym_report
from mendgym_profiling import Profiler


class Recorder:
    """It records from the moment that it is made. What runs outside any test goes under the empty name."""

    def __init__(self, paths: List[str]) -> None:
        import coverage  # type: ignore[import-not-found, unused-ignore]

        os.environ["COVERAGE_CORE"] = "ctrace"  # the newer core cannot tell tests apart
        patterns = [re.sub(r"[][*]", "?", os.path.abspath(path)) for path in paths]
        self._paths = {os.path.realpath(path): path for path in paths}
        self._coverage = coverage.Coverage(data_file=None, config_file=False, include=patterns)
        self._profile = cProfile.Profile(subcalls=False, builtins=False)
        self._seconds: Dict[str, float] = defaultdict(float, {"": 0.0})
        self._calls: Dict[str, int] = Counter()
        self.current, self._since = "", time.monotonic()
        self._credited: Dict[str, List[str]] = {}
        self._coverage.start()

    def wants(self, test_id: str, draws_examples: bool = False) -> bool:
        return True

    def switch_to(self, test_id: str) -> None:
        self._profile.disable()
        self._seconds[self.current] += time.monotonic() - self._since
        own = (entry for entry in self._profile.getstats() if getattr(entry.code, "co_filename", "") in self._paths)
        self._calls[self.current] += sum(entry.callcount for entry in own)
        self._profile.clear()
        self._coverage.switch_context(test_id)
        self.current, self._since = test_id, time.monotonic()
        if test_id:
            random.seed(0)  # so that a test which draws its input reaches the same lines each time
            self._profile.enable()

    def credit(self, test_id: str, others: List[str]) -> None:
        """Count for the test whatever runs under these other names, too."""
        self._credited[test_id] = others

    def send(self, report: mendgym_report.Report) -> None:
        self._coverage.stop()
        data = self._coverage.get_data()
        reached: Dict[str, Dict[str, List[int]]] = defaultdict(lambda: defaultdict(list))
        for real_path, path in self._paths.items():
            for line, tests in data.contexts_by_lineno(real_path).items():
                for test in tests:
                    reached[test][path].append(line)
        for test in list(self._seconds):
            names = [test, *(name for name in self._credited.get(test, ()) if name in self._seconds)]
            paths = {path for name in names for path in reached[name]}
            lines = {path: [line for name in names for line in reached[name].get(path, ())] for path in paths}
            report.reach(test, lines, sum(self._seconds[name] for name in names), self._calls[test])


AnyRecorder = Union[Recorder, Profiler]


def recorder_for(job: Dict[str, Any], report: mendgym_report.Report) -> Optional[AnyRecorder]:
    if "measured" not in job:
        return None
    return Profiler(job["measured"], report) if job.get("by_function") else Recorder(job["measured"])
