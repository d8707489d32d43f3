"""Commits as plain folders, without history. Each is written once, and its files are hard links into one store."""

import errno
import logging
import os
import shutil
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO

from mendgym.encoding import encode
from mendgym.errors import DataError
from mendgym.filekinds import is_code
from mendgym.patch.model import EXECUTABLE
from mendgym.store.cache import cache_folder, entry, hand_over, key_of, link_or_copy
from mendgym.trees.commit import CommitTree
from mendgym.trees.git import Objects, git
from mendgym.trees.lfs import present_files
from mendgym.trees.submodules import submodules_of

# Bytecode and compilers go by a file's time, so a patched file must never have that of its base.
_STORED_AT = 1_000_000_000

_log = logging.getLogger("mendgym.notices")


def snapshot_of(clone: str, commit: str) -> str:
    """The name, under `cache_folder("snapshots")`, of a folder with the commit's files.

    It holds each submodule whose commit the clone has, and the contents of each LFS file that the clone has. Data files
    that a partial clone cannot give are left out.
    """
    tree, submodules = tree_id(clone, commit), submodules_of(clone, commit)
    additions = [(module.path, module.commit) for module in submodules]
    for holder, held in ((clone, commit), *((module.clone, module.commit) for module in submodules)):
        additions += [(path, contents.name) for path, contents in present_files(holder, held).items()]
    absent = absent_data(clone, tree)
    name = key_of(tree, additions, *absent) if additions or absent else tree

    def fill(folder: Path) -> None:
        _check_out(clone, commit, folder, absent)
        for module in submodules:
            _check_out(module.clone, module.commit, folder / module.path)

    entry("snapshots", name, fill)
    return name


def snapshot_has(snapshot: str, path: str, text: str | None) -> bool:
    """Whether the snapshot has an ordinary file with this text at the path. For None, whether it has nothing there."""
    place = cache_folder("snapshots") / snapshot / path
    if text is None:
        return not os.path.lexists(place)
    return place.is_file() and not place.is_symlink() and place.read_bytes() == encode(text)


def snapshot_without(snapshot: str, paths: Sequence[str], purpose: str = "") -> str:
    """The name of a copy of the snapshot that has neither these files nor any bytecode.

    Writing over a file in a run is not enough. Its bytecode would stay, and a container can read the whole snapshot.
    Each `purpose` gets a copy of its own.
    """
    root = cache_folder("snapshots") / snapshot
    left_out = {root / path for path in paths}

    def fill(copy: Path) -> None:
        shutil.copytree(root, copy, symlinks=True, ignore=ignored, copy_function=link_or_copy, dirs_exist_ok=True)
        for folder, _, _ in os.walk(copy):
            hand_over(folder)

    def ignored(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if name == "__pycache__" or Path(folder, name) in left_out]

    return entry("snapshots", key_of(snapshot, sorted(paths), purpose), fill).name


@lru_cache(maxsize=4_096)
def tree_id(clone: str, commit: str) -> str:
    return git(clone, "rev-parse", "--verify", "--end-of-options", f"{commit}^{{tree}}").strip()


@lru_cache(maxsize=4_096)
def absent_data(clone: str, tree: str) -> tuple[str, ...]:
    """The paths of the files that hold no code, and that git has neither stored nor can fetch."""
    listed = git(clone, "rev-list", "--objects", "--missing=print", "--quiet", tree)
    if not (missing := {line[1:] for line in listed.split() if line.startswith("?")}):
        return ()
    blobs = {path: blob for path, blob in CommitTree(clone, tree, {}).blob_ids().items() if blob in missing}
    absent = tuple(path for path, blob in blobs.items() if not (is_code(path) or _can_fetch(clone, blob)))
    if absent:
        _log.warning("%s lacks the contents of %s, so runs go without. Is it partial?", clone, ", ".join(absent[:3]))
    return absent


def _can_fetch(clone: str, blob: str) -> bool:
    try:
        git(clone, "cat-file", "-e", blob)
    except DataError:
        return False
    return True


def _check_out(clone: str, commit: str, folder: Path, absent: Collection[str] = ()) -> None:
    """Neither `git archive` nor a checkout will do: attributes and filters would change or drop files."""
    store, tree, in_lfs = cache_folder("files"), tree_id(clone, commit), present_files(clone, commit)
    _settle(folder, 0o755)
    folders = {""}
    with Objects(clone) as objects:
        for record in git(clone, "ls-tree", "-r", "-t", "-z", "--full-tree", tree).split("\0")[:-1]:
            about, _, path = record.partition("\t")
            mode, kind, blob = about.split()
            # A forged tree can have a name with a slash in it, which would lead through a link.
            if {"", ".", "..", ".git"} & set(path.split("/")) or path.rpartition("/")[0] not in folders:
                raise DataError(f"{clone}: tree {tree} has the unsafe path {path!r}.")
            target = f"{folder}/{path}"
            if kind != "blob":
                os.mkdir(target)
                _settle(target, 0o755)
                folders.add(path)
            elif mode == "120000":
                os.symlink(objects.read(blob), target)
            elif contents := in_lfs.get(path):
                _link(store / f"lfs-{contents.name}-{mode}", target, partial(_copy, contents))
            elif path not in absent:
                _link(store / f"{blob}-{mode}", target, partial(_write_blob, objects, blob))


def _write_blob(objects: Objects, blob: str, file: BinaryIO) -> None:
    file.write(objects.read(blob))


def _copy(contents: Path, file: BinaryIO) -> None:
    with contents.open("rb") as source:
        shutil.copyfileobj(source, file)


def _link(stored: Path, target: str, fill: Callable[[BinaryIO], None]) -> None:
    """Link the stored file, whose name ends with its mode. If it is not there, write it with `fill` and store it."""
    try:
        os.link(stored, target)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.EMLINK, errno.EPERM, errno.EOPNOTSUPP):
            raise
        with open(target, "xb") as file:
            fill(file)
        _settle(target, 0o755 if stored.name.endswith(EXECUTABLE) else 0o644)
        os.utime(target, (_STORED_AT, _STORED_AT))
        with suppress(OSError):  # the store only saves space
            os.link(target, stored)


def _settle(path: str | Path, mode: int) -> None:
    os.chmod(path, mode)
    hand_over(path)
