"""The tools that a Python project's developers type, for an agent's shell. Each works on the environment as it is."""

import logging
import shlex
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path

from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment
from mendgym.sandbox.pythons import find_python
from mendgym.store.cache import entry, hand_over_all, key_of
from mendgym.toolchains.building import Build, built
from mendgym.toolchains.model import BuildError, Project
from mendgym.toolchains.python.compiling import own_sources
from mendgym.toolchains.python.packages import Installer

_PROGRAMS = ".mendgym/tools"
# Each has the files or the text by which a project shows that it uses it, its packages, and how it is started.
_TOOLS = {
    "tox": (("tox.ini", "tox.toml", "[tool.tox"), ("tox", "tox-current-env"), '{tool} --current-env "$@"'),
    "nox": (("noxfile.py",), ("nox",), '{tool} --no-venv --no-install "$@"'),
    "uv": (("uv.lock", "[tool.uv"), ("uv",), '{tool} "$@"'),
    "poetry": (("poetry.lock", "[tool.poetry"), ("poetry",), '{tool} "$@"'),
    "pdm": (("pdm.lock", "[tool.pdm.scripts"), ("pdm",), '{tool} "$@"'),
    "pipenv": (("Pipfile",), ("pipenv",), '{tool} "$@"'),
}
_VARIABLES = {
    **dict.fromkeys(("UV_NO_SYNC", "UV_OFFLINE", "UV_FROZEN", "PIP_DISABLE_PIP_VERSION_CHECK"), "1"),
    "PDM_CHECK_UPDATE": "false",
    "PIPENV_VERBOSITY": "-1",
}

_log = logging.getLogger("mendgym.notices")


def with_developers_tools(environment: Environment, project: Project, executor: Executor) -> Environment:
    """pip, and whichever runners of tasks the project uses. They lie apart, and change none of its packages."""
    python = environment.interpreter.python
    own = str(Path(python).parent.parent)
    scripts, mounts = {}, []
    for name, packages, start in (("pip", ("pip",), '{tool} "$@"'), *_used_by(project)):
        try:
            mounts.append(folder := _installed(packages, python, executor))
        except BuildError as error:
            _log.warning("The shell goes without %s. %s", name, error)
            continue
        scripts[name] = start.format(tool=_command(name, folder, python))
    scripts |= {"pip3": scripts["pip"]} if "pip" in scripts else {}

    def write(layer: Path) -> None:
        (layer / _PROGRAMS).mkdir(parents=True)
        for name, script in scripts.items():
            (layer / _PROGRAMS / name).write_text(f"#!/bin/sh\n{script}\n")
            (layer / _PROGRAMS / name).chmod(0o755)
        hand_over_all(layer)

    interpreter = environment.interpreter
    return replace(
        environment,
        interpreter=interpreter._replace(mounts=(*interpreter.mounts, *map(str, mounts))),
        layers=[entry("layers", f"tools-{key_of(scripts)}", write).name, *environment.layers],
        search_paths={**environment.search_paths, "PATH": [*environment.search_paths.get("PATH", ()), _PROGRAMS]},
        env={**_VARIABLES, "VIRTUAL_ENV": own, "UV_PROJECT_ENVIRONMENT": own, **environment.env},
    )


def _used_by(project: Project) -> Iterator[tuple[str, tuple[str, ...], str]]:
    tree, settings = project.tree, own_sources(project).declared.build_text
    for name, (signs, packages, start) in _TOOLS.items():
        if any(sign in settings if sign[0] == "[" else sign in tree or project.at_root(sign) in tree for sign in signs):
            yield name, packages, start


def _installed(packages: tuple[str, ...], python: str, executor: Executor) -> Path:
    """The newest that work under this version of Python."""
    base = find_python(python).base

    def install(build: Build, folder: Path) -> None:
        Installer(build, executor, folder, base, date.today()).require(packages)

    return built("environments", key_of("tool", packages, find_python(python).tag), packages[0], install)


def _command(name: str, folder: Path, python: str) -> str:
    """It runs under the project's interpreter, so that this is the one that it lists or starts."""
    if name == "uv":  # which is no Python program
        return shlex.quote(str(folder / "bin/uv"))
    packages = str(next(folder.glob("lib/*/site-packages")))
    start = f"runpy.run_module({name!r}, run_name='__main__', alter_sys=True)"
    return shlex.join([python, "-c", f"import runpy, sys; sys.path[0] = {packages!r}; {start}"])
