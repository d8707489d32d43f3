"""Run pytest and report each test."""

import inspect
import os
import sys
import unittest
from typing import Any, List

import mendgym_report
import pytest
from _pytest import outcomes, python, reports, runner


class Reporter:
    def __init__(self, report: mendgym_report.Report, trusted: List[str]) -> None:
        self._report = report
        self._suspects = report.changed - {os.path.abspath(path) for path in trusted}

    def pytest_plugin_registered(self, plugin: Any) -> None:
        module = plugin if inspect.ismodule(plugin) else sys.modules.get(type(plugin).__module__)
        origin = getattr(module, "__file__", "")
        if origin in self._suspects:
            self._report.send(tampered=f"{os.path.relpath(origin)} acts as a pytest plugin")

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._report.result(report.nodeid, "error" if report.failed else "skipped", str(report.longrepr))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            status = "failed" if report.when == "call" else "error"
        elif report.skipped:
            status = "xfailed" if hasattr(report, "wasxfail") else "skipped"
        else:
            status = "passed"
        is_subtest = hasattr(report, "context")
        if report.failed or (not is_subtest and (report.skipped or report.when == "call")):
            self._report.result(report.nodeid, status, str(report.longrepr or ""))
        if report.when == "call":
            self._report.check()


def main() -> int:
    job, report = mendgym_report.start()
    report.watch(pytest, outcomes, python, runner, python.Function, runner.CallInfo, Reporter, unittest.TestCase)
    report.watch(reports.TestReport, reports.BaseReport)
    arguments = ["-q", "--tb=short", "--color=no", "--continue-on-collection-errors", "--rootdir", os.getcwd()]
    # A target that does not exist would stop pytest before it ran the others.
    targets = [target for target in job["targets"] if os.path.exists(target.partition("::")[0])] or job["targets"]
    status = int(
        pytest.main([*arguments, *job["command"], "--maxfail=0", *targets], plugins=[Reporter(report, job["trusted"])])
    )
    report.check()
    report.send(finished=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
