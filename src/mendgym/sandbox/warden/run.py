"""All that the warden knows of the request that its server has in hand."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mendgym.sandbox.warden.disk import Disk
from mendgym.sandbox.warden.ports import Ports
from mendgym.sandbox.warden.processes import Processes
from mendgym.sandbox.warden.view import View


@dataclass
class Run:
    """Between requests there is one too, for the server's own imports."""

    view: View
    processes: Processes
    ports: Ports
    writable: tuple[str, ...]
    """The host's folders in which it may change things."""
    output: str
    """The one of them that is kept, if any."""
    process_list: str
    """A folder in which the warden lists the run's processes."""
    listings: Mapping[str, str] = field(default_factory=dict)
    """By the host's folder, one to list in its place."""
    disk: Disk | None = None
    uses_tmp: bool = False
    """Whether it has named /tmp or /dev/shm, which a hurried run has only in part."""
    datagram_clients: set[str] = field(default_factory=set)
    """The sockets for datagrams that it has connected, and may be about to send on."""
    lacked: set[str] = field(default_factory=set)
    """What it asked for that a run under bubblewrap would have had."""
