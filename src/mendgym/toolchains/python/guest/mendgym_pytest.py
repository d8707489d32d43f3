"""Run pytest and report each test."""

import functools
import inspect
import os
import re
import sys
import unittest
from importlib.machinery import PathFinder
from typing import Any, Dict, Iterator, List

import _pytest.config
import mendgym_modules
import mendgym_report
import pytest
from _pytest import outcomes, python, runner
from mendgym_coverage import recorder_for
from mendgym_trials import HYPOTHESIS_SETTINGS, Measuring, Only, hypothesis_settings

_MOUSE_BUTTONS = {"MouseButton.LEFT": "1", "MouseButton.RIGHT": "3"}


def aliases(test_id: str) -> List[str]:
    """What SWE-bench's log parsers make of an id, and the bare name by which sympy's runner knows the test."""
    plain = test_id.replace("::()", "")  # pytest 3 had a node for a class's instance
    numbered = plain
    for name, number in _MOUSE_BUTTONS.items():
        numbered = numbered.replace(name, number)
    last_part_of_path = re.sub(r"\[/(?!/)[^*]*(/[^/*]*\])$", r"[\1", plain)
    found = {plain, numbered, last_part_of_path, re.split(r"\s", plain)[0], plain.split("[")[0].split("::")[-1]}
    found.add(re.sub(r"(?<=\d)(\d\])$", r"_\1", plain))  # as pytest 8 numbers the cases that have the same id
    return sorted(found - {test_id})


def status_of(report: Any) -> str:
    """What one phase of a test says of the whole test. Empty if it says nothing, as a set-up that passes does."""
    if report.failed:
        return "failed" if report.when == "call" else "error"
    if hasattr(report, "context"):  # a subtest
        return ""
    if report.skipped:
        return "xfailed" if hasattr(report, "wasxfail") else "skipped"
    return "passed" if report.when == "call" else ""


class WithoutCoverage:
    @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
    def pytest_load_initial_conftests(self, early_config: Any) -> Iterator[None]:
        """pytest-cov is slow, and its threshold would fail any run of a few tests."""
        early_config.known_args_namespace.cov_source = []
        yield


class InRoot:
    """Loads and runs the tests in their project's folder. Whatever else runs has paths from the repository's."""

    def __init__(self, root: str) -> None:
        self._root, self._workspace = os.path.abspath(root), os.getcwd()

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
    def pytest_make_collect_report(self, collector: Any) -> Iterator[None]:
        os.chdir(self._root if isinstance(collector, pytest.Module) else self._workspace)
        yield
        os.chdir(self._workspace)

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_protocol(self) -> Iterator[None]:
        os.chdir(self._root)
        yield
        os.chdir(self._workspace)


class FewExamples:
    """Has each of Hypothesis's tests try few examples, the same in every run, however busy the machine is."""

    def __init__(self, most: int) -> None:
        self._most = most

    def pytest_itemcollected(self, item: Any) -> None:
        settings = hypothesis_settings(item)
        if settings:
            phases = [phase for phase in settings.phases if phase.name not in ("shrink", "explain")]
            fewer = {"max_examples": min(settings.max_examples, self._most), "phases": phases}
            steady = type(settings)(settings, derandomize=True, database=None, deadline=None, **fewer)
            vars(item.obj)[HYPOTHESIS_SETTINGS] = steady


class Reporter:
    def __init__(self, report: mendgym_report.Report, job: Dict[str, Any]) -> None:
        self._report = report
        self._suspects = report.changed - {os.path.abspath(path) for path in job["trusted"]}
        self._first = mendgym_report.FirstTests(report, job["first"])
        self._session: Any = None
        # Bare ids come from another runner, which may have left out tests that take minutes.
        are_bare = not any("::" in test for test in job["listed"])
        self._only = job["listed"] if job["first"] or are_bare else []

    @pytest.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
    def pytest_configure(self, config: Any) -> None:
        config.option.stepwise = False

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
    def pytest_collection_modifyitems(self, session: Any, items: List[Any]) -> Iterator[None]:
        yield
        self._session = session
        names = {item.nodeid: aliases(item.nodeid) for item in items}
        if self._only:
            counting = set().union(*mendgym_report.ids_of(self._only, names))
            items[:] = [item for item in items if item.nodeid in counting]
        first = self._first.among({item.nodeid: names[item.nodeid] for item in items})
        items.sort(key=lambda item: item.nodeid not in first)

    def pytest_plugin_registered(self, plugin: Any) -> None:
        module = plugin if inspect.ismodule(plugin) else sys.modules.get(type(plugin).__module__)
        origin = getattr(module, "__file__", "")
        is_built_in = str(origin).startswith(os.path.dirname(runner.__file__) + os.sep)  # pytest may be the project
        if origin in self._suspects and not is_built_in:
            self._report.send(tampered=f"{os.path.relpath(origin)} acts as a pytest plugin")

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._report.result(report.nodeid, "error" if report.failed else "skipped", str(report.longrepr))

    def pytest_runtest_logreport(self, report: Any) -> None:
        status = status_of(report)
        if status:
            self._report.result(report.nodeid, status, str(report.longrepr or ""), aliases(report.nodeid))
            self._first.note(report.nodeid, status)
        if report.when == "teardown" and self._first.all_failed():
            self._session.shouldfail = "no target test passes"
        if report.when == "call":
            self._report.check()


def spare_libraries() -> None:
    """pytest rewrites the assertions of any package that brings a plugin, and here it would do so in every run.

    For Hypothesis that takes longer than most tests. pytest-mock and its like are still rewritten, for their messages.
    """
    rewritable = getattr(_pytest.config, "_iter_rewritable_modules", None)
    if rewritable:
        vars(_pytest.config)["_iter_rewritable_modules"] = lambda files: (
            name for name in rewritable(files) if not _is_library(name.partition(".")[0])
        )


@functools.lru_cache(maxsize=None)
def _is_library(name: str) -> bool:
    found = PathFinder.find_spec(name) if "pytest" not in name else None
    return bool(found and "/site-packages/" in (found.origin or ""))


def run_pytest(job: Dict[str, Any], plugins: List[object], *options: str) -> int:
    always: List[object] = [WithoutCoverage()]
    if job.get("root"):
        always.append(InRoot(job["root"]))
    if job.get("max_examples"):
        always.append(FewExamples(job["max_examples"]))
    spare_libraries()
    return int(pytest.main([*options, *_arguments_for(job)], plugins=[*always, *plugins]))


def _arguments_for(job: Dict[str, Any]) -> List[str]:
    arguments = ["-q", "--tb=short", "--color=no", "--continue-on-collection-errors", "--rootdir", os.getcwd()]
    if re.match(r"[12]\.|3\.[0-4]\b", pytest.__version__):  # these have no --rootdir
        del arguments[-2:]
    # A target that does not exist would stop pytest before it ran the others.
    targets = [target for target in job["targets"] if os.path.exists(target.partition("::")[0])] or job["targets"]
    return [*arguments, *job["command"], "--maxfail=0", *targets]


def main() -> int:
    job, report = mendgym_report.start()
    workspace = os.getcwd()
    report.watch(pytest, outcomes, python, runner, python.Function, runner.CallInfo, Reporter, unittest.TestCase)
    report.watch(runner.TestReport, *runner.TestReport.__bases__)
    plugins: List[object] = [Reporter(report, job)]
    recorder = recorder_for(job, report)
    if recorder:
        plugins.append(Measuring(recorder))
    if "only" in job:
        plugins.append(Only(job))
    status = run_pytest(job, plugins)
    if recorder:
        recorder.send(report)
    report.check()
    mendgym_modules.report_loaded(report, workspace, job.get("is_preloaded", False))
    report.send(finished=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
