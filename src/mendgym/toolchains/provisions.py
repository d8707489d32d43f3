"""Give a run what its task asks for beyond the project's packages: tools, native libraries, mounts and variables."""

import os
from dataclasses import replace
from typing import NamedTuple, Self

from mendgym.sandbox.model import Environment, Interpreter
from mendgym.task import Runtime
from mendgym.toolchains import conda
from mendgym.toolchains.model import BuildError

_LIBRARY_PATHS = {
    "CPATH": "include",
    "LIBRARY_PATH": "lib",
    "LD_LIBRARY_PATH": "lib",
    "PKG_CONFIG_PATH": "lib/pkgconfig",
    "CMAKE_PREFIX_PATH": "",
}


class Provisions(NamedTuple):
    """What comes from conda-forge."""

    tools: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()

    @classmethod
    def of(cls, runtime: Runtime) -> Self:
        return cls(runtime.tools, runtime.native_libraries)

    def given_to(self, interpreter: Interpreter) -> Interpreter:
        """Each tool has a folder of its own, so that none brings its libraries to another. Raises `BuildError`."""
        if interpreter.image or not (self.tools or self.libraries):
            return interpreter
        env, folders = dict(interpreter.env), [conda.fetched(spec) for spec in self.tools]
        if self.libraries:
            folders.append(shared := conda.fetched(*self.libraries))
            env |= {name: str(shared / inner) for name, inner in _LIBRARY_PATHS.items()}
        own_python = [os.path.dirname(interpreter.python)] if "/" in interpreter.python else []
        programs = [str(folder / "bin") for folder in folders]
        env["PATH"] = env.get("PATH", "$PATH").replace("$PATH", ":".join([*own_python, *programs, "$PATH"]))
        mounts = tuple(dict.fromkeys([*interpreter.mounts, *map(str, folders)]))
        return interpreter._replace(env=(*env.items(),), mounts=mounts)


NO_PROVISIONS = Provisions()


def with_settings(environment: Environment, runtime: Runtime) -> Environment:
    """With the task's own tools, libraries, variables and mounts."""
    if absent := [path for path in runtime.mounts if not os.path.exists(path)]:
        raise BuildError(
            f"The task mounts {absent[0]}, which is not on this machine. Give other `mounts` in --settings."
        )
    interpreter = Provisions.of(runtime).given_to(environment.interpreter)
    env = dict(interpreter.env)
    for name, _, value in (pair.partition("=") for pair in runtime.env):
        env[name] = value.replace("$PATH", env.get(name, "$PATH")) if name == "PATH" else value
    chosen = interpreter._replace(env=(*env.items(),), mounts=interpreter.mounts + runtime.mounts)
    return replace(environment, interpreter=chosen)
