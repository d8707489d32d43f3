"""Run unittest, or a runner built on it such as Django's, and report each test."""

import os
import runpy
import sys
import unittest
from typing import Any, Iterator, List, Set

import mendgym_modules
import mendgym_report
from mendgym_coverage import AnyRecorder, recorder_for

_STATUSES = {
    "addSuccess": "passed", "addFailure": "failed", "addError": "error", "addSkip": "skipped",
    "addExpectedFailure": "xfailed", "addUnexpectedSuccess": "failed", "addSubTest": "failed",
}  # fmt: skip


def _aliases(test: Any) -> List[str]:
    """SWE-bench names a test by what the verbose log showed, which depends on the Python version and the docstring."""
    owner, _, name = test.id().rpartition(".")
    return [f"{name} ({owner})", f"{name} ({owner}.{name})", *filter(None, [test.shortDescription()])]


def _hook(report: mendgym_report.Report, first: mendgym_report.FirstTests, method: str) -> None:
    original = getattr(unittest.TestResult, method)

    def record(result: Any, test: Any, *details: Any) -> None:
        original(result, test, *details)
        detail = details[-1] if details else ""
        # Tests of test tools run suites of their own, inside a test.
        if result is not _outermost[0] or detail is None or (method == "addSkip" and hasattr(test, "test_case")):
            return
        message = result._exc_info_to_string(detail, test) if isinstance(detail, tuple) else str(detail)
        report.result(test.id(), _STATUSES[method], message, _aliases(test))
        first.note(test.id(), _STATUSES[method])
        report.check()

    setattr(unittest.TestResult, method, record)


def _run_first(first: mendgym_report.FirstTests) -> None:
    run = unittest.TextTestRunner.run

    class Reordered(unittest.TestSuite):
        _cleanup = False

        def __iter__(self) -> Iterator[Any]:
            for test in super().__iter__():
                if first.all_failed():
                    return
                yield test

    def run_reordered(runner: Any, suite: Any) -> Any:
        tests = list(_flat(suite)) if _outermost[0] is None else []
        if all(isinstance(test, unittest.TestCase) for test in tests):
            ids = first.among({test.id(): _aliases(test) for test in tests}) if tests else set()
            if ids:
                suite = Reordered(sorted(tests, key=lambda test: test.id() not in ids))
        return run(runner, suite)

    unittest.TextTestRunner.run = run_reordered  # type: ignore[method-assign, assignment]


def _run_only(chosen: Set[str]) -> None:
    run = unittest.TextTestRunner.run

    def run_chosen(runner: Any, suite: Any) -> Any:
        if _outermost[0] is None:
            tests = (test for test in _flat(suite) if not isinstance(test, unittest.TestCase) or test.id() in chosen)
            suite = unittest.TestSuite(tests)
        return run(runner, suite)

    unittest.TextTestRunner.run = run_chosen  # type: ignore[method-assign, assignment]


def _measure_each(recorder: AnyRecorder) -> None:
    call = unittest.TestCase.__call__

    def measured(test: Any, *arguments: Any, **options: Any) -> Any:
        if not recorder.wants(test.id()):
            return None
        recorder.switch_to(test.id())
        try:
            return call(test, *arguments, **options)
        finally:
            recorder.switch_to("")

    unittest.TestCase.__call__ = measured  # type: ignore[method-assign, assignment]


def _flat(suite: Any) -> Iterator[Any]:
    """Any other kind of suite may run its tests in its own way, and stays whole."""
    if type(suite) is unittest.TestSuite:
        for test in suite:
            yield from _flat(test)
    else:
        yield suite


_outermost: List[Any] = [None]


def _start_run(result: Any) -> None:
    _outermost[0] = _outermost[0] or result


def _stop_run(result: Any) -> None:
    if result is _outermost[0]:
        _outermost[0] = None


def main() -> None:
    job, report = mendgym_report.start()
    first, workspace = mendgym_report.FirstTests(report, job["first"]), os.getcwd()
    _run_first(first)
    recorder = recorder_for(job, report)
    if recorder:
        _measure_each(recorder)
    if "only" in job:
        _run_only(set(job["only"]))
    for method in _STATUSES:
        _hook(report, first, method)
    unittest.TestResult.startTestRun = _start_run  # type: ignore[method-assign, assignment]
    unittest.TestResult.stopTestRun = _stop_run  # type: ignore[method-assign, assignment]
    report.watch(unittest, unittest.TestCase, unittest.TestResult, unittest.TextTestResult, unittest.TestSuite)
    report.watch(unittest.case, unittest.case._Outcome)  # type: ignore[attr-defined]
    sys.argv = [*(job["command"] or ["unittest"]), *job["targets"]]
    try:
        if job["command"]:
            sys.path.insert(0, os.path.dirname(os.path.abspath(sys.argv[0])))
            runpy.run_path(os.path.abspath(sys.argv[0]), run_name="__main__")
        else:
            unittest.main(module=None)
    finally:
        if recorder:
            recorder.send(report)
        report.check()
        mendgym_modules.report_loaded(report, workspace, job.get("is_preloaded", False))
        report.send(finished=_outermost[0] is None)


if __name__ == "__main__":
    main()
