"""Find the local clone that holds a task's base commit."""

from collections.abc import Iterable
from pathlib import Path

from mendgym.errors import DataError
from mendgym.sources.rows import Source
from mendgym.trees.git import git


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
        for clone in sorted(
            self._clones, key=lambda path: (path != self._last.get(repo), name not in str(path).lower())
        ):
            try:
                git(clone, "cat-file", "-e", "--end-of-options", f"{commit}^{{commit}}")
            except DataError:
                continue
            self._last[repo] = clone
            return str(clone)
        raise ValueError(
            f"no given clone holds commit {commit} of {repo or 'its repository'} (a shallow one may lack it)"
        )


def _clones_under(folder: Path, levels: int) -> list[Path]:
    if (folder / ".git").exists() or ((folder / "HEAD").is_file() and (folder / "objects").is_dir()):
        return [folder.resolve()]
    if not levels or not folder.is_dir():
        return []
    return [clone for child in sorted(folder.iterdir()) for clone in _clones_under(child, levels - 1)]
