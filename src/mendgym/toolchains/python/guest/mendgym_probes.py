"""Load the tests once. Then for each probe: fork, replace one input, run one test, and report what it saw."""

import gc
import json
import os
import random
import runpy
import select
import signal
import sys
import time
import unittest
from functools import partial
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional

import mendgym_report
from mendgym_instrument import instrument_tests
from mendgym_observer import Observer, raised
from mendgym_process import fork, kill
from mendgym_renaming import OwnNames
from mendgym_watching import LineWatch, trace

_WALL_FACTOR = 5  # a probe's limit is on its CPU time, which a busy machine does not stretch
_MOST_UNFINISHED = 3
_encode, _cpu_time = json.JSONEncoder().encode, time.process_time  # a test may replace these


class Test(NamedTuple):
    function: Any
    aliases: List[str]
    run: Callable[[], List[type]]
    """Returns the types of the exceptions that ended it."""


class Prober:
    def __init__(self, job: Dict[str, Any], report: mendgym_report.Report) -> None:
        self._job, self._report, self._observer = job, report, Observer()
        self._wanted = [probe[0] for probe in job["probes"]]
        self._slept_s = 0.0
        time.sleep = partial(self._sleep, time.sleep)
        instrument_tests(self._observer, job["modules"], self._wanted)

    def _sleep(self, sleep: Callable[[float], None], seconds: float) -> None:
        sleep(seconds)
        self._slept_s += seconds

    def _spent_s(self) -> float:
        """Sleep counts towards what a probe costs, as CPU time does."""
        return _cpu_time() + self._slept_s

    def run_and_exit(self, tests: Dict[str, Test]) -> None:
        """Run each probe whose test was found. The runner's own ending would only take time."""
        if hasattr(gc, "freeze"):
            gc.freeze()
        unfinished, aliases = 0, {test_id: test.aliases for test_id, test in tests.items()}
        for number, ids in enumerate(mendgym_report.ids_of(self._wanted, aliases)):
            if ids and unfinished < _MOST_UNFINISHED:
                seen = self._in_fork(tests[min(ids)], *self._job["probes"][number][1:])
                unfinished += seen is None
                self._report.send(probe=number, seen=seen)
        os._exit(0)

    def _in_fork(self, test: Test, old: str, new: str, is_inside: bool) -> Any:
        """What the test saw, or None if it did not get to its end."""
        reading, writing = os.pipe()

        def run() -> int:
            os.setpgid(0, 0)
            signal.setitimer(signal.ITIMER_PROF, self._job["probe_s"])
            seen = self._observe(test, old, new, is_inside)
            with open(writing, "w") as pipe:
                print(_encode(seen), file=pipe)
            return 0

        child = fork(run)
        os.close(writing)
        seen = _read_json(reading, time.monotonic() + _WALL_FACTOR * self._job["probe_s"])
        os.close(reading)
        kill(-child)
        kill(child)
        os.waitpid(child, 0)
        return seen

    def _observe(self, test: Test, old: str, new: str, is_inside: bool) -> Dict[str, Any]:
        observer, started, names = self._observer, self._spent_s(), OwnNames(test.function)
        if not is_inside:
            names.replace(old, new)
        observer.start(old, new, is_inside)
        observer.literal(names.words())
        random.seed(0)
        watch = LineWatch(self._job["watched"], observer)
        trace(watch, self._job["functions"] if is_inside else [], observer)
        errors = test.run()
        sys.settrace(None)
        return {
            "answers": observer.answers,
            "checks": observer.checks,
            "inputs": list(observer.inputs),
            "ending": raised(errors[0]) if errors else "ends well",
            "ran_watched": watch.has_run,
            "seconds": self._spent_s() - started,
        }


def _read_json(pipe: int, deadline: float) -> Any:
    """One line's value. None if the pipe closes first, or the time is up."""
    line = b""
    while not line.endswith(b"\n"):
        is_ready = select.select([pipe], [], [], max(0.0, deadline - time.monotonic()))[0]
        chunk = os.read(pipe, 1 << 16) if is_ready else b""
        if not chunk:
            return None
        line += chunk
    return json.loads(line.decode())


def probe_with_pytest(job: Dict[str, Any], prober: Prober) -> None:
    import pytest
    from mendgym_pytest import aliases, run_pytest
    from mendgym_trials import InOrder

    errors: List[type] = []

    def runnable(item: Any) -> Test:
        def run() -> List[type]:
            item.repr_failure = item._repr_failure_py = lambda *_, **__: "failed"  # pytest's own way is slow
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
            return errors

        return Test(getattr(item, "function", None), aliases(item.nodeid), run)

    class Probing(InOrder):  # type: ignore[misc, unused-ignore]
        @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
        def pytest_runtest_makereport(self, call: Any) -> Iterator[None]:
            yield
            if call.excinfo:
                errors.append(call.excinfo.type)

        @pytest.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
        def pytest_runtestloop(self, session: Any) -> None:
            prober.run_and_exit({item.nodeid: runnable(item) for item in session.items})

    run_pytest(job, [Probing()], "--assert=plain")


def probe_with_unittest(job: Dict[str, Any], prober: Prober) -> None:
    from mendgym_unittest import _aliases, _flat

    run_suite = unittest.TextTestRunner.run

    def runnable(case: unittest.TestCase) -> Test:
        return Test(getattr(case, case._testMethodName, None), _aliases(case), lambda: _Case(case).run())

    def run_probes(runner: Any, suite: Any) -> None:
        unittest.TextTestRunner.run = run_suite  # type: ignore[method-assign]  # a test may run a suite of its own
        cases = [test for test in _flat(suite) if isinstance(test, unittest.TestCase)]
        prober.run_and_exit({case.id(): runnable(case) for case in cases})

    unittest.TextTestRunner.run = run_probes  # type: ignore[method-assign, assignment]
    sys.argv = [*(job["command"] or ["unittest"]), *job["targets"]]
    if job["command"]:
        sys.path.insert(0, os.path.dirname(os.path.abspath(sys.argv[0])))
        runpy.run_path(os.path.abspath(sys.argv[0]), run_name="__main__")
    else:
        unittest.main(module=None)


class _Case(unittest.TestResult):
    """One test of unittest's, with the set-up of its class and its module."""

    def __init__(self, case: unittest.TestCase) -> None:
        super().__init__()
        self._case = case
        self._raised: List[type] = []

    def run(self) -> List[type]:
        unittest.TestSuite([self._case]).run(self)
        return self._raised

    def addError(self, test: Any, error: Any) -> None:  # noqa: N802
        self._raised.append(error[0])

    def addFailure(self, test: Any, error: Any) -> None:  # noqa: N802
        self._raised.append(error[0])

    def addSubTest(self, test: Any, subtest: Any, error: Optional[Any]) -> None:  # noqa: N802
        if error:
            self._raised.append(error[0])


def main() -> None:
    job, report = mendgym_report.start()
    probe = probe_with_pytest if job["runner"] == "pytest" else probe_with_unittest
    probe(job, Prober(job, report))


if __name__ == "__main__":
    main()
