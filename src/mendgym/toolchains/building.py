"""Build something into the cache: once, with a log, and with all of a stranger's code inside the sandbox."""

import logging
import os
import re
import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mendgym.encoding import decode, encode
from mendgym.sandbox.executor import Executor, SandboxSettings
from mendgym.sandbox.model import Environment, Interpreter, Limits, RunResult
from mendgym.store.cache import cache_folder, entry, hand_over, hand_over_all
from mendgym.toolchains.model import BuildError, Project

_LIMITS = Limits(timeout_s=3_600, memory_mb=16_384, processes=2_048, disk_mb=8_192, output_bytes=2_000_000)
_FETCH_TIMEOUT_S = 1_800
_FAILURE_KEPT_S = 600  # so that the tasks which share a build do not each wait for it to fail
_SHOWN_LINES = 12
_QUIET_S = 3  # a shorter build is not announced
# Words in a build's output, with what to try.
_REMEDIES = {
    ("name resolution", "Network is unreachable", "Failed to download", "urlopen error", "ENOTFOUND", "EAI_AGAIN"): (
        "It needs the network, which no build gets. Name what it fetches in `packages` or `mounts`"
    ),
    (".h: No such file", "cannot find -l"): "A native library is missing. Name it in `native_libraries`",
    ("No module named",): "The build needs a package that the project does not declare. Name it in `packages`",
}
_OTHER_REMEDY = "Try another `python`, `as_of`, `packages` or `setup`"
_REGISTRY_TROUBLE = re.compile(
    r"(?i)certificate|unauthori[sz]ed|forbidden|failed to fetch|failed dependency|\bE(40[13]|424)\b|_FETCH_(40[13]|424)"
)
_OUTAGE = re.compile(
    r"(?i)connection (refused|reset)|timed out|dns error|resolve host|no such host|bad gateway|service unavailable"
    r"|\bE(5\d\d|CONN\w+|NOTFOUND|AI_AGAIN)\b|_FETCH_5"
)
UNREACHABLE = "Check that the registry can be reached, and try again"
_LOGIN = re.compile(r"(?<=://)(?!git@)[^/\s]+@")

_log = logging.getLogger("mendgym.notices")
_failures: dict[Path, tuple[float, BuildError]] = {}


def without_logins(text: str) -> str:
    """Without the user names, passwords and tokens that its URLs have in front of their hosts."""
    return _LOGIN.sub("", text)


def require_may_follow_manifests(settings: SandboxSettings) -> None:
    if not settings.follows_manifests:
        raise BuildError(
            "The server fetches npm packages and crates only for its own tasks. Start it with the task file."
        )


def fetch_remedy(printed: str) -> str:
    """What to try after a package manager failed with this output."""
    if _OUTAGE.search(printed):
        return UNREACHABLE
    if _REGISTRY_TROUBLE.search(printed):
        return "Check that the registry can be reached with your credentials, or try another `as_of` or `packages`"
    return "Try another `as_of` or `packages`"


def is_outage(error: BuildError) -> bool:
    """Whether a registry could not be reached, which says nothing of the project."""
    return UNREACHABLE in str(error)


def _build_remedy(printed: str) -> str:
    known = (remedy for signs, remedy in _REMEDIES.items() if any(sign in printed for sign in signs))
    return next(known, _OTHER_REMEDY)


class FetchError(BuildError):
    """A package manager failed."""


@dataclass(frozen=True)
class Build:
    label: str
    log: Path

    def fetch(
        self, argv: Sequence[str], folder: Path | None = None, env: Mapping[str, str | None] | None = None
    ) -> str:
        """Run a package manager on the host, with the user's network and credentials. Returns its standard output.

        The command must be one that runs no code of a project or of a package. A variable of None is unset.
        """
        variables = {**os.environ, **(env or {})}
        try:
            done = subprocess.run(
                argv,
                cwd=folder or self.log.parent,
                env={name: value for name, value in variables.items() if value is not None},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_FETCH_TIMEOUT_S,
                umask=0o022,
            )
        except subprocess.TimeoutExpired as error:
            raise self.failure(f"{argv[0]} took more than {_FETCH_TIMEOUT_S} seconds.") from error
        self.record(argv, printed := decode(done.stdout + done.stderr))
        if done.returncode:
            raise FetchError(str(self.failure(printed, fetch_remedy(printed))), printed)
        return decode(done.stdout)

    def in_sandbox(
        self,
        executor: Executor,
        environment: Environment,
        argv: Sequence[str],
        output: Path,
        stdin: str = "",
        remedy_for: Callable[[str], str] = _build_remedy,
    ) -> RunResult:
        """Run a stranger's code. What it is to keep, it writes to `output`, which it knows as $MENDGYM_OUTPUT."""
        hand_over(output)
        interpreter = environment.interpreter._replace(output=str(output))
        done = executor.run(replace(environment, interpreter=interpreter, reserves_memory=True), argv, stdin, _LIMITS)
        hand_over_all(output)  # not every back end's runs have the same user
        self.record(argv, done.output)
        if done.exit_code:
            raise self.failure("It ran out of time." if done.timed_out else done.output, remedy_for(done.output))
        return done

    def failure(self, printed: str, remedy: str = _OTHER_REMEDY) -> BuildError:
        ending = "\n".join(line[:500] for line in without_logins(printed).strip().split("\n")[-_SHOWN_LINES:])
        advice = f"{remedy} (see --settings). The whole log is {self.log}."
        return BuildError(f"Building {self.label} failed:\n{ending}\n{advice}", printed)

    def record(self, argv: Sequence[str], printed: str) -> None:
        with self.log.open("ab") as file:
            file.write(encode(without_logins(f"$ {shlex.join(argv)}\n{printed}\n")))


def built(kind: str, name: str, label: str, fill: Callable[[Build, Path], object]) -> Path:
    """An entry of the cache. Raises `BuildError` if it has to be made and cannot be."""

    def make(folder: Path) -> None:
        log, started = entry("logs", f"{kind}-{name}") / "build.log", time.monotonic()
        if target in _failures and started < _failures[target][0] + _FAILURE_KEPT_S:
            raise _copy_of(_failures[target][1])
        announcement = threading.Timer(_QUIET_S, _log.info, ("Building %s. Its log is %s.", label, log))
        announcement.start()
        try:
            fill(Build(label, log), folder)
        except BuildError as error:
            _failures[target] = time.monotonic(), _copy_of(error)
            raise
        finally:
            announcement.cancel()
        if (seconds := time.monotonic() - started) > _QUIET_S:
            _log.info("Built %s in %.0f s.", label, seconds)

    target = cache_folder(kind) / name
    return entry(kind, name, make)


def _copy_of(error: BuildError) -> BuildError:
    return type(error)(str(error), error.printed)


def uses_image(project: Project, executor: Executor) -> bool:
    """Whether an image gives the interpreter and the tools. A task's own yields to `build` and to `--python`."""
    settings, runtime = executor.settings, project.runtime
    if settings.needs_image:
        return True
    is_wanted = settings.images or not project.clone  # with a clone, gigabytes are fetched only on request
    is_replaced = runtime.build or settings.python
    return bool(runtime.image and is_wanted and not is_replaced) and executor.capabilities.unpacks_images


def in_image(project: Project, settings: SandboxSettings) -> Environment:
    """An image brings its own tools and packages, and may hold the repository too."""
    runtime = project.runtime
    python = settings.python or (runtime.python if runtime.image and not settings.image else "")
    workdir = "" if settings.image else runtime.workdir
    return Environment(
        interpreter=Interpreter(python, image=settings.image or runtime.image, workdir=workdir),
        snapshot="" if workdir else project.snapshot,
        # Its commands lie beside its interpreter, as if its environment were active.
        search_paths={"PATH": [os.path.dirname(python)] if "/" in python else []},
    )
