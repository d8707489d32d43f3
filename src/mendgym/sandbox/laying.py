"""A commit's snapshot with a task's own files laid over it, as when a bug is written into working code."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from mendgym.encoding import encode
from mendgym.sandbox.model import File
from mendgym.store.cache import cache_folder, entry, hand_over, key_of


def differing(snapshot: str, files: Sequence[File]) -> tuple[File, ...]:
    """The files that the snapshot lacks, or holds with other contents."""
    root = cache_folder("snapshots") / snapshot
    return tuple(file for file in files if not _holds(root / file.path, file.text))


def snapshot_without(snapshot: str, paths: Sequence[str]) -> str:
    """The name of a copy of the snapshot that has neither these files nor any bytecode.

    Writing over a file in a run is not enough. Its bytecode would stay, and a container can read the whole snapshot.
    """
    root = cache_folder("snapshots") / snapshot
    left_out = {root / path for path in paths}

    def fill(copy: Path) -> None:
        shutil.copytree(root, copy, symlinks=True, ignore=ignored, copy_function=_link, dirs_exist_ok=True)
        for folder, _, _ in os.walk(copy):
            hand_over(folder)

    def ignored(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if name == "__pycache__" or Path(folder, name) in left_out]

    return entry("snapshots", key_of(snapshot, sorted(paths)), fill).name


def _holds(path: Path, text: str | None) -> bool:
    if text is None:
        return not os.path.lexists(path)
    return path.is_file() and not path.is_symlink() and path.read_bytes() == encode(text)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # the file system has no hard links, or no more for this file
        hand_over(shutil.copy2(source, target))
