"""Gather the programs that run inside a sandbox into one entry of the cache."""

import os
import shutil
from functools import cache
from pathlib import Path

from mendgym.store.cache import discard, entry, key_of


def guest_folder() -> Path:
    """The files of all our `guest` folders, side by side, as a sandbox sees them."""

    def fill(folder: Path) -> None:
        for path in paths:
            shutil.copyfile(path, folder / path.name).chmod(0o644)

    digest, paths = _guest_files()
    if len(os.listdir(folder := entry("guests", digest, fill))) >= len(paths):
        return folder
    discard(folder)
    return entry("guests", digest, fill)


@cache
def _guest_files() -> tuple[str, list[Path]]:
    paths = sorted(path for path in Path(__file__).parent.parent.glob("**/guest/*") if path.is_file())
    return key_of(*map(Path.read_bytes, paths)), paths
