"""Decide how pytest or unittest is to run a project's tests."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mendgym.task import Runtime
from mendgym.toolchains.model import Command, Project, Suite
from mendgym.toolchains.python.members import root_of, siblings_of
from mendgym.toolchains.roots import is_inside
from mendgym.verdict import Result

_DJANGO = ("tests/runtests.py", "--settings=test_sqlite", "--parallel=1", "--noinput")
TEST_MODULE = re.compile(r"(.*/)?(test[^/]*|[^/]*_tests?)\.py")
_NO_TEST_FILE = re.compile(r"(conftest|__init__)\.py$|(^|/)tests?/(.*/)?(test_?)?(data|fixtures|samples|resources)/")
_BARE_ID = re.compile(r"[\w/]+(\.py)?|\[ *\d*%?\]?")  # published lists also hold the marks of a progress bar
_PYTEST_ID = re.compile(r"\.(py|rst|txt|md)::")  # text files hold doctests
# A plugin collects such a file. If it were data, it would lie in a folder of its own.
_OTHER_TEST_FILE = re.compile(r"(.*/)?tests?/test_[^/]*\.(md|rst|ya?ml)")
_UNITTEST_ID = re.compile(r"(\w+) \(([\w.]+)\)")
_CANNOT_RUN = re.compile(r"^(?:E +)?(ImportError|ModuleNotFoundError|SyntaxError)\b|^(?:E +)?(NameError)\b", re.M)


def are_bare(test_ids: Sequence[str]) -> bool:
    """Whether tests are named by their function alone."""
    return bool(test_ids) and all(map(_BARE_ID.fullmatch, test_ids))


def complete(project: Project, expected: Sequence[str] = (), test_paths: Sequence[str] = ()) -> Project:
    runtime, tree = project.runtime, project.tree
    is_django = project.repo == "django/django" or ("tests/runtests.py" in tree and "django/__init__.py" in tree)
    if not runtime.runner:
        uses_pytest = any(map(_PYTEST_ID.search, expected)) if expected else not is_django
        if not is_django and are_bare(expected):
            # They come from a runner of the project's own. pytest can run such tests, without its own set-up for them.
            uses_pytest, runtime = True, replace(runtime, command=runtime.command or ("--noconftest",))
        runtime = replace(runtime, runner="pytest" if uses_pytest else "unittest")
    if runtime.runner == "unittest" and is_django and not runtime.command:
        runtime = replace(runtime, command=_DJANGO)
    if runtime.runner == "pytest" and project.may_choose_root and (root := root_of(tree, test_paths)):
        runtime = replace(runtime, root=root, siblings=runtime.siblings or siblings_of(tree, root))
    return replace(project, runtime=runtime)


def targets(runtime: Runtime, paths: Sequence[str], expected: Sequence[str] = ()) -> tuple[str, ...]:
    paths = [path for path in paths if is_inside(path, runtime.root)]
    modules, found = [path for path in paths if TEST_MODULE.fullmatch(path)], []
    if runtime.runner == "pytest":
        found = [test.partition("::")[0] for test in expected if "::" in test] or modules
        # A project may name its test files otherwise, and a change may touch only their data.
        found = found or [path for path in paths if path.endswith(".py") and not _NO_TEST_FILE.search(path)]
        found = found or [*filter(_OTHER_TEST_FILE.fullmatch, paths)]
        holders = (re.match(rf"({re.escape(runtime.root)}/?(?i:tests?))/", path) for path in paths)
        found = found or [holder[1] for holder in holders if holder]
    elif runtime.runner == "unittest":
        folder = "tests/" if runtime.command[:1] == _DJANGO[:1] else ""
        found = [path.removeprefix(folder).removesuffix(".py").replace("/", ".") for path in modules]
        found += filter(None, map(_module_of, expected))
    return tuple(dict.fromkeys(found))


def read_command(project: Project, command: str, folder: Path) -> Command:
    """pytest, unittest, Django and JUnit commands are read test by test."""
    runtime, words = project.runtime, shlex.split(command)
    program = Path(words[0]).name if words else ""
    is_python = program.startswith("python")
    if program.startswith(("python", "pytest")) and "/" in words[0]:
        beside = Path(words[0]).with_name("python") if program == "pytest" else Path(words[0])
        runtime = replace(runtime, python=str(folder.absolute() / beside))
    if "{report}" in command or (runtime.report and not runtime.runner):
        return Command(runtime, replace(runtime, runner="junit", command=tuple(words)))
    called = words[2:] if words[1:2] == ["-m"] else words[1:]
    if not is_python:
        called = [program, *words[1:]]
    is_compound = {"&&", "||", ";", "|"} & {*words}
    match [] if is_compound else called:
        case ["pytest", *options]:
            return Command(runtime, replace(runtime, runner="pytest", command=tuple(options)))
        case ["unittest", *names]:
            plain = replace(runtime, runner="unittest", command=())
            return Command(plain, replace(plain, targets=tuple(names)))
        case [script, *_] if is_python and script.endswith(("manage.py", "runtests.py")):
            return Command(runtime, replace(runtime, runner="unittest", command=tuple(called)))
    if is_python and "/" in (first := command.split()[0]):  # the sandbox has it on PATH
        command = command.replace(first, "python", 1)
    return Command(runtime, argv=("sh", "-c", command))


def pytest_arguments(suite: Suite) -> list[str] | None:
    """For running the suite without our guest program, if pytest is its runner."""
    runtime = suite.project.runtime
    options = ["-rA", "--color=no", "--continue-on-collection-errors", "--rootdir=.", *runtime.command, "--maxfail=0"]
    return ["-m", "pytest", *options, *suite.targets] if runtime.runner == "pytest" else None


def never_ran(runtime: Runtime, result: Result, path: str, *, is_test: bool) -> bool:
    """An exception in the project's code can be the bug. One from an import, a fixture or the test's names cannot."""
    if result.status == "error" and (runtime.runner == "pytest" or not is_test):
        return True
    found = _CANNOT_RUN.search(result.message)
    files = re.findall(r'^(\S+\.py):\d+: |File "(.*)", line', result.message, re.M)
    return bool(found and (found[1] or (files and "".join(files[-1]).endswith(path))))


def _module_of(test_id: str) -> str:
    """The module in "name (module.Class)", "name (module.Class.name)" or "module.Class.name"."""
    if spelled := _UNITTEST_ID.fullmatch(test_id):
        return spelled[2].removesuffix(f".{spelled[1]}").rpartition(".")[0]
    dotted = re.fullmatch(r"([\w.]+)\.\w+\.test\w*", test_id)
    return dotted[1] if dotted else ""
