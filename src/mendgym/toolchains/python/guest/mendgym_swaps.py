"""Collect pytest's tests once. Then for each swap: fork, give some functions new code, and run some of the tests."""

import __future__

import gc
import json
import os
import select
import signal
import sys
import time
from collections import defaultdict
from types import CodeType, FunctionType
from typing import Any, Dict, Iterator, List, Optional, Tuple

import mendgym_report
import pytest
from mendgym_process import fork, kill
from mendgym_pytest import run_pytest, status_of
from mendgym_trials import Only

_WALL_FACTOR = 5  # a swap's limit is on its CPU time, which a busy machine does not stretch
_LAZY_ANNOTATIONS = getattr(getattr(__future__, "annotations", None), "compiler_flag", 0)


class CannotSwapError(Exception):
    """Giving the live functions new code would not be the same as importing the changed file."""


class Swapper:
    def __init__(self, report: mendgym_report.Report, swaps: List[Any]) -> None:
        self._report, self._swaps = report, swaps
        self._functions: Dict[str, List[FunctionType]] = defaultdict(list)
        self._results: Dict[str, Tuple[str, str, str]] = {}

    def pytest_runtest_logreport(self, report: Any) -> None:
        status = status_of(report)
        if status and self._results.get(report.nodeid, ("", "passed"))[1] == "passed":
            self._results[report.nodeid] = report.nodeid, status, str(report.longrepr or "")

    @pytest.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
    def pytest_runtestloop(self, session: Any) -> bool:
        for found in gc.get_objects():
            if type(found) is FunctionType:
                self._functions[found.__code__.co_filename].append(found)
        if hasattr(gc, "freeze"):
            gc.freeze()
        for number, (functions, tests, timeout_s, enough) in enumerate(self._swaps):
            chosen = set(tests)
            items = [item for item in session.items if item.nodeid in chosen]
            try:
                replacements = [pair for function in functions for pair in self._replacements(*function)]
            except (CannotSwapError, SyntaxError, ValueError, Warning):
                continue
            if len(items) >= len(chosen):
                self._report.send(swap=number, **self._in_fork(replacements, items, timeout_s, enough))
        return True

    def _replacements(
        self, path: str, name: str, owner: str, first_line: int, last_line: int, source: str
    ) -> List[Tuple[FunctionType, CodeType]]:
        """The live functions that were made from these lines, each with its new code."""
        in_file = self._functions[os.path.abspath(path)]
        live = [function for function in in_file if first_line <= function.__code__.co_firstlineno <= last_line]
        if not live or any(function.__code__.co_name != name for function in live):  # a closure would stay as it was
            raise CannotSwapError
        old = live[0].__code__
        opening = f"class {owner}:\n" if owner else "if True:\n" if source[:1].isspace() else ""
        module = compile(opening + source, old.co_filename, "exec", old.co_flags & _LAZY_ANNOTATIONS, dont_inherit=True)
        new = [code for code in _code_in(module) if code.co_name == name]
        if len(new) != 1 or (new[0].co_freevars, new[0].co_flags) != (old.co_freevars, old.co_flags):
            raise CannotSwapError
        return [(function, new[0]) for function in live]

    def _in_fork(self, replacements: List[Any], items: List[Any], timeout_s: float, enough: int) -> Dict[str, Any]:
        """The tests' results, which are None if the fork did not get to its end."""
        reading, writing = os.pipe()

        def run() -> int:
            os.setpgid(0, 0)
            signal.setitimer(signal.ITIMER_PROF, timeout_s)
            for function, code in replacements:
                function.__code__ = code
            for item, following in zip(items, [*items[1:], None]):
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
                if sum(status in ("failed", "error") for _, status, _ in self._results.values()) >= enough:
                    break
            with open(writing, "w") as pipe:
                print(json.dumps(list(self._results.values())), file=pipe)
            return 0

        child = fork(run)
        os.close(writing)
        line = _read_line(reading, time.monotonic() + _WALL_FACTOR * timeout_s)
        os.close(reading)
        kill(-child)
        os.kill(child, signal.SIGKILL)
        status = os.waitpid(child, 0)[1]
        timed_out = line is None or (os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGPROF)
        return {"results": json.loads(line) if line else None, "timed_out": timed_out}


def _read_line(pipe: int, deadline: float) -> Optional[bytes]:
    """Empty if the pipe closes first, and None if the time is up."""
    line = b""
    while not line.endswith(b"\n"):
        if not select.select([pipe], [], [], max(0.0, deadline - time.monotonic()))[0]:
            return None
        chunk = os.read(pipe, 1 << 16)
        if not chunk:
            return b""
        line += chunk
    return line


def _code_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _code_in(constant)


def main() -> int:
    job, report = mendgym_report.start()
    return run_pytest(job, [Only(job), Swapper(report, job["swaps"])])


if __name__ == "__main__":
    sys.exit(main())
