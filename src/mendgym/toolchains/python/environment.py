"""The interpreter that a project's tests run under, and where its code is imported from."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from mendgym.sandbox.cache import cache_folder
from mendgym.sandbox.executor import CONTAINERS, SandboxSettings
from mendgym.sandbox.model import Environment, Interpreter
from mendgym.sandbox.pythons import find_python
from mendgym.sandbox.snapshots import snapshot_of
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.python.building import environment_for, version_files

_PYTEST_PRELOAD = (
    "pytest", "unittest.mock", "pdb", "_pytest.junitxml", "_pytest.faulthandler", "_pytest.helpconfig",
    "_pytest.pastebin", "_pytest.setuponly", "_pytest.setupplan", "_pytest.stepwise", "_pytest.unittest",
    "faulthandler", "mendgym_report",
)  # fmt: skip
_PRELOAD = {"pytest": _PYTEST_PRELOAD, "unittest": ("unittest", "mendgym_report")}
_SOURCE_ROOTS = ("src", "lib", "python")


def environment(suite: Suite, settings: SandboxSettings) -> Environment:
    project, runtime = suite.project, suite.project.runtime
    in_container, preload = settings.sandbox in CONTAINERS, _PRELOAD.get(runtime.runner, ())
    workdir = runtime.workdir if in_container and not settings.image else ""
    snapshot = snapshot_of(project.clone, project.commit) if project.clone and not workdir else ""
    roots, modules = import_layout(suite, snapshot)
    # If the project is one of the libraries that the server has loaded, only a new interpreter can load its own.
    found = Environment(snapshot=snapshot, search_paths={"PYTHONPATH": roots}, unloaded=modules)
    if in_container:
        python = settings.python or (runtime.python if runtime.image and not settings.image else "")
        return replace(found, interpreter=Interpreter(python, image=settings.image or runtime.image, workdir=workdir))
    python = settings.python or ("" if runtime.image else runtime.python)
    if runtime.build and snapshot and not (settings.python or os.path.exists(python)):
        python, found = environment_for(snapshot), replace(found, files=version_files(snapshot))
    return replace(found, interpreter=Interpreter(python, preload), covered=_installed_copies(python, modules))


def in_checkout(project: Project, folder: Path) -> Project:
    own = folder / ".venv/bin/python"
    return replace(project, runtime=replace(project.runtime, python=str(own))) if own.exists() else project


def _installed_copies(python: str, modules: Iterable[str]) -> list[str]:
    """They may hold the fix."""
    folders = [path for path in find_python(python).import_path if path.endswith(("site-packages", "dist-packages"))]
    return [f"{folder}/{name}{suffix}" for folder in folders for name in modules for suffix in ("", ".py")]


def import_layout(suite: Suite, snapshot: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The folders to import from, and the top-level modules in them."""
    paths = {file.path for file in suite.project.files}.union(suite.trusted, _shallow_modules(snapshot))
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
    return [path.relative_to(tree).as_posix() for pattern in patterns if snapshot for path in tree.glob(pattern)]
