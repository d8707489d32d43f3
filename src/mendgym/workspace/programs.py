"""Install an agent's own program once, and show it to a workspace, read-only.

No code of a package runs outside the sandbox: npm runs no scripts, and Python sources are built as for any environment.
"""

import os
import shutil
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path

from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, Limits
from mendgym.sandbox.pythons import find_python
from mendgym.store.cache import key_of
from mendgym.task import Runtime
from mendgym.toolchains.building import Build, built
from mendgym.toolchains.model import BuildError
from mendgym.toolchains.node import TOOLCHAIN as NODE
from mendgym.toolchains.python.packages import Installer

LACKS_VARIABLE = "MENDGYM_HARNESS_LACKS"
"""In a workspace, it names the program's packages that are hidden because they are releases of the project."""

_FOLDER_VARIABLE = "MENDGYM_HARNESS_DIR"
_OWN_MEMORY_MB, _OWN_PROCESSES, _OWN_DISK_MB = 2_048, 256, 256
_NPM_OPTIONS = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")


@dataclass(frozen=True, kw_only=True)
class Program:
    """Its folder has npm's packages in `node_modules`, and Python's in a virtual environment called `python`."""

    npm: tuple[str, ...] = ()
    pypi: tuple[str, ...] = ()
    as_of: str = ""
    """No package is newer than this day, which pins the dependencies too."""
    needs_node: bool = False
    """Show this machine's Node.js, or else conda-forge's, as $MENDGYM_NODE."""


def with_program(environment: Environment, program: Program, executor: Executor) -> Environment:
    """Nothing joins PATH, so the agent's commands find the project's own tools. Raises `BuildError`."""
    python = find_python(find_python("").base)
    mounts, env = [], {}
    if program.npm or program.pypi:
        name = key_of(program, os.uname().machine, python.command if program.pypi else "")
        label = ", ".join((*program.npm, *program.pypi))
        env[_FOLDER_VARIABLE] = str(
            built("programs", name, label, partial(_install, program, python.command, executor))
        )
        mounts.append(env[_FOLDER_VARIABLE])
    if program.pypi:
        mounts += python.reads
    if program.needs_node:
        node = NODE.tools(Runtime(build=True))
        mounts += (str(path) for path in node.folders if path.exists())
        env["MENDGYM_NODE"] = str(node.programs / "node")
    interpreter = environment.interpreter
    interpreter = interpreter._replace(mounts=tuple(dict.fromkeys([*interpreter.mounts, *mounts])))
    return replace(environment, interpreter=interpreter, env={**environment.env, **env})


def with_lacks_named(environment: Environment) -> Environment:
    """For after the project's other copies have been covered."""
    folder = environment.env.get(_FOLDER_VARIABLE)
    hidden = sorted({Path(path).name for path in environment.covered if folder and Path(path).is_relative_to(folder)})
    return replace(environment, env={**environment.env, LACKS_VARIABLE: ", ".join(hidden)}) if hidden else environment


def with_room_for_a_program(limits: Limits) -> Limits:
    """A task's limits are for its tests."""
    return replace(
        limits,
        memory_mb=limits.memory_mb + _OWN_MEMORY_MB,
        processes=limits.processes + _OWN_PROCESSES,
        disk_mb=limits.disk_mb + _OWN_DISK_MB,
    )


def _install(program: Program, python: str, executor: Executor, build: Build, folder: Path) -> None:
    if program.npm:
        if not shutil.which("npm"):
            raise BuildError(f"Installing {program.npm[0]} needs `npm`, which is not on PATH. It comes with Node.js.")
        dated = [f"--before={program.as_of}T23:59:59Z"] if program.as_of else []
        build.fetch(["npm", "install", *_NPM_OPTIONS, *dated, f"--prefix={folder}", "--", *program.npm], folder)
    if program.pypi:
        when = date.fromisoformat(program.as_of) if program.as_of else date.today()
        installer = Installer(build, executor, folder / "python", python, when)
        installer.require(program.pypi)
        installer.interpreter()
        # The folder is read-only to episodes, so each would compile every module again.
        compiling = "import compileall, sys; compileall.compile_dir(sys.argv[1], quiet=2, workers=0)"
        build.fetch([python, "-I", "-S", "-c", compiling, str(folder / "python/lib")])
