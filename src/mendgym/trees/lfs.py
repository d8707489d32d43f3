"""Files that Git LFS keeps outside a commit, which holds only a pointer to each. Nothing is fetched."""

import re
from functools import lru_cache
from pathlib import Path

from mendgym.encoding import decode
from mendgym.trees.commit import list_tree
from mendgym.trees.git import Objects, git

_POINTER = re.compile(r"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*")
_POINTER_BYTES = range(120, 150)


def is_pointer(text: str) -> bool:
    return bool(_POINTER.fullmatch(text))


def stored_file(clone: str, pointer: str) -> Path | None:
    """Where the clone keeps the contents that a text points to. None if it lacks them, or the text is no pointer."""
    found = _POINTER.fullmatch(pointer)
    if not (found and clone):
        return None
    digest, size = found[1], int(found[2])
    path = _store(clone) / digest[:2] / digest[2:4] / digest
    return path if path.is_file() and path.stat().st_size == size else None


def contents_of(clone: str, text: str) -> str:
    """What the text points to, if the clone has that. Otherwise the text itself."""
    stored = stored_file(clone, text)
    return decode(stored.read_bytes()) if stored else text


@lru_cache(maxsize=256)
def present_files(clone: str, commit: str) -> dict[str, Path]:
    """The commit's LFS files that the clone has, each with the place of its contents."""
    if not _store(clone).is_dir():
        return {}
    places = {path: stored_file(clone, pointer) for path, pointer in pointers_in(clone, commit).items()}
    return {path: place for path, place in places.items() if place}


@lru_cache(maxsize=16)
def pointers_in(clone: str, commit: str) -> dict[str, str]:
    """The pointer of each LFS file of the commit."""
    pointers = {}
    with Objects(clone) as objects:
        for path, entry in list_tree(clone, commit, "-rl").items():
            mode, _, blob, size = entry.split()
            may_be_pointer = mode.startswith("100") and size.isdigit() and int(size) in _POINTER_BYTES
            if may_be_pointer and is_pointer(text := decode(objects.read(blob))):
                pointers[path] = text
    return pointers


@lru_cache(maxsize=256)
def _store(clone: str) -> Path:
    git_folder = git(clone, "rev-parse", "--path-format=absolute", "--git-common-dir").removesuffix("\n")
    storage = git(clone, "config", "--default=lfs", "lfs.storage").removesuffix("\n")
    return Path(git_folder, storage, "objects")
