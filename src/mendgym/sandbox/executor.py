"""Run commands in the sandbox that the user chose. There is no falling back from one to another."""

import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields

from mendgym.sandbox.bubblewrap import Bubblewrap
from mendgym.sandbox.client import Sandbox
from mendgym.sandbox.container import Container
from mendgym.sandbox.model import Environment, Limits, Run, RunResult, SandboxError
from mendgym.sandbox.shell import Shell
from mendgym.sandbox.unisolated import Unisolated

# Each takes the further host paths that runs may read.
SANDBOXES: dict[str, Callable[[Sequence[str]], Sandbox]] = {
    "bubblewrap": Bubblewrap,
    "docker": lambda mounts: Container("docker", mounts),
    "podman": lambda mounts: Container("podman", mounts),
    "unisolated": lambda mounts: Unisolated(),
}
CONTAINERS = ("docker", "podman")


@dataclass(kw_only=True, eq=False)
class SandboxSettings:
    sandbox: str = field(default="bubblewrap", metadata={"alias": "kind"})  # as a TOML table names it
    """Or "docker", "podman", "unisolated"."""
    python: str = ""
    """The interpreter for the tests, instead of each task's own."""
    image: str = ""
    mounts: Sequence[str] = ()
    """Further host paths that runs may read."""
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        if self.sandbox not in SANDBOXES:
            raise ValueError(f"unknown sandbox {self.sandbox!r}; choose from {', '.join(SANDBOXES)}")


class Executor:
    """Thread-safe. The sandbox opens for the first run."""

    def __init__(self, settings: SandboxSettings) -> None:
        self.settings = SandboxSettings(**{key.name: getattr(settings, key.name) for key in fields(SandboxSettings)})
        self._sandbox: Sandbox | None = None
        self._opening = threading.Lock()
        self.slots: AbstractContextManager[object] = nullcontext()
        """Held for each run. A semaphore here caps the runs at a time."""

    @property
    def sandbox(self) -> Sandbox:
        with self._opening:
            if not self._sandbox:
                self._sandbox = SANDBOXES[self.settings.sandbox](self.settings.mounts)
                weakref.finalize(self, self._sandbox.close)
            return self._sandbox

    def run(
        self, environment: Environment, argv: Sequence[str], stdin: str = "", limits: Limits | None = None
    ) -> RunResult:
        """Raises `SandboxError` if the sandbox fails twice."""
        run = Run(**vars(environment), argv=argv, stdin=stdin, limits=limits or self.settings.limits)
        with self.slots:
            try:
                return self.sandbox.run(run)
            except SandboxError:
                return self.sandbox.run(run)

    def shell(self, environment: Environment, limits: Limits) -> Shell:
        """Raises `SandboxError` if the sandbox fails twice."""
        run = Run(**vars(environment), argv=(), limits=limits)
        try:
            return Shell(self.sandbox, run)
        except SandboxError:
            return Shell(self.sandbox, run)

    def close(self) -> None:
        if self._sandbox:
            self._sandbox.close()
