"""Find the local clone that holds a task's base commit."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from mendgym.errors import DataError
from mendgym.sources.rows import Source
from mendgym.trees.git import git, has_commit


class Clones:
    """Each place is a clone (bare or not), or a folder with clones up to two levels below it."""

    def __init__(self, places: Iterable[Source]) -> None:
        self._clones: list[Path] = []
        self._last: dict[str, Path] = {}
        for place in map(Path, places):
            found = _clones_under(place, 2)
            if not found:
                raise DataError(f"{place}: no git clone is there.")
            self._clones += found

    def __bool__(self) -> bool:
        return bool(self._clones)

    def holding(self, repo: str, commit: str) -> str:
        """Raises `ValueError` if no clone has the commit."""
        name = repo.rpartition("/")[2].lower()
        last_used = self._last.get(repo)
        for clone in sorted(self._clones, key=lambda path: (path != last_used, name not in str(path).lower())):
            if has_commit(clone, commit):
                self._last[repo] = clone
                return str(clone)
        raise ValueError(
            f"no given clone holds commit {commit} of {repo or 'its repository'} (a shallow one may lack it)"
        )

    def with_branch(self, branch: str) -> tuple[str, str] | None:
        """A clone that has the branch, itself or from a remote, and the commit at its tip."""
        for clone in self._clones:
            if tip := _branches(clone).get(branch):
                return str(clone), tip
        return None


@lru_cache(maxsize=1_024)
def _branches(clone: Path) -> dict[str, str]:
    listed = git(clone, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/remotes")
    return dict(re.findall(r"(?m)^refs/(?:heads|remotes/[^/]+)/(\S+) (\w+)$", listed))


def _clones_under(folder: Path, levels: int) -> list[Path]:
    if (folder / ".git").exists() or ((folder / "HEAD").is_file() and (folder / "objects").is_dir()):
        return [folder.resolve()]
    if not levels or not folder.is_dir():
        return []
    return [clone for child in sorted(folder.iterdir()) for clone in _clones_under(child, levels - 1)]
