"""Show a layer's files in the place of an installed folder's own, one by one."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress

from mendgym.sandbox.warden.view import make_placeholders


class Overlays:
    def __init__(self, layers: Mapping[str, str], scratch: str) -> None:
        """`layers` has the layer for each folder. What `scratch` holds is replaced."""
        self.mounts: dict[str, str] = {}
        self.listings: dict[str, str] = {}
        """For each folder that gains names, one that lists them along with its own."""
        self._scratch = scratch
        shutil.rmtree(scratch, ignore_errors=True)
        for folder, layer in layers.items():
            self._lay_over(folder, layer)

    def _lay_over(self, folder: str, layer: str) -> None:
        own, laid = ({name: f"{above}/{name}" for name in os.listdir(above)} for above in (folder, layer))
        for name, path in laid.items():
            if os.path.isdir(path) and os.path.isdir(f"{folder}/{name}"):
                self._lay_over(f"{folder}/{name}", path)
            else:
                self.mounts[f"{folder}/{name}"] = path
        if laid.keys() - own.keys():
            listing = self.listings[folder] = f"{self._scratch}/{len(self.listings)}"
            make_placeholders(f"{listing}/", (own | laid).items())
            for name, path in (own | laid | {"": folder}).items():
                _imitate(path, f"{listing}/{name}")


def _imitate(original: str, placeholder: str) -> None:
    """`find` looks at a listing's entries without the warden, and a new time would point to the changed library."""
    with suppress(FileNotFoundError):
        about = os.stat(original)
        if os.path.isfile(placeholder):
            os.truncate(placeholder, about.st_size)
        os.utime(placeholder, ns=(about.st_atime_ns, about.st_mtime_ns))
