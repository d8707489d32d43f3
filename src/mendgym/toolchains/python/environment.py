"""The interpreter that a project's tests run under, and where its code is imported from."""

import json
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from mendgym.errors import DataError
from mendgym.forking import run as run_here
from mendgym.sandbox.executor import Executor, SandboxSettings
from mendgym.sandbox.guests import guest_folder
from mendgym.sandbox.model import Environment, File, Interpreter
from mendgym.sandbox.pythons import find_python
from mendgym.store.cache import cache_folder, key_of
from mendgym.toolchains.building import Build, built, in_image, uses_image
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.provisions import Provisions, with_settings
from mendgym.toolchains.python.compiling import build_project
from mendgym.toolchains.python.interpreters import interpreter_of
from mendgym.toolchains.python.locking import own_lock
from mendgym.toolchains.python.packages import environment_of
from mendgym.toolchains.python.runners import complete
from mendgym.toolchains.results import SuiteRun
from mendgym.trees.git import git

_PYTEST_PRELOAD = (
    "pytest", "unittest.mock", "pdb", "_pytest.junitxml", "_pytest.faulthandler", "_pytest.helpconfig",
    "_pytest.pastebin", "_pytest.setuponly", "_pytest.setupplan", "_pytest.stepwise", "_pytest.unittest",
    "faulthandler", "mendgym_report", "mendgym_modules", "mendgym_trials",
)  # fmt: skip
_PRELOAD = {
    "pytest": _PYTEST_PRELOAD,
    "unittest": ("unittest", "mendgym_report", "mendgym_modules", "mendgym_coverage"),
}
_SOURCE_ROOTS = ("src", "lib", "python")


def builds(project: Project, settings: SandboxSettings) -> bool:
    runtime = project.runtime
    if settings.needs_image or settings.python:
        return False
    has_own_python = not runtime.image and os.path.exists(runtime.python)
    return bool(runtime.build and project.clone and not has_own_python)


def environment(suite: Suite, changes: Sequence[File], executor: Executor) -> Environment:
    project, runtime, settings = suite.project, suite.project.runtime, executor.settings
    is_in_image = uses_image(project, executor)
    found = in_image(project, settings) if is_in_image else Environment(snapshot=project.snapshot)
    roots, modules = import_layout(suite, found.snapshot)
    # If the project is one of the libraries that the server has loaded, only a new interpreter can load its own.
    found = replace(found, search_paths={**found.search_paths, "PYTHONPATH": roots}, unloaded=modules)
    if is_in_image:
        return found
    preload = *_PRELOAD.get(runtime.runner, ()), *suite.preload
    python = settings.python or ("" if runtime.image else runtime.python)
    if builds(project, settings):
        runtime = runtime if runtime.lock else own_lock(project, executor)
        made = build_project(replace(project, runtime=runtime), executor, changes)
        base, provisions = interpreter_of(runtime.python), Provisions.of(runtime)
        python = environment_of(base, runtime.lock, runtime.as_of, executor, provisions)
        paths = {"PYTHONPATH": [*dict.fromkeys([*roots, *made.roots])], "PATH": [".mendgym/bin"]}
        found = replace(found, layers=made.layers, search_paths=paths)
    libraries = (_coverage_tool(python, executor),) if suite.measured and not suite.by_function else ()
    interpreter = Interpreter(python, preload, libraries=libraries)
    found = replace(
        found, interpreter=interpreter, covered=_installed_copies(python, modules), is_hurried=suite.is_hurried
    )
    if suite.warmed and runtime.runner == "pytest":
        found = replace(found, layers=[*found.layers, _compiled_tests(suite, found, executor).name])
    return found


def _coverage_tool(python: str, executor: Executor) -> str:
    """A folder with coverage.py for this interpreter, apart from the project's own packages."""
    holder = Path(environment_of(find_python(python).base, ["coverage>=5"], "", executor)).parent.parent
    return str(next(holder.glob("lib/*/site-packages")))


def _compiled_tests(suite: Suite, base: Environment, executor: Executor) -> Path:
    """A layer with the tests and plugins as pytest rewrites them, which takes it longer than most tests do."""
    project = suite.project

    def fill(build: Build, folder: Path) -> None:
        job = {"root": project.runtime.root, "command": project.runtime.command, "targets": suite.warmed}
        tree = with_settings(replace(base, files=project.files), project.runtime)
        build.in_sandbox(executor, tree, ["python", "mendgym_precompile.py"], folder, json.dumps(job))

    name = key_of(
        "tests", base.snapshot, base.interpreter.python, project.runtime.command, suite.warmed, guest_folder()
    )
    return built("layers", name, f"the tests of {project.repo or 'the project'}", fill)


def keep_bytecode(environment: Environment, run: SuiteRun) -> None:
    """Compile what the run loaded of the snapshot and of a built environment, from their own files."""
    tree, python = cache_folder("snapshots") / environment.snapshot, environment.interpreter.python
    tried = _compiled(python, environment.snapshot)
    new = [
        name for name in run.loaded.get("files", ()) if name not in tried and name.endswith(".py") and "\0" not in name
    ]
    tried.update(new)
    ours = (tree.resolve(), cache_folder("environments").resolve()) if environment.snapshot and new else ()
    paths = [path for name in new if any(map((path := (tree / name).resolve()).is_relative_to, ours))]
    if paths:
        command = [find_python(python).base, "-I", "-S", str(guest_folder() / "mendgym_bytecode.py")]
        run_here(command, b"\0".join(map(os.fsencode, paths)), env={}, umask=0o022)
        os.utime(tree)  # which tells a sandbox that keeps a copy to bring it up to date


@lru_cache(maxsize=256)
def _compiled(python: str, snapshot: str) -> set[str]:
    return set()


def in_checkout(project: Project, folder: Path) -> Project:
    """With the user's `.venv`. One that git tracks came with the repository, and must not be started on the host."""
    project = complete(project)
    own = folder / ".venv/bin/python"
    if not own.exists() or _is_tracked(folder, ".venv"):
        return project
    return replace(project, runtime=replace(project.runtime, python=str(own)))


def _is_tracked(folder: Path, path: str) -> bool:
    with suppress(DataError):  # the folder is no checkout
        return bool(git(folder, "ls-files", "--", path))
    return False


def _installed_copies(python: str, modules: Iterable[str]) -> list[str]:
    """They may hold the fix."""
    folders = [path for path in find_python(python).import_path if path.endswith(("site-packages", "dist-packages"))]
    folders += [folder.replace("/lib/python", "/lib64/python") for folder in folders]  # a venv shows them twice
    files = [file for name in modules for file in (name, f"{name}.py")]
    return [f"{folder}/{file}" for folder in dict.fromkeys(folders) for file in files]


def import_layout(suite: Suite, snapshot: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The folders to import from, and the top-level modules in them."""
    runtime, roots, modules = suite.project.runtime, [], set()
    known = {file.path for file in suite.project.files}.union(suite.trusted)
    for member in (runtime.root or ".", *runtime.siblings):
        paths = known.union(_shallow_modules(snapshot, member))
        for inner in (*_SOURCE_ROOTS, "."):
            root = posixpath.normpath(f"{member}/{inner}")
            prefix = "" if root == "." else f"{root}/"
            found = {
                m[1] for path in paths if (m := re.fullmatch(rf"{re.escape(prefix)}(\w+)(?:/__init__)?\.py", path))
            }
            if inner == "." or ("__init__" not in found and (found or any(path.startswith(prefix) for path in paths))):
                roots.append(root)
                modules |= found
    return tuple(roots), tuple(sorted(modules - {"setup", "conftest", "__init__", "__main__"}))


@lru_cache(maxsize=64)
def _shallow_modules(snapshot: str, member: str) -> list[str]:
    tree = cache_folder("snapshots") / snapshot
    patterns = ("*.py", "*/__init__.py", *(f"{root}/{rest}" for root in _SOURCE_ROOTS for rest in ("*.py", "*/*.py")))
    patterns += ("src/*/**/__init__.py",)  # below a namespace package
    paths = (path for pattern in patterns if snapshot for path in (tree / member).glob(pattern))
    return [path.relative_to(tree).as_posix() for path in paths]
