"""The fields that name something on the caller's machine, and how a call describes each such thing."""

from typing import NamedTuple

from mendgym.errors import MendgymError
from mendgym.remote.wire import Fields
from mendgym.toolchains.python.interpreters import VERSION

COMMITS = ("base_commit", "commit")
"""One of these stands beside each `clone`."""
INTERPRETERS = ("python", "old_python")
FOLDERS = ("mounts", "beside", "libraries")


class Parcel(NamedTuple):
    """What stands behind a path, as an entry of a node's cache. It is sent only when the node asks for it."""

    kind: str
    """The cache's folder for it."""
    name: str
    inner: str = ""
    """For a clone, the commit. For a Python or its packages, the version."""
    holds: str = "files"
    """Or "commit", "packages" or "python"."""


class MissingParcelError(MendgymError):
    """A node cannot go on without a parcel."""

    def __init__(self, parcel: Parcel, known: list[str]) -> None:
        super().__init__(f"The worker lacks {parcel.kind}/{parcel.name}.")
        self.parcel, self.known = tuple(parcel), known


def commit_field(fields: Fields) -> str:
    return next(name for name in COMMITS if name in fields)


def is_interpreters_path(fields: Fields, name: str) -> bool:
    """False for a version to build with, and for an interpreter that lies in an image."""
    return bool(fields.get(name)) and not (VERSION.fullmatch(fields[name]) or fields.get("image"))
