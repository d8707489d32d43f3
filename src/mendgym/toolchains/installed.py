"""Find the program that runs a language's tests: the task's choice, this machine's, or else conda-forge's."""

import os
import re
import shutil
import subprocess
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mendgym.encoding import decode
from mendgym.sandbox.model import Interpreter
from mendgym.task import Runtime
from mendgym.toolchains import conda
from mendgym.toolchains.model import BuildError


class Tools(NamedTuple):
    version: str
    programs: Path
    """The folder that goes on PATH."""
    folders: tuple[Path, ...]
    """All that the programs read."""

    def interpreter(self, *mounts: Path) -> Interpreter:
        """For a run that has these tools, and may read `mounts` too."""
        return Interpreter(env=(("PATH", f"{self.programs}:$PATH"),), mounts=(*map(str, self.folders + mounts),))


class Program(NamedTuple):
    name: str
    package: str
    """Its name on conda-forge."""

    def find(self, runtime: Runtime) -> str:
        """A PATH among the task's variables outranks its `tools`. Raises `BuildError`."""
        spec = self.spec_in(runtime)
        if not spec or sets_path(runtime):
            if found := self.on_path(runtime):
                return found
            if not runtime.build:
                raise BuildError(f"These tests need `{self.name}`, which is not on PATH. --build fetches it.")
        return str(conda.fetched(spec or self.package) / "bin" / self.name)

    def on_path(self, runtime: Runtime) -> str:
        own = next((pair[5:] for pair in reversed(runtime.env) if pair.startswith("PATH=")), "$PATH")
        return shutil.which(self.name, path=own.replace("$PATH", os.environ.get("PATH", os.defpath))) or ""

    def spec_in(self, runtime: Runtime) -> str:
        return next((spec for spec in runtime.tools if conda.name_in(spec) == self.package), "")

    def ask(self, runtime: Runtime, *arguments: str) -> list[str]:
        """The lines that it prints about itself."""
        return _answer(self.find(runtime), arguments)

    def installed_version(self, *arguments: str) -> tuple[int, ...]:
        """Of the one on PATH, which prints it when given these arguments. Empty if there is none that starts."""
        try:
            return numbers_in(self.ask(Runtime(), *arguments)[0])
        except (BuildError, IndexError):
            return ()


def sets_path(runtime: Runtime) -> bool:
    return any(pair.startswith("PATH=") for pair in runtime.env)


def numbers_in(text: str) -> tuple[int, ...]:
    """The parts of the first version in it."""
    found = re.search(r"\d+(\.\d+)*", text)
    return tuple(map(int, found[0].split("."))) if found else ()


@lru_cache(maxsize=32)
def _answer(program: str, arguments: tuple[str, ...]) -> list[str]:
    done = subprocess.run([program, *arguments], cwd="/", stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise BuildError(f"{program} does not start: {decode(done.stderr).strip()}")
    return decode(done.stdout or done.stderr).splitlines()
