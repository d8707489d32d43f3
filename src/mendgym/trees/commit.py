"""The files of a commit, read on demand from a local clone."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from mendgym.errors import DataError
from mendgym.patch.model import EXECUTABLE
from mendgym.patch.paths import FileTree, parents
from mendgym.trees.git import decode, git

_LINK_MODES = ("120000", "160000")


class CommitTree(FileTree):
    """A commit's regular files, with `overlay` on top."""

    def __init__(self, clone: str, commit: str, overlay: Mapping[str, str]) -> None:
        self._clone = clone
        self._overlay = overlay
        self._entries = _entries(clone, commit)

    def __contains__(self, path: object) -> bool:
        return path in self._overlay or (isinstance(path, str) and self._entries.get(path, "").startswith("100"))

    def __getitem__(self, path: str) -> str:
        if path in self._overlay:
            return self._overlay[path]
        if path not in self:
            raise KeyError(path)
        return _blob(self._clone, self._entries[path].rpartition(" ")[2])

    def __iter__(self) -> Iterator[str]:
        yield from self._overlay
        yield from (
            path for path, entry in self._entries.items() if entry.startswith("100") and path not in self._overlay
        )

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def link_on(self, path: str) -> str | None:
        return next((p for p in (*parents(path), path) if self._entries.get(p, "").startswith(_LINK_MODES)), None)

    def is_folder(self, path: str) -> bool:
        return self._entries.get(path, "").startswith("040") or any(
            other.startswith(path + "/") for other in self._overlay
        )

    def is_executable(self, path: str) -> bool:
        return self._entries.get(path, "").startswith(EXECUTABLE)


@lru_cache(maxsize=16)
def _entries(clone: str, commit: str) -> dict[str, str]:
    """Each path's "MODE TYPE ID"."""
    try:
        listing = decode(git(clone, "ls-tree", "-r", "-t", "-z", "--full-tree", "--end-of-options", commit))
    except DataError as error:
        raise DataError(
            f"cannot read commit {commit} ({error}). If the clone is shallow, run: git fetch --unshallow"
        ) from error
    return {path: entry for entry, _, path in (record.partition("\t") for record in listing.split("\0")) if path}


@lru_cache(maxsize=128)
def _blob(clone: str, blob_id: str) -> str:
    return decode(git(clone, "cat-file", "blob", blob_id))
