"""What a sandbox is asked to do, and what comes back."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from signal import SIGKILL, SIGTERM
from typing import Any, NamedTuple

from mendgym.defaults import DefaultFloat, DefaultInt, is_given
from mendgym.errors import MendgymError

TASK_LIMITS = ("timeout_s", "memory_mb", "disk_mb", "processes")


class SandboxError(MendgymError):
    """The sandbox failed. A command that fails, hangs or is killed inside it is a `RunResult` instead."""


class OutageError(SandboxError):
    """A failure that no patch can have caused, and that may pass."""


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What callers must know of a back end. No flag has a default, so each back end states it, and says why."""

    runs_in_image: bool
    """Runs take their interpreter and tools from an image. If not, they use this machine's, and what is built here."""
    unpacks_images: bool
    """It can also take them from a task's image, with no container engine."""
    covers_paths: bool
    """`Environment.covered` takes effect."""
    overlays_folders: bool
    """`Environment.overlays` takes effect."""
    can_hurry: bool
    """`Environment.is_hurried` takes effect."""

    @property
    def takes_images(self) -> bool:
        return self.runs_in_image or self.unpacks_images


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one run may use. A limit that is given outranks the task's own, even if it equals the default."""

    timeout_s: float = DefaultFloat(300)
    memory_mb: int = DefaultInt(4_096)
    """For all its processes together, on top of what the warm server has already loaded."""
    processes: int = DefaultInt(256)
    """Threads count too."""
    disk_mb: int = DefaultInt(512)
    output_bytes: int = 100_000
    """Of longer output, the start and the end are kept."""

    def __post_init__(self) -> None:
        for limit in fields(self):
            if not 0 < getattr(self, limit.name) < math.inf:
                raise ValueError(f"{limit.name} must be a finite number above 0, not {getattr(self, limit.name)}")

    @property
    def given(self) -> dict[str, Any]:
        """Of the limits that a task can have too, those that the user set."""
        return {name: value for name in TASK_LIMITS if is_given(value := getattr(self, name))}


class Interpreter(NamedTuple):
    """Where a run's Python comes from. Runs with equal ones share a warm server."""

    python: str = ""  # a path on the host, or in the image; empty for the default
    preload: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()  # set before anything is imported
    libraries: tuple[str, ...] = ()  # folders that go ahead of the installed packages
    image: str = ""
    workdir: str = ""  # where the image has the repository, if it does
    mounts: tuple[str, ...] = ()  # further host paths that runs may read
    output: str = ""  # a host folder that runs may write to, and find as $MENDGYM_OUTPUT


class File(NamedTuple):
    path: str
    text: str | None  # None deletes it
    executable: bool = False


@dataclass(frozen=True, kw_only=True)
class Environment:
    """What a command finds when it starts."""

    interpreter: Interpreter = field(default_factory=Interpreter)
    snapshot: str = ""
    """The base tree, from `mendgym.store.snapshots`."""
    layers: Sequence[str] = ()
    """Folders under `cache_folder("layers")`, whose files show wherever the snapshot has none."""
    overlays: Mapping[str, str] = field(default_factory=dict)
    """By folder outside the workspace, a layer whose files show in the place of its own. Needs `overlays_folders`."""
    files: Sequence[File] = ()
    """Written over the snapshot, in order."""
    env: Mapping[str, str] = field(default_factory=dict)
    search_paths: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By variable, the folders of the workspace that go in front of its value."""
    covered: Sequence[str] = ()
    """Paths that must look empty. Needs `covers_paths`."""
    unloaded: Sequence[str] = ()
    """If the warm server has loaded one of these, the command starts cold."""
    reserves_memory: bool = False
    """Count the memory that is writable, since Node, Go and the JVM reserve far more address space than they use."""
    activate: str = ""
    """For a workspace: a guest module whose `activate()` sets the variables that the project's tools need."""
    may_hang: bool = False
    """If it runs out of time without using the CPU, the caller will judge that, so it is not made again."""
    is_hurried: bool = False
    """The back end may save time by giving the run other paths than the usual ones, and refusals in place of gaps."""


@dataclass(frozen=True, kw_only=True)
class Run(Environment):
    argv: Sequence[str]
    """A first word of "python" means the run's interpreter. Without any, the workspace stays open for commands."""
    stdin: str = ""
    limits: Limits = field(default_factory=Limits)
    cold: bool = False
    """Start a new interpreter instead of forking the warm one."""


@dataclass(frozen=True, kw_only=True)
class RunResult:
    exit_code: int
    timed_out: bool
    output: str
    report: str
    """What the command wrote to descriptor 3."""
    wall_s: float
    cpu_s: float
    lacked: Sequence[str] = ()
    """What the command asked for and this back end cannot give, such as "ptrace". Others could have."""
    was_misled: bool = False
    """Whether `Environment.is_hurried` is known to have made a difference."""

    @property
    def is_doubtful(self) -> bool:
        """Whether the machine may be what ended it: it was killed, or ran out of time without using the CPU."""
        return self.cpu_s < self.wall_s / 2 if self.timed_out else self.exit_code in (128 + SIGKILL, 128 + SIGTERM)


Piece = tuple[int, str | None]
"""What goes through a workspace's tunnel: a connection's number, and its next bytes as Latin-1. None closes it."""


class CommandResult(NamedTuple):
    """What a command in a workspace did."""

    exit_code: int
    """124 if it ran out of time."""
    output: str
    """Both streams. Of a long output, the start and the end."""
    timed_out: bool
