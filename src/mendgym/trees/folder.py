"""The files of a folder: read on demand, and changed all together or not at all."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from mendgym.encoding import decode, encode
from mendgym.patch.apply import Applied
from mendgym.patch.paths import FileTree, parents

_UNSEARCHED = frozenset({".git", ".hg", ".venv", ".tox", "node_modules", "__pycache__"})


class FolderTree(FileTree):
    def __init__(self, root: Path) -> None:
        self.root = root

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and (self.root / path).is_file() and not self.link_on(path)

    def __getitem__(self, path: str) -> str:
        if path not in self:
            raise KeyError(path)
        return decode((self.root / path).read_bytes())

    def __iter__(self) -> Iterator[str]:
        for folder, subfolders, names in os.walk(self.root):
            subfolders[:] = sorted(set(subfolders) - _UNSEARCHED)
            paths = (Path(folder, name).relative_to(self.root).as_posix() for name in sorted(names))
            yield from (path for path in paths if path != ".git" and path in self)

    def link_on(self, path: str) -> str | None:
        return next((p for p in (*parents(path), path) if (self.root / p).is_symlink()), None)

    def is_folder(self, path: str) -> bool:
        return (self.root / path).is_dir()

    def is_executable(self, path: str) -> bool:
        return bool((self.root / path).stat().st_mode & stat.S_IXUSR)

    def write(self, applied: Applied) -> None:
        """Write new files beside the tree, then rename them in. Any failure renames the old ones back."""
        staging = Path(tempfile.mkdtemp(prefix=".mendgym-", dir=self.root))
        with ExitStack() as cleanup:
            cleanup.callback(shutil.rmtree, staging)
            staged = {}
            for number, (path, executable) in enumerate(applied.executable.items()):
                text = applied.changes.get(path)
                staged[path] = staging / f"new-{number}"
                staged[path].write_bytes(encode(self[path] if text is None else text))
                mode = stat.S_IMODE((self.root / path if path in self else staged[path]).stat().st_mode)
                if executable != bool(mode & stat.S_IXUSR):
                    mode = mode | (mode & 0o444) >> 2 if executable else mode & ~0o111
                staged[path].chmod(mode)
            with ExitStack() as undo:
                self._swap(staged, [*dict.fromkeys([*applied.changes, *staged])], staging, undo)
                undo.pop_all()

    def _swap(self, staged: dict[str, Path], paths: list[str], staging: Path, undo: ExitStack) -> None:
        for number, path in enumerate(paths):
            if path in self:
                backup = (self.root / path).rename(staging / f"old-{number}")
                undo.callback(backup.rename, self.root / path)
        for path, new in staged.items():
            for folder in (self.root / parent for parent in parents(path)):
                if not folder.exists():
                    folder.mkdir()
                    undo.callback(folder.rmdir)
            undo.callback(new.rename(self.root / path).unlink)
