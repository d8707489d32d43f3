"""Read what one run of `go test -json` printed."""

import json
import re
from collections import defaultdict
from typing import Dict, List, Set

_STATUSES = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_OWN_LINE = re.compile(r"(?m)^(=== |\s*--- (PASS|FAIL|SKIP): ).*\n")
_START = re.compile(r"(?m)=== RUN   (\S+)$")
_END = re.compile(r"(?m)--- (PASS|FAIL|SKIP): (\S+) \(\d+\.\d+s\)$")


class Events:
    def __init__(self, output: str) -> None:
        self.started: List[str] = []
        self.paused: Set[str] = set()
        self.ended: Dict[str, str] = {}
        self._printed: Dict[str, str] = defaultdict(str)
        events = [_event(line) for line in output.split("\n")]
        for event in events:
            self._add(event)
        printed = "".join(event.get("Output", "") for event in events)
        if not any(event.get("Action") == "start" for event in events):
            self._add_missed(printed)
        has_panicked = bool(self.started) and "panic: " in printed
        self.is_cut_short = has_panicked or any(test not in self.ended for test in self.started)

    def printed_by(self, test: str) -> str:
        """Without Go's own lines. The empty name stands for what was printed outside any test."""
        return _OWN_LINE.sub("", self._printed.get(test, "")).rstrip()

    def _add(self, event: Dict[str, str]) -> None:
        test, action = event.get("Test", ""), event.get("Action", "")
        if test and test not in self._printed:
            self.started.append(test)
        self._printed[test] += event.get("Output", "")
        if action == "pause":
            self.paused.add(test)
        elif action == "cont":
            self.paused.discard(test)
        elif test and action in _STATUSES and self.ended.get(test) != "failed":
            self.ended[test] = _STATUSES[action]

    def _add_missed(self, printed: str) -> None:
        """Up to Go 1.19, which has no "start" event, a test's start or end is missed if it follows an unended line."""
        for test in _START.findall(printed):
            self._add({"Test": test, "Action": "run"})
        for word, test in _END.findall(printed):
            if test in self._printed and test not in self.ended:
                self._add({"Test": test, "Action": word.lower()})


def _event(line: str) -> Dict[str, str]:
    """The compiler's own lines, and one that another process has cut into, are only output."""
    try:
        return {key: str(value) for key, value in json.loads(line).items()}
    except (ValueError, AttributeError, RecursionError):
        return {"Output": line + "\n"}
