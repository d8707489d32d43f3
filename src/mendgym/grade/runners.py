"""Decide how to run a task's tests, and where its code is imported from."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from mendgym.sandbox.snapshots import cache_folder
from mendgym.task import Runtime, Task

PYTEST_PRELOAD = (
    "pytest", "unittest.mock", "pdb", "_pytest.junitxml", "_pytest.faulthandler", "_pytest.helpconfig",
    "_pytest.pastebin", "_pytest.setuponly", "_pytest.setupplan", "_pytest.stepwise", "_pytest.unittest",
    "faulthandler", "mendgym_report",
)  # fmt: skip
_DJANGO = ("tests/runtests.py", "--settings=test_sqlite", "--parallel=1", "--noinput")
TEST_MODULE = re.compile(r"(.*/)?(test[^/]*|[^/]*_tests?)\.py")
_UNITTEST_ID = re.compile(r"(\w+) \(([\w.]+)\)")
_SOURCE_ROOTS = ("src", "lib", "python")


def complete_runtime(task: Task, hidden_paths: Sequence[str]) -> Runtime:
    """The task's runtime with its runner, command and targets filled in."""
    runtime, expected = task.runtime, (*task.fail_to_pass, *task.pass_to_pass)
    modules = [path for path in hidden_paths if TEST_MODULE.fullmatch(path)]
    is_django = task.repo == "django/django" or ("tests/runtests.py" in task.tree and "django/__init__.py" in task.tree)
    if not runtime.runner:
        uses_pytest = any(".py::" in test for test in expected) if expected else not is_django
        runtime = replace(runtime, runner="pytest" if uses_pytest else "unittest")
    if runtime.runner == "unittest" and is_django and not runtime.command:
        runtime = replace(runtime, command=_DJANGO)
    if runtime.targets or runtime.runner in ("junit", "training"):
        return runtime
    if runtime.runner == "pytest":
        targets = [test.partition("::")[0] for test in expected if "::" in test] or modules
        # A project may name its test files otherwise, and a change may touch only their data.
        targets = targets or [path for path in hidden_paths if re.search(r"(?<!conftest)(?<!__init__)\.py$", path)]
        targets = targets or [path.partition("/")[0] for path in hidden_paths if path.startswith(("test/", "tests/"))]
    else:
        targets = [target_for(runtime, path) for path in modules]
        targets += filter(None, map(_module_of, expected))
    return replace(runtime, targets=tuple(dict.fromkeys(targets)))


def target_for(runtime: Runtime, path: str) -> str:
    """What the runner calls a test file."""
    if runtime.runner != "unittest":
        return path
    folder = "tests/" if runtime.command[:1] == _DJANGO[:1] else ""
    return path.removeprefix(folder).removesuffix(".py").replace("/", ".")


def _module_of(test_id: str) -> str:
    """The module in "name (module.Class)", "name (module.Class.name)" or "module.Class.name"."""
    if spelled := _UNITTEST_ID.fullmatch(test_id):
        return spelled[2].removesuffix(f".{spelled[1]}").rpartition(".")[0]
    dotted = re.fullmatch(r"([\w.]+)\.\w+\.test\w*", test_id)
    return dotted[1] if dotted else ""


def import_layout(snapshot: str, inline_paths: Iterable[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The folders to import from, and the top-level modules in them."""
    paths = {*inline_paths, *(_shallow_modules(snapshot) if snapshot else ())}
    roots, modules = [], set()
    for root in (*_SOURCE_ROOTS, "."):
        prefix = "" if root == "." else f"{root}/"
        found = {m[1] for path in paths if (m := re.fullmatch(rf"{prefix}(\w+)(?:/__init__)?\.py", path))}
        if root == "." or ("__init__" not in found and (found or any(path.startswith(prefix) for path in paths))):
            roots.append(root)
            modules |= found
    return tuple(roots), tuple(sorted(modules - {"setup", "conftest", "__init__", "__main__"}))


@lru_cache(maxsize=64)
def _shallow_modules(snapshot: str) -> list[str]:
    tree = cache_folder("snapshots") / snapshot
    patterns = ("*.py", "*/__init__.py", *(f"{root}/{rest}" for root in _SOURCE_ROOTS for rest in ("*.py", "*/*.py")))
    return [Path(path).relative_to(tree).as_posix() for pattern in patterns for path in tree.glob(pattern)]
