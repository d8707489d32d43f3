"""Store once the files that many layers hold alike, as the dependencies of a project's commits mostly are."""

import hashlib
import os
import stat
from contextlib import suppress
from pathlib import Path

from mendgym.store.cache import cache_folder


def share_files(folder: Path) -> None:
    """Make each file a hard link into the store. Nothing may write to one afterwards. No link is followed."""
    store = cache_folder("files")
    for above, _, names in os.walk(folder):
        for path in (os.path.join(above, name) for name in names):
            with suppress(OSError):  # the store only saves space
                if stat.S_ISREG(mode := os.lstat(path).st_mode):
                    _share(path, store, stat.S_IMODE(mode))


def _share(path: str, store: Path, mode: int) -> None:
    with open(path, "rb") as file:
        stored = store / f"sha256-{hashlib.file_digest(file, 'sha256').hexdigest()}-{mode:o}"
    try:
        os.link(path, stored)
    except FileExistsError:
        os.link(stored, twin := f"{path}.mendgym-twin")
        os.replace(twin, path)
        Path(twin).unlink(missing_ok=True)  # which is left if the two were one file already
