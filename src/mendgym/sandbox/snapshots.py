"""Commits as plain folders, without history. Each is written once, and its files are hard links into one store."""

import errno
import os
import threading
from functools import lru_cache, partial
from pathlib import Path

from mendgym.encoding import decode
from mendgym.errors import DataError
from mendgym.patch.model import EXECUTABLE
from mendgym.sandbox.cache import cache_folder, write_once
from mendgym.trees.git import Objects, git

SANDBOX_UID = 65534  # "nobody": who runs are when root starts them

_writing = threading.Lock()


def snapshot_of(clone: str, commit: str) -> str:
    """The name, under `cache_folder("snapshots")`, of a folder with the commit's files."""
    name = _tree_id(clone, commit)
    with _writing:
        write_once(cache_folder("snapshots") / name, partial(_check_out, clone, name))
    return name


@lru_cache(maxsize=4_096)
def _tree_id(clone: str, commit: str) -> str:
    return decode(git(clone, "rev-parse", "--verify", "--end-of-options", f"{commit}^{{tree}}")).strip()


def _check_out(clone: str, tree: str, folder: Path) -> None:
    """Neither `git archive` nor a checkout will do: attributes and filters would change or drop files."""
    store = cache_folder("files")
    _hand_over(folder, 0o755)
    with Objects(clone) as objects:
        for record in decode(git(clone, "ls-tree", "-r", "-t", "-z", "--full-tree", tree)).split("\0")[:-1]:
            entry, _, path = record.partition("\t")
            mode, kind, blob = entry.split()
            if {"..", ".git"} & set(path.split("/")):
                raise DataError(f"{clone}: tree {tree} has the unsafe path {path!r}.")
            target = f"{folder}/{path}"
            if kind != "blob":
                os.mkdir(target)
                _hand_over(target, 0o755)
            elif mode == "120000":
                os.symlink(objects.read(blob), target)
            else:
                _link(store / f"{blob}-{mode}", target, objects)


def _link(stored: Path, target: str, objects: Objects) -> None:
    try:
        os.link(stored, target)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.EMLINK, errno.EPERM, errno.EOPNOTSUPP):
            raise
        blob, _, mode = stored.name.partition("-")
        with open(target, "xb") as file:
            file.write(objects.read(blob))
        _hand_over(target, 0o755 if mode == EXECUTABLE else 0o644)
        try:
            os.link(target, stored)
        except OSError:
            return  # the store only saves space


def _hand_over(path: str | Path, mode: int) -> None:
    """An overlay can copy a file up for writing only if the run's user and group own it."""
    os.chmod(path, mode)
    os.chown(path, *((SANDBOX_UID, SANDBOX_UID) if os.geteuid() == 0 else (-1, os.getegid())))
