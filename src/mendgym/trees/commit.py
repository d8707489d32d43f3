"""The files of a commit, read on demand from a local clone."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from mendgym.errors import DataError
from mendgym.patch.model import EXECUTABLE
from mendgym.patch.paths import FileTree, parents
from mendgym.trees.git import git

_LINK_MODES = ("120000", "160000")


class CommitTree(FileTree):
    """A commit's regular files, with `overlay` on top."""

    def __init__(self, clone: str, commit: str, overlay: Mapping[str, str]) -> None:
        self.clone = clone
        self.commit = commit
        self.overlay = overlay

    def __contains__(self, path: object) -> bool:
        return path in self.overlay or (isinstance(path, str) and self._entry(path).startswith("100"))

    def __getitem__(self, path: str) -> str:
        if path in self.overlay:
            return self.overlay[path]
        if path not in self:
            raise KeyError(path)
        return _blob(self.clone, self._entry(path).rpartition(" ")[2])

    def __iter__(self) -> Iterator[str]:
        """In order of their paths, so that nothing made from a listing shows which files the overlay has."""
        return iter(sorted([*self.overlay, *self.blob_ids()]))

    def blob_ids(self) -> dict[str, str]:
        """Each file that comes from the commit, for reading many at once."""
        entries = list_tree(self.clone, self.commit, "-r").items()
        files = ((path, entry) for path, entry in entries if entry.startswith("100"))
        return {path: entry.rpartition(" ")[2] for path, entry in files if path not in self.overlay}

    def changed_by_last(self, commits: int) -> list[str]:
        """The paths that this many commits, up to and including its own, have changed or deleted."""
        listed = git(self.clone, "rev-list", f"--max-count={commits}", "--end-of-options", self.commit)
        arguments = "diff-tree", "--stdin", "--root", "--no-commit-id", "--name-only", "-r", "-z"
        return sorted({*git(self.clone, *arguments, stdin=listed).split("\0")[:-1]})

    def link_on(self, path: str) -> str | None:
        entries = _along(self.clone, self.commit, path)
        return next((step for step, entry in entries.items() if entry.startswith(_LINK_MODES)), None)

    def is_folder(self, path: str) -> bool:
        return self._entry(path).startswith("040") or any(other.startswith(path + "/") for other in self.overlay)

    def is_executable(self, path: str) -> bool:
        return self._entry(path).startswith(EXECUTABLE)

    def _entry(self, path: str) -> str:
        return _along(self.clone, self.commit, path).get(path, "")


@lru_cache(maxsize=8_192)
def _along(clone: str, commit: str, path: str) -> dict[str, str]:
    """The entries of a path and of the folders above it. Listing a whole large tree takes several times as long."""
    steps = [*parents(path), path]
    if {"", ".", ".."} & set(path.split("/")):
        return {}
    return {step: entry for step, entry in list_tree(clone, commit, "-t", *steps).items() if step in steps}


def list_tree(clone: str, commit: str, flag: str, *paths: str) -> dict[str, str]:
    """Each path's "MODE TYPE ID", from `git ls-tree` with this flag. Raises `DataError` if the commit is missing."""
    arguments = "ls-tree", flag, "-z", "--full-tree", "--end-of-options", commit, *paths
    try:
        listing = git(clone, *arguments, env={"GIT_LITERAL_PATHSPECS": "1"})
    except DataError as error:
        raise DataError(f"cannot read commit {commit} ({error}). Is the clone shallow?") from error
    return {path: entry for entry, _, path in (record.partition("\t") for record in listing.split("\0")) if path}


@lru_cache(maxsize=512)
def _blob(clone: str, blob_id: str) -> str:
    return git(clone, "cat-file", "blob", blob_id)
