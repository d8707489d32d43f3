"""What the server leaves to a back end: how one request is kept apart from the host, and from other requests.

A request is a run, which has one command, or a workspace, which has no `argv` and stays open for many.
"""

from abc import ABC, abstractmethod
from typing import Any, Callable, Dict, List, Optional

Json = Dict[str, Any]

TESTBED = "/testbed"


class Isolation(ABC):
    """The server makes one as it starts, and forks a supervisor for each request, which starts a first process.

    The methods stand roughly in the order of their calls. A step that cannot be taken must raise `OSError`, and not be
    skipped. The client then raises `SandboxError`, so that no patch is blamed.
    """

    serves_once: bool
    """Whether the server is itself the supervisor, of a single request."""
    has_testbed: bool
    """Whether a workspace's tree is at /testbed. If not, that word is replaced in commands and in their output."""
    has_own_user: bool
    """Whether the kernel counts a request's processes apart from the user's others, so that it can limit them."""
    memory_check_s: Optional[float]
    """How often a run's memory is added up. None if something else limits the total."""

    def __init__(self, config: Json) -> None:
        self.config = config

    @abstractmethod
    def make_scratch(self) -> str:
        """In the supervisor: a folder for this request alone."""

    @abstractmethod
    def enter(self, request: Json) -> None:
        """In the supervisor, before the clock starts: make sure that whatever it starts can be found and ended."""

    @abstractmethod
    def host_workspace(self, serve: Callable[[], int]) -> int:
        """Call `serve` as a workspace's first process. Return 0 if it did, once all that it started has ended."""

    @abstractmethod
    def make_tree(self, request: Json, scratch: str) -> str:
        """In the first process: a writable folder with the snapshot and the layers. No write may reach the cache."""

    @abstractmethod
    def link_testbed(self, tree: str) -> str:
        """In a workspace's first process: show the tree at /testbed if possible. Returns where commands start."""

    @abstractmethod
    def temporary_folder(self, request: Json, scratch: str) -> str:
        """The commands' TMPDIR, in which their home is made."""

    def kept_descriptors(self) -> List[int]:
        """In a run's first process: those that `confine_command` will need."""
        return []

    @abstractmethod
    def confine(self) -> None:
        """In the first process, once the files are written and before any command: give up for good what it must."""

    def confine_command(self) -> None:  # noqa: B027
        """In each command's own process, before anything else."""

    def first_stamps(self) -> Optional[Json]:
        """In a workspace's first process: each path's inode and ctime as the tree was made, if they are known."""
        return None

    def upper_folder(self, scratch: str) -> str:
        """Where an overlay keeps what commands have touched in the tree. Empty if there is no overlay."""
        return ""

    @abstractmethod
    def processes(self) -> List[int]:
        """In the supervisor of a run that is being cut short: the run's processes, to add up their CPU time."""

    @abstractmethod
    def end_run(self, first: int) -> Json:
        """In the supervisor, once a run's first process has ended: end all the others.

        It may return `lacked` and `was_misled` for the `RunResult`, and `overran` if the disk limit ended the run.
        """

    def with_usual_paths(self, text: str) -> str:
        """In the supervisor: what a run wrote, as if it had had the same paths as any other."""
        return text

    @abstractmethod
    def remove_scratch(self, scratch: str) -> None:
        """In the supervisor, before it replies, and after a failure too."""
