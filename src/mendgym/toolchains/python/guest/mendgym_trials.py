"""pytest plugins for the runs that measure working code, and for those that take only chosen tests."""

import os
import reprlib
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, Dict, Iterator, List

import pytest
from _pytest.assertion import rewrite
from mendgym_coverage import AnyRecorder

REWRITTEN = ".mendgym/pytest"
HYPOTHESIS_SETTINGS = "_hypothesis_internal_use_settings"
_MOST_FRAMES = 8
_short = reprlib.Repr()
_short.maxstring = _short.maxother = 300
_short.maxlist = _short.maxtuple = _short.maxdict = _short.maxset = 12


def use_rewritten_modules() -> None:
    """Have pytest keep the tests and plugins that it has rewritten in the workspace, where a layer can supply them."""
    folder = os.path.abspath(REWRITTEN)
    vars(rewrite)["get_cache_dir"] = lambda path: Path(folder + os.path.abspath(path.parent))


def hypothesis_settings(item: Any) -> Any:
    """None unless it is one of Hypothesis's tests."""
    return getattr(getattr(item, "obj", None), HYPOTHESIS_SETTINGS, None)


class InOrder:
    """Runs each test once, in one process and in its own order, whatever plugins the project has."""

    @pytest.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
    def pytest_configure(self, config: Any) -> None:
        vars(config.option).update(dist="no", tx=[], randomly_reorganize=False, randomly_seed=0)
        vars(config.option).update(benchmark_disable=True, benchmark_only=False)


class Measuring(InOrder):
    def __init__(self, recorder: AnyRecorder) -> None:
        self._recorder, self._is_wanted = recorder, True

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        self._is_wanted = self._recorder.wants(item.nodeid, bool(hypothesis_settings(item)))
        self._recorder.switch_to(item.nodeid if self._is_wanted else "")
        yield
        self._recorder.switch_to("")
        self._recorder.credit(item.nodeid, [f"fixture {name}" for name in getattr(item, "fixturenames", ())])

    @pytest.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_setup(self, item: Any) -> None:
        if not self._is_wanted:
            pytest.skip("too slow to measure")

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        """A fixture that tests share runs only for the first of them, yet each depends on its lines."""
        test = self._recorder.current
        if fixturedef.scope != "function":
            self._recorder.switch_to(f"fixture {fixturedef.argname}")
        yield
        if fixturedef.scope != "function":
            self._recorder.switch_to(test)


class Only(InOrder):
    """Runs the chosen tests, and describes their failures briefly. pytest's own way takes longer than most tests."""

    def __init__(self, job: Dict[str, Any]) -> None:
        self._chosen, self._root = set(job["only"]), os.path.join(os.getcwd(), "")
        use_rewritten_modules()

    def pytest_collection_modifyitems(self, items: List[Any]) -> None:
        items[:] = [item for item in items if item.nodeid in self._chosen]

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
    def pytest_runtest_makereport(self, item: Any) -> Iterator[None]:
        item.repr_failure = item._repr_failure_py = lambda failure, *_, **__: self._described(item, failure)
        yield

    def _described(self, item: Any, failure: Any) -> str:
        """The test's parameters after "P", the project's first frames, and the error after "E"."""
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        lines = [f"P   {name} = {_shown(value)}" for name, value in parameters.items()]
        frames = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(failure.tb))
        own = [f"{path[len(self._root) :]}:{line}:" for path, line in frames if path.startswith(self._root)]
        error = failure.type.__name__
        with suppress(Exception):  # the bug may be in what makes its text
            error += f": {str(failure.value)[:2000]}" if str(failure.value) else ""
        return "\n".join([*lines, *own[:_MOST_FRAMES], *(f"E   {line}" for line in error.splitlines())])


def _shown(value: Any) -> str:
    if callable(value) and isinstance(getattr(value, "__qualname__", None), str):
        return str(value.__qualname__)
    return _short.repr(value).replace("\n", " ")
