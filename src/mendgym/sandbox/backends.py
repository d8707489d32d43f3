"""The sandboxes, by name. There is no falling back from one to another."""

from collections.abc import Callable, Sequence

from mendgym.sandbox.bubblewrap import Bubblewrap
from mendgym.sandbox.container import Container
from mendgym.sandbox.model import Sandbox
from mendgym.sandbox.unisolated import Unisolated

# Each takes the further host paths that runs may read.
SANDBOXES: dict[str, Callable[[Sequence[str]], Sandbox]] = {
    "bubblewrap": Bubblewrap,
    "docker": lambda mounts: Container("docker", mounts),
    "podman": lambda mounts: Container("podman", mounts),
    "unisolated": lambda mounts: Unisolated(),
}
CONTAINERS = ("docker", "podman")
