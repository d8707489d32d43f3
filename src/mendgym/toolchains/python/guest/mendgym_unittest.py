"""Run unittest, or a runner built on it such as Django's, and report each test."""

import os
import runpy
import sys
import unittest
from typing import Any, List

import mendgym_report

_STATUSES = {
    "addSuccess": "passed", "addFailure": "failed", "addError": "error", "addSkip": "skipped",
    "addExpectedFailure": "xfailed", "addUnexpectedSuccess": "failed", "addSubTest": "failed",
}  # fmt: skip


def _aliases(test: Any) -> List[str]:
    """SWE-bench names a test by what the verbose log showed, which depends on the Python version and the docstring."""
    owner, _, name = test.id().rpartition(".")
    return [f"{name} ({owner})", f"{name} ({owner}.{name})", *filter(None, [test.shortDescription()])]


def _hook(report: mendgym_report.Report, method: str) -> None:
    original = getattr(unittest.TestResult, method)

    def record(result: Any, test: Any, *details: Any) -> None:
        original(result, test, *details)
        detail = details[-1] if details else ""
        # Tests of test tools run suites of their own, inside a test.
        if result is not _outermost[0] or detail is None or (method == "addSkip" and hasattr(test, "test_case")):
            return
        message = result._exc_info_to_string(detail, test) if isinstance(detail, tuple) else str(detail)
        report.result(test.id(), _STATUSES[method], message, _aliases(test))
        report.check()

    setattr(unittest.TestResult, method, record)


_outermost: List[Any] = [None]


def _start_run(result: Any) -> None:
    _outermost[0] = _outermost[0] or result


def _stop_run(result: Any) -> None:
    if result is _outermost[0]:
        _outermost[0] = None


def main() -> None:
    job, report = mendgym_report.start()
    for method in _STATUSES:
        _hook(report, method)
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
        report.check()
        report.send(finished=_outermost[0] is None)


if __name__ == "__main__":
    main()
