"""Choose packages as of a date, and install them, with uv. Only published packages are built outside the sandbox."""

import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from mendgym.errors import MissingExtraError
from mendgym.sandbox.cache import entry, key_of
from mendgym.toolchains.building import Build, built
from mendgym.toolchains.model import BuildError
from mendgym.toolchains.python.declared import name_of

# uv cannot build with an older setuptools, nor our runner report from an older pytest.
_TOOLS = ("setuptools", "wheel", "pytest", "pluggy", "py", "attrs", "more-itertools", "six")
_TOOLS_FROM = date(2019, 3, 15)
_INVISIBLE = re.compile(r"`([\w.-]+)` was filtered by `exclude-newer`")
_MOST_LIFTS = 4


def run_uv(build: Build, *arguments: str) -> str:
    uv = shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")
    if not uv:
        raise MissingExtraError.of("envs", "Building an environment")
    # Its cache lies beside the environments, so that they can share their files by hard links.
    return build.fetch([uv, "--color=never", *arguments], env={"UV_CACHE_DIR": str(entry("downloads", "uv"))})


def environment_of(python: str, lock: Sequence[str], as_of: str) -> str:
    """The interpreter of an environment that has exactly these packages. `as_of` dates the tools that build them."""

    def install(build: Build, folder: Path) -> None:
        installer = Installer(build, folder, python, date.fromisoformat(as_of) if as_of else date.today())
        installer.install(lock, "--no-deps", *(f"--exclude-newer-package={name_of(pin)}=false" for pin in lock))

    return str(
        built("environments", key_of(python, *lock), f"an environment of {len(lock)} packages", install) / "bin/python"
    )


@dataclass
class Installer:
    """Fills one environment, with no package that is newer than `when`."""

    build: Build
    folder: Path
    python: str
    when: date
    project: str = ""
    """Its name. A published copy of it is never installed."""
    kept: list[str] = field(default_factory=list)
    _lifted: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        run_uv(self.build, "venv", "--no-project", "--relocatable", "--python", self.python, str(self.folder))

    def require(self, requirements: Sequence[str], *options: str) -> None:
        """Raises `BuildError`. What earlier calls asked for still holds."""
        self.install([*self.kept, *requirements], *options)
        self.kept += requirements

    def offer(self, requirements: Sequence[str], *, wheels_only: bool = False) -> None:
        """Install as many as can be: all together, or else each half."""
        options = [f"--only-binary={name_of(wanted)}" for wanted in requirements if wheels_only]
        try:
            self.require(requirements, *options)
        except BuildError:
            for half in _halves(requirements):
                self.offer(half, wheels_only=wheels_only)

    def install(self, requirements: Sequence[str], *options: str) -> None:
        if not requirements:
            return
        with tempfile.NamedTemporaryFile("w") as never:
            print(f"{self.project}; python_version < '0'" if self.project else "", file=never, flush=True)
            for lifts_left in reversed(range(_MOST_LIFTS + 1)):
                arguments = "--python", str(self.folder), "--overrides", never.name, *self._dates(options), *options
                try:
                    run_uv(self.build, "pip", "install", *arguments, "--", *dict.fromkeys(requirements))
                    return
                except BuildError as error:  # some releases were uploaded again, years after they were made
                    invisible = {*_INVISIBLE.findall(str(error))} - {*self._lifted, *map(name_of, requirements)}
                    invisible |= {
                        name for name in _INVISIBLE.findall(str(error)) if f"no versions of {name}" in str(error)
                    }
                    if not (invisible - {*self._lifted} and lifts_left):
                        raise
                    self._lifted += invisible

    def remove(self, names: Sequence[str]) -> None:
        with suppress(BuildError):
            run_uv(self.build, "pip", "uninstall", "--python", str(self.folder), "--", *names)

    def lock(self) -> tuple[str, ...]:
        return tuple(run_uv(self.build, "pip", "freeze", "--python", str(self.folder)).split())

    def _dates(self, options: Sequence[str]) -> list[str]:
        dates = dict.fromkeys(_TOOLS, _cutoff(max(self.when, _TOOLS_FROM))) | dict.fromkeys(self._lifted, "false")
        flags = {f"--exclude-newer-package={name}": value for name, value in dates.items()}
        given = {option.rpartition("=")[0] for option in options}
        return [
            f"--exclude-newer={_cutoff(self.when)}",
            *(f"{flag}={flags[flag]}" for flag in flags if flag not in given),
        ]


def _cutoff(day: date) -> str:
    return f"{day}T23:59:59Z"


def _halves(items: Sequence[str]) -> list[Sequence[str]]:
    middle = len(items) // 2
    return [items[:middle], items[middle:]] if middle else []
