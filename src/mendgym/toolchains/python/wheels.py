"""Build a wheel from a dependency's source, in the sandbox."""

import hashlib
import json
import shutil
import tomllib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, Interpreter
from mendgym.store.cache import hand_over_all, key_of, staging
from mendgym.toolchains.building import Build
from mendgym.toolchains.python.requirements import name_of

_DEFAULT_TOOLS = ("setuptools>=40.8",)
_DEFAULT_BACKEND = "setuptools.build_meta:__legacy__"


def build_wheel(
    build: Build,
    executor: Executor,
    name: str,
    source: Path,
    interpreter_with: Callable[[Sequence[str]], Interpreter],
    folder: Path,
) -> None:
    """Put the wheel of the package `name` in `folder`. `interpreter_with` gives an interpreter with some packages."""
    system = _build_system(build, source)
    job = {"backend": system.get("build-backend", _DEFAULT_BACKEND), "backend_path": system.get("backend-path", [])}
    with staging() as scratch:

        def call_backend(interpreter: Interpreter, *, builds: bool) -> str:
            environment = Environment(interpreter=interpreter, env={"PIP_NO_INDEX": "1", "LC_ALL": "C.UTF-8"})
            stdin = json.dumps(job | {"builds": builds})
            return build.in_sandbox(executor, environment, ["python", "mendgym_wheel.py"], scratch, stdin).report

        shutil.copytree(source, scratch / "source", symlinks=True)
        hand_over_all(scratch)
        tools = _checked(build, system.get("requires", _DEFAULT_TOOLS))
        interpreter = interpreter_with(tools)
        if more_tools := _checked(build, call_backend(interpreter, builds=False).splitlines()):
            interpreter = interpreter_with([*tools, *more_tools])
        call_backend(interpreter, builds=True)
        wheel = _wheel_of(build, name, scratch)
        shutil.copyfile(wheel, folder / wheel.name)


def digest_of(source: Path) -> str:
    """A hash of its files. uv unpacks one source in a new folder each time that it downloads it."""
    paths = sorted(path for path in source.rglob("*") if ".git" not in path.relative_to(source).parts)
    files = (path for path in paths if path.is_file() and not path.is_symlink())
    return key_of(*((str(path.relative_to(source)), hashlib.sha256(path.read_bytes()).digest()) for path in files))


def _build_system(build: Build, source: Path) -> dict[str, Any]:
    path = source / "pyproject.toml"
    if not (path.is_file() and path.resolve().is_relative_to(source)):
        return {}
    try:
        return dict(tomllib.loads(path.read_text(encoding="utf-8")).get("build-system", {}))
    except (ValueError, TypeError) as error:
        raise build.failure(f"Its pyproject.toml cannot be read: {error}") from error


def _checked(build: Build, requirements: Sequence[str]) -> list[str]:
    """uv reads them on the host, so none may name the user's files."""
    for text in requirements:
        try:
            requirement = Requirement(text)
        except InvalidRequirement as error:
            raise build.failure(f"Its build needs {text!r}, which is not a requirement.") from error
        is_remote = (requirement.url or "https:").removeprefix("git+").startswith(("https:", "http:", "ssh:"))
        if not is_remote or requirement.name.endswith((".whl", ".zip", ".gz")):
            raise build.failure(f"Its build needs {text!r}, which names something of this machine.")
    return list(requirements)


def _wheel_of(build: Build, name: str, folder: Path) -> Path:
    """A wheel with another name would be installed in place of that other package, and a link could lead anywhere."""
    for path in sorted(folder.glob("*.whl")):
        with suppress(InvalidWheelFilename):
            if parse_wheel_filename(path.name)[0] == name_of(name) and path.is_file() and not path.is_symlink():
                return path
    raise build.failure(f"It left no wheel of {name}.")
