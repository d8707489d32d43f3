"""Files and folders of this machine, as entries of another's cache."""

import os
import shutil
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from mendgym.sandbox.mounts import HOLDER, shown_at
from mendgym.store.cache import key_of


def stamp_of(*paths: str) -> str:
    """A key that changes with any file. Two machines that share the folder, or its image, get the same."""
    return key_of(*(sorted(_stamps(path)) for path in paths), paths)


def _stamps(path: str) -> Iterator[tuple[str, int, int]]:
    walked = (os.path.join(above, name) for above, _, names in os.walk(path) for name in names)
    for file in [os.path.realpath(path)] if os.path.isfile(path) else walked:
        if "/__pycache__/" not in file:
            about = os.lstat(file)
            yield file, about.st_size, int(about.st_mtime)


def key_for(field: str, path: str) -> str:
    return key_of(field, stamp_of(path))


def inner_path(path: str) -> str:
    """Where in its entry a file or folder lies. A sandbox shows it under its old path."""
    return f"{HOLDER}{os.path.abspath(shown_at(path))}"


def copy_into_entry(field: str, path: str, entry: Path) -> None:
    """Of the files `beside` a script, only those that a run gets are taken. Hidden ones may hold secrets."""
    target = entry / inner_path(path)
    if field == "beside" and os.path.isdir(path):
        shutil.copytree(path, target, ignore=_not_beside, ignore_dangling_symlinks=True)
    else:
        copy(path, target)


def _not_beside(folder: str, names: list[str]) -> list[str]:
    paths = (Path(folder, name) for name in names)
    return [
        path.name
        for path in paths
        if path.name.startswith((".", "checkpoint-")) or (path.is_symlink() and path.is_dir())
    ]


def copy(source: str | Path, target: Path, left_out: Iterable[str] = ()) -> None:
    """Links inside a folder stay links. `left_out` has patterns for names."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if os.path.isdir(source):
        shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns(*left_out), dirs_exist_ok=True)
    else:
        shutil.copy2(source, target)


def pack(folder: Path, archive: Path) -> None:
    with tarfile.open(archive, "w:gz", compresslevel=1) as file:
        file.add(folder, "")
