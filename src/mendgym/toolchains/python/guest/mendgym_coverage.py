"""Measure with coverage.py which lines each test reaches."""

import os
import re
import time
from collections import defaultdict
from typing import Dict, List

import mendgym_report


class Recorder:
    """It records from the moment that it is made. What runs outside any test goes under the empty name."""

    def __init__(self, paths: List[str]) -> None:
        import coverage

        os.environ["COVERAGE_CORE"] = "ctrace"  # the newer core cannot tell tests apart
        patterns = [re.sub(r"[][*]", "?", os.path.abspath(path)) for path in paths]
        self._paths = {path: os.path.realpath(path) for path in paths}
        self._coverage = coverage.Coverage(data_file=None, config_file=False, include=patterns)
        self._seconds = {"": 0.0}
        self._test, self._since = "", time.monotonic()
        self._coverage.start()

    def switch_to(self, test_id: str) -> None:
        self._seconds[self._test] = self._seconds.get(self._test, 0.0) + time.monotonic() - self._since
        self._coverage.switch_context(test_id)
        self._test, self._since = test_id, time.monotonic()

    def send(self, report: mendgym_report.Report) -> None:
        self._coverage.stop()
        data = self._coverage.get_data()
        reached: Dict[str, Dict[str, List[int]]] = defaultdict(lambda: defaultdict(list))
        for path, real_path in self._paths.items():
            for line, tests in data.contexts_by_lineno(real_path).items():
                for test in tests:
                    reached[test][path].append(line)
        for test, seconds in self._seconds.items():
            report.reach(test, reached[test], seconds)
