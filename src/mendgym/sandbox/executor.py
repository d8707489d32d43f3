"""Run commands in the sandbox that the user chose. There is no falling back from one to another."""

import os
import threading
import weakref
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol, TypeVar

from mendgym.sandbox.backends import SANDBOXES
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

_REMEDY = "--sandbox chooses another sandbox. See docs/sandbox.md."


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True, kw_only=True)
class SandboxSettings:
    sandbox: str = field(default="bubblewrap", metadata={"alias": "kind"})  # as a TOML table names it
    """A key of `SANDBOXES`."""
    python: str = ""
    """The interpreter for the tests, instead of each task's own."""
    image: str = ""
    mounts: Sequence[str] = ()
    """Further host paths that runs may read."""
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        if self.sandbox not in SANDBOXES:
            raise ValueError(f"unknown sandbox {self.sandbox!r}; choose from {', '.join(SANDBOXES)}")
        object.__setattr__(self, "mounts", tuple(self.mounts))

    @property
    def capabilities(self) -> Capabilities:
        return SANDBOXES[self.sandbox].capabilities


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
        self.settings, self.capabilities = settings, settings.capabilities
        self._sandbox: Sandbox | None = None
        self._opening, self._is_closed = threading.Lock(), False
        self._works = False
        self._slots = _shared_slots(os.getpid(), max_runs) if max_runs else nullcontext()

    @property
    def sandbox(self) -> Sandbox:
        with self._opening:
            if self._is_closed:
                raise OutageError("The sandbox is closed.")
            if not self._sandbox:
                self._sandbox = SANDBOXES[self.settings.sandbox](self.settings.mounts)
                weakref.finalize(self, self._sandbox.close)
            return self._sandbox

    def run(
        self, environment: Environment, argv: Sequence[str], stdin: str = "", limits: Limits | None = None
    ) -> RunResult:
        """A run that the machine may have ended is made again.

        Raises `SandboxError` if the sandbox fails twice, and `OutageError` if its files are taken from the cache.
        """
        run = Run(**vars(environment), argv=argv, stdin=stdin, limits=limits or self.settings.limits)
        with self._slots:
            try:
                if not (result := self._while_stored(run)).is_doubtful:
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

    def has_cores_for(self, runs: int) -> bool:
        """Beside the runs that are under way here."""
        return self.sandbox.busy + runs <= usable_cores()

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
