"""What the cache holds, and making it smaller while runs go on."""

import fcntl
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mendgym.store.cache import cache_folder, lock_path, locked, remove, staging

KINDS = {
    "snapshots": "commits as folders, with their bytecode",
    "environments": "installed Python packages",
    "layers": "compiled and generated files, other languages' packages, and workspaces' git folders",
    "programs": "agents' own programs, for --harness",
    "images": "container images and their layers, unpacked",
    "clones": "commits that a client of remote grading has sent",
    "shipped": "the packages and data that it has sent",
    "pythons": "interpreters that came from a client or a bundle",
    "tools": "interpreters, tools and native libraries from conda-forge",
    "locks": "the packages that were chosen for a commit",
    "records": "which tests of a commit pass, and the lines that they reach",
    "downloads": "what package managers fetched",
    "checkouts": "your folders, as the solver saw them",
    "logs": "of builds",
    "guests": "mendgym's programs for the sandbox",
}


class Entry(NamedTuple):
    used_at: float
    kind: str
    path: Path
    files: dict[int, int]  # each file's size by its inode, since entries share files by hard links


def entries() -> list[Entry]:
    """The longest unused come first."""
    found = []
    for kind in KINDS:
        for path in cache_folder(kind).iterdir():
            with suppress(FileNotFoundError):
                lock = lock_path(kind, path.name)
                found.append(Entry((lock if lock.exists() else path).lstat().st_mtime, kind, path, dict(_files(path))))
    return sorted(found, key=lambda entry: entry.used_at)


def size_of(some: list[Entry]) -> int:
    return sum({inode: size for entry in some for inode, size in entry.files.items()}.values())


def prune(most_bytes: int) -> int:
    """Remove the longest unused entries that no process holds, until the rest fit. Returns how many went."""
    found = entries()
    size, holders, removed = size_of(found), Counter(inode for entry in found for inode in entry.files), 0
    for entry in found:
        if size > most_bytes and _removed(entry):
            holders.subtract(entry.files.keys())
            size -= sum(file_size for inode, file_size in entry.files.items() if not holders[inode])
            removed += 1
    for stored in cache_folder("files").iterdir():
        with suppress(FileNotFoundError):
            if stored.lstat().st_nlink == 1:  # no snapshot has it
                stored.unlink()
    remove_abandoned()
    return removed


def remove_abandoned() -> None:
    """Remove what killed builds and sandboxes have left."""
    for lock in cache_folder("staging").glob("*/lock"):
        with suppress(BlockingIOError, FileNotFoundError):
            if (lock.parent / "new").exists():
                with locked(lock, fcntl.LOCK_NB):
                    remove(lock.parent)


def _removed(entry: Entry) -> bool:
    try:
        with staging() as discarded, locked(lock_path(entry.kind, entry.path.name), fcntl.LOCK_NB):
            entry.path.rename(discarded / "old")
    except (BlockingIOError, FileNotFoundError):
        return False
    return True


def _files(path: Path) -> Iterator[tuple[int, int]]:
    below = (os.path.join(above, name) for above, folders, names in os.walk(path) for name in (*folders, *names))
    for name in (str(path), *below):
        with suppress(FileNotFoundError):
            found = os.lstat(name)
            yield found.st_ino, found.st_blocks * 512
