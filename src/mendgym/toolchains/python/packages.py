"""Choose packages as of a date, and install them. uv downloads on the host, and sources are built in the sandbox."""

import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement

from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Interpreter
from mendgym.sandbox.pythons import find_python
from mendgym.store.cache import key_of, staging
from mendgym.toolchains.building import Build, built, is_outage, without_logins
from mendgym.toolchains.model import BuildError
from mendgym.toolchains.provisions import NO_PROVISIONS, Provisions
from mendgym.toolchains.python.requirements import from_registry, name_of
from mendgym.toolchains.python.uv import NeedsWheelError, mend_commands, run_uv, run_uv_pip
from mendgym.toolchains.python.wheels import build_wheel, digest_of

# uv cannot build with an older setuptools, nor our runner report from an older pytest.
_TOOLS = ("setuptools", "wheel", "pytest", "pluggy", "py", "attrs", "more-itertools", "six")
_TOOLS_FROM = date(2019, 3, 15)
_UNTIL_RELEASED = timedelta(days=90)
_INVISIBLE = re.compile(r"`([\w.-]+)` was filtered by `exclude-newer`")
_MOST_LIFTS = 4
_RECIPE = 2  # in each environment's key, so that none is used whose interpreter was not checked


def environment_of(
    python: str, lock: Sequence[str], as_of: str, executor: Executor, provisions: Provisions = NO_PROVISIONS
) -> str:
    """The interpreter of an environment that has exactly these packages. `as_of` dates the tools that build them."""

    def install(build: Build, folder: Path) -> None:
        when = date.fromisoformat(as_of) if as_of else date.today()
        installer = Installer(build, executor, folder, python, when, provisions=provisions)
        installer.install(lock, "--no-deps", *(f"--exclude-newer-package={name_of(pin)}=false" for pin in lock))
        installer.interpreter()

    name = key_of(_RECIPE, find_python(python).tag, *lock, *provisions.libraries)
    program = built("environments", name, f"an environment of {len(lock)} packages", install) / "bin/python"
    if not program.exists():
        _link(program, find_python(python).base)
    return str(program)


def _link(program: Path, base: str) -> None:
    """Give an environment this interpreter. Its own has been removed, or was on the machine that bundled it."""
    with staging() as scratch:
        (scratch / "pyvenv.cfg").write_text(f"home = {Path(base).parent}\ninclude-system-site-packages = false\n")
        (scratch / "pyvenv.cfg").chmod(0o644)
        (scratch / "pyvenv.cfg").replace(program.parent.parent / "pyvenv.cfg")
        (scratch / "python").symlink_to(base)
        (scratch / "python").replace(program)


@dataclass
class Installer:
    """Fills one environment, with no package that is newer than `when`. Its interpreter never starts on the host."""

    build: Build
    executor: Executor
    folder: Path
    python: str
    when: date
    own_names: tuple[str, ...] = ()
    """Those of the project and its siblings. No published copy of one is ever installed."""
    provisions: Provisions = NO_PROVISIONS
    """For the packages that have to be compiled."""
    needed_by: tuple[str, ...] = ()
    """The packages whose builds wait for these ones."""
    ahead: tuple[str, ...] = ()
    """Packages that stand in for a commit of theirs, whose changes were released only later."""
    kept: list[str] = field(default_factory=list)
    _lifted: list[str] = field(default_factory=list)
    _wheels: dict[str, Path] = field(default_factory=dict)
    """Those that were built, by the requirement that uv named."""
    _urls: dict[str, str] = field(default_factory=dict)
    """By name, the requirements that give a URL."""

    def __post_init__(self) -> None:
        base = find_python(self.python).base
        run_uv(self.build, "venv", "--no-project", "--relocatable", "--python", base, str(self.folder))
        self._linked_to = (self.folder / "bin/python").readlink()

    def require(self, requirements: Sequence[str], *options: str) -> None:
        """Raises `BuildError`. What earlier calls asked for still holds."""
        self.install([*self.kept, *requirements], *options)
        self.kept += requirements

    def offer(self, requirements: Sequence[str], *, wheels_only: bool = False) -> None:
        """Install as many as can be: all together, or else each half."""
        options = [f"--only-binary={name_of(wanted)}" for wanted in requirements if wheels_only]
        try:
            self.require(requirements, *options)
        except BuildError as error:
            if is_outage(error):
                raise
            if middle := len(requirements) // 2:
                self.offer(requirements[:middle], wheels_only=wheels_only)
                self.offer(requirements[middle:], wheels_only=wheels_only)

    def install(self, requirements: Sequence[str], *options: str) -> None:
        if not requirements:
            return
        if variable := next((wanted for wanted in requirements if "${" in wanted), None):
            raise self.build.failure(f"{variable} would send one of your variables to that address.")
        self._urls |= {name_of(wanted): wanted for wanted in requirements if Requirement(wanted).url}
        for lifts_left in reversed(range(_MOST_LIFTS + 1)):
            try:
                self._install_with_wheels(requirements, [*self._dates(options), *options])
                return
            except BuildError as error:  # some releases were uploaded again, years after they were made
                filtered = _INVISIBLE.findall(str(error))
                invisible = {*filtered} - {*map(name_of, requirements)}
                invisible |= {name for name in filtered if f"no versions of {name}" in str(error)}
                if not (invisible - {*self._lifted} and lifts_left):
                    raise
                self._lifted += invisible

    def remove(self, names: Sequence[str]) -> None:
        with suppress(BuildError):
            self._pip("uninstall", "--", *names)

    def lock(self) -> tuple[str, ...]:
        """A wheel can pose as further packages, from any URL, so only the URLs that were asked for count."""
        pins = self._pip("freeze").splitlines()
        names = (pin.partition(" @ ")[0] for pin in pins)
        return (*from_registry(pins), *(self._urls[name] for name in names if name in self._urls))

    def interpreter(self) -> str:
        """Make the environment ready for the sandbox, and return its interpreter."""
        python = self.folder / "bin/python"
        # A wheel can put its files anywhere in an environment, and the host goes by these two.
        is_intact = python.is_symlink() and python.readlink() == self._linked_to
        if not (is_intact and (self.folder / "pyvenv.cfg").is_file()):
            raise self.build.failure("A package has replaced the environment's interpreter.")
        mend_commands(self.python, self.folder)
        return str(python)

    def _install_tools(self, tools: Sequence[str]) -> None:
        """uv follows the URLs that a package from a URL names, even to the user's files. So it is shown only names."""
        from_urls = [tool for tool in tools if Requirement(tool).url]
        self.install(from_urls, "--no-deps")
        installed = distributions(path=[*map(str, self.folder.glob("lib/*/site-packages"))])
        theirs = [wanted for found in installed for wanted in found.requires or ()]
        provided = {*map(name_of, from_urls)}
        self.install([wanted for wanted in from_registry([*tools, *theirs]) if name_of(wanted) not in provided])

    def _install_with_wheels(self, requirements: Sequence[str], options: Sequence[str]) -> None:
        """Each time that uv stops at a source, build its wheel and start again."""
        while True:
            with tempfile.NamedTemporaryFile("w") as overrides:
                print(*self._overrides(), sep="\n", file=overrides, flush=True)
                offered = (f"--find-links={wheel.parent.as_uri()}" for wheel in self._wheels.values())
                arguments = "--overrides", overrides.name, *offered, *options
                try:
                    self._pip("install", *arguments, "--", *dict.fromkeys(requirements))
                    return
                except NeedsWheelError as error:
                    requirement, source = error.requirement, error.source
            self._wheels[requirement] = self._wheel(requirement, source)

    def _wheel(self, requirement: str, source: Path) -> Path:
        name = name_of(requirement)
        if requirement in self._wheels:
            raise self.build.failure(f"uv does not take {self._wheels[requirement].name} for {requirement}.")
        if requirement in self.needed_by:
            raise self.build.failure(f"{requirement} has no wheel, and needs itself in order to build one.")

        def fill(build: Build, folder: Path) -> None:
            with staging() as scratch:

                def interpreter_with(tools: Sequence[str]) -> Interpreter:
                    place, needed_by = Path(tempfile.mkdtemp(dir=scratch)) / "tools", (*self.needed_by, requirement)
                    installer = Installer(
                        build, self.executor, place, self.python, self.when, (), self.provisions, needed_by
                    )
                    installer._install_tools(tools)
                    return self.provisions.given_to(Interpreter(installer.interpreter()))

                build_wheel(build, self.executor, name, source, interpreter_with, folder)

        # With `needed_by` in the key, two builds that need each other cannot wait for each other.
        key = key_of(self.python, requirement, digest_of(source), self.needed_by, self.provisions)
        return next(built("downloads", f"wheel-{key}", f"a wheel of {without_logins(requirement)}", fill).iterdir())

    def _overrides(self) -> list[str]:
        never = [f"{name}; python_version < '0'" for name in self.own_names]
        wheels = {name_of(wanted): wheel for wanted, wheel in self._wheels.items()}
        return never + [f"{name} @ {wheel.as_uri()}" for name, wheel in wheels.items() if name in self._urls]

    def _pip(self, command: str, *arguments: str) -> str:
        return run_uv_pip(self.build, self.python, self.folder, command, *arguments)

    def _dates(self, options: Sequence[str]) -> list[str]:
        dates = dict.fromkeys(_TOOLS, _cutoff(max(self.when, _TOOLS_FROM))) | dict.fromkeys(self._lifted, "false")
        dates |= dict.fromkeys(map(name_of, self.ahead), _cutoff(self.when + _UNTIL_RELEASED))
        flags = {f"--exclude-newer-package={name}": value for name, value in dates.items()}
        given = {option.rpartition("=")[0] for option in options}
        return [
            f"--exclude-newer={_cutoff(self.when)}",
            *(f"{flag}={flags[flag]}" for flag in flags if flag not in given),
        ]


def _cutoff(day: date) -> str:
    return f"{day}T23:59:59Z"
