"""The ways to isolate a run. Only sandbox/ may import their modules.

A new one is a module here with a subclass of `Sandbox`, and a line in `SANDBOXES`. That line gives it its `--sandbox`
flag and puts it through tests/sandbox/. If no `Isolation` in guest/ suits it, it brings one.
"""

from mendgym.sandbox.backends.bubblewrap import Bubblewrap
from mendgym.sandbox.backends.container import Docker, Podman
from mendgym.sandbox.backends.host import is_of_the_system as is_of_the_system
from mendgym.sandbox.backends.landlock import Landlock
from mendgym.sandbox.backends.unisolated import Unisolated
from mendgym.sandbox.client import Sandbox

SANDBOXES: dict[str, type[Sandbox]] = {
    "bubblewrap": Bubblewrap,
    "landlock": Landlock,
    "podman": Podman,
    "docker": Docker,
    "unisolated": Unisolated,
}
AUTO = "auto"
STRONGEST_FIRST = ("bubblewrap", "landlock")
"""What `AUTO` chooses from."""
CHOICES = (AUTO, *SANDBOXES)
