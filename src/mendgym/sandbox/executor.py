"""Run commands in the sandbox that the user chose, or else in the strongest that works on this machine."""

import math
import os
import threading
import weakref
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Protocol, TypeVar

from mendgym.sandbox.backends import AUTO, CHOICES, SANDBOXES, STRONGEST_FIRST
from mendgym.sandbox.client import Sandbox
from mendgym.sandbox.guests import guest_folder
from mendgym.sandbox.model import (
    Capabilities,
    Environment,
    Interpreter,
    Limits,
    OutageError,
    Run,
    RunResult,
    SandboxError,
)
from mendgym.sandbox.shell import Shell
from mendgym.store.cache import cache_folder, entry_holding, identity

_CPU_LIMIT = Path("/sys/fs/cgroup/cpu.max")
_REMEDY = "--sandbox chooses another sandbox. See docs/scale/sandbox.md."

_have_worked: set[str] = set()


def usable_cores() -> int:
    """A pod sees all its node's cores, but its limit may give it the time of only a few."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # there is no limit
        quota, period = map(int, _CPU_LIMIT.read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


@dataclass(frozen=True, kw_only=True)
class SandboxSettings:
    sandbox: str = field(default=AUTO, metadata={"alias": "kind"})  # as a TOML table names it
    """One of `CHOICES`."""
    python: str = ""
    """The interpreter for the tests, instead of each task's own."""
    image: str = ""
    images: bool = False
    """Use a task's own image even if it has a clone."""
    mounts: Sequence[str] = ()
    """Further host paths that runs may read."""
    limits: Limits = field(default_factory=Limits)
    remote: str = ""
    """The address of a `mendgym serve` or of a Ray cluster, if code is to run there. An `Executor` ignores it."""
    follows_manifests: bool = True
    """Whether npm and Cargo may fetch what a project names, which can be a repository on this machine."""

    def __post_init__(self) -> None:
        if self.sandbox not in CHOICES:
            raise ValueError(f"unknown sandbox {self.sandbox!r}; choose from {', '.join(CHOICES)}")
        object.__setattr__(self, "mounts", tuple(self.mounts))

    @property
    def candidates(self) -> tuple[str, ...]:
        """The back ends that it allows, in the order in which they are tried."""
        return STRONGEST_FIRST if self.sandbox == AUTO else (self.sandbox,)

    def accepts(self, other: "SandboxSettings") -> bool:
        """Whether it leaves the back end open, or names one that the other allows."""
        return self.sandbox in (AUTO, *other.candidates)

    @property
    def needs_image(self) -> bool:
        """Whether no run can use this machine's interpreters and tools."""
        return bool(self.image) or SANDBOXES[self.candidates[0]].capabilities.runs_in_image


Found = TypeVar("Found", covariant=True)


class Job(Protocol[Found]):
    """Work that needs a sandbox. It is a frozen record of plain data, so it can be sent to wherever the sandbox is."""

    def run(self, executor: "Executor") -> Found: ...


class JobRunner(Protocol):
    """An `Executor`, or a grader that has one."""

    def execute(self, job: Job[Found]) -> Found:
        """Return what the job returns, and raise what it raises."""


@cache
def _shared_slots(pid: int, max_runs: int) -> threading.BoundedSemaphore:
    """A command may hold several graders, and its -j caps them together. A fork gets slots of its own."""
    return threading.BoundedSemaphore(max_runs)


class Executor:
    """Thread-safe. The sandbox opens for the first run. Runs beyond `max_runs` wait their turn, unless it is 0."""

    def __init__(self, settings: SandboxSettings, max_runs: int = 0) -> None:
        self.settings = settings
        self.passed_over: dict[str, str] = {}
        """Why each stronger back end does not work here, once one has been chosen."""
        self._sandbox: Sandbox | None = None
        self._name = settings.candidates[0] if len(settings.candidates) == 1 else ""
        self._opening, self._is_closed = threading.Lock(), False
        self._works, self._max_runs = False, max_runs
        self._slots = _shared_slots(os.getpid(), max_runs) if max_runs else nullcontext()

    @property
    def sandbox(self) -> Sandbox:
        with self._opening:
            if self._is_closed:
                raise OutageError("The sandbox is closed.")
            if not self._sandbox:
                self._sandbox = SANDBOXES[self._name](self.settings.mounts) if self._name else self._first_that_works()
                weakref.finalize(self, self._sandbox.close)
            return self._sandbox

    @property
    def name(self) -> str:
        """Of the back end. Raises `SandboxError` if one must be chosen and none works."""
        if not self._name:
            self.sandbox  # noqa: B018
        return self._name

    @property
    def capabilities(self) -> Capabilities:
        return SANDBOXES[self.name].capabilities

    def _first_that_works(self) -> Sandbox:
        """Only a run can tell. One that has worked in this process is not tried again."""
        for name in self.settings.candidates:
            try:
                sandbox = SANDBOXES[name](self.settings.mounts)
                if name not in _have_worked and (done := sandbox.run(Run(argv=["true"]))).exit_code:
                    sandbox.close()
                    raise SandboxError(f"It cannot even run `true`: {done.output}")
            except SandboxError as error:
                self.passed_over[name] = str(error)
            else:
                self._name = name
                _have_worked.add(name)
                return sandbox
        raise SandboxError("".join(f"\n{name}: {why}" for name, why in self.passed_over.items()).strip())

    def run(
        self, environment: Environment, argv: Sequence[str], stdin: str = "", limits: Limits | None = None
    ) -> RunResult:
        """A run that the machine may have ended is made again.

        Raises `SandboxError` if the sandbox fails twice, and `OutageError` if its files are taken from the cache.
        """
        run = Run(**vars(environment), argv=argv, stdin=stdin, limits=limits or self.settings.limits)
        with self._slots:
            try:
                result = self._while_stored(run)
                if not result.is_doubtful or (result.timed_out and environment.may_hang):
                    return result
            except SandboxError:
                self.sandbox.retire_idle()
            return self._while_stored(run)

    def execute(self, job: Job[Found]) -> Found:
        return job.run(self)

    def require_working(self) -> None:
        """Raises `SandboxError`, with the remedy, if nothing at all can be run. Once it has passed, it is free."""
        if self._works:
            return
        settings = self.settings
        try:
            if self.capabilities.runs_in_image and not settings.image:  # each task names its own
                self.sandbox.require_service()
            else:
                self.run(Environment(interpreter=Interpreter(settings.python, image=settings.image)), ["true"])
        except SandboxError as error:
            raise SandboxError(f"No test can be run, since the sandbox does not work. {error}\n{_REMEDY}") from error
        self._works = True

    def _while_stored(self, run: Run) -> RunResult:
        layers = *run.layers, *run.overlays.values()
        folders = [cache_folder("snapshots") / run.snapshot, *(cache_folder("layers") / name for name in layers)]
        # A layer may be named by a part of its entry, which need not exist.
        folders = [*map(entry_holding, folders), guest_folder()]
        result = self.sandbox.run(run) if (before := identity(folders)) else None
        if result is None or identity(folders) != before:
            self.sandbox.retire_idle()
            raise OutageError("Its files were deleted from the cache.")
        return result

    @property
    def free_cores(self) -> int:
        """Of those that it may use, beside the runs that are under way here."""
        return min(usable_cores(), self._max_runs or usable_cores()) - self.sandbox.busy

    def shell(self, environment: Environment, limits: Limits) -> Shell:
        """Raises `SandboxError` if the sandbox fails twice."""
        run = Run(**vars(environment), argv=(), limits=limits)
        try:
            return Shell(self.sandbox, run)
        except SandboxError:
            self.sandbox.retire_idle()
            return Shell(self.sandbox, run)

    def close(self) -> None:
        self._is_closed = True
        if self._sandbox:
            self._sandbox.close()
