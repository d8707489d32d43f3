"""Read and write an open workspace's files, and tell which of them commands have touched."""

import hashlib
import os
import stat
import time
from typing import Iterator, List, Optional, Tuple

from mendgym_isolation import TESTBED, Json

_NEVER_SEARCHED = frozenset({".git", ".mendgym", "__pycache__", "node_modules"})
_LARGEST_FILE = 20_000_000
_CLOCK_TICK_S = 0.02


class Tree:
    """An overlay keeps what was touched in its `upper` folder. Without one, every file's stamp is compared."""

    def __init__(self, root: str, upper: str, first_stamps: Optional[Json]) -> None:
        self._root, self._upper, self._stamps = root, upper, first_stamps or {}
        if not (upper or first_stamps):
            self._stamps = dict(_stamps(root))
            time.sleep(_CLOCK_TICK_S)  # so that any later write has a later time

    def touched(self, algorithm: str) -> Json:
        """The names in each touched folder, and each touched file's mode and id in git. Anything else has neither."""
        folders, found = {}, {}
        for path, stamp in _stamps(self._upper or self._root):
            whole = os.path.join(self._root, path)
            if stamp == self._stamps.get(path) or not os.path.lexists(whole):
                continue
            if os.path.isdir(whole) and not os.path.islink(whole):
                folders[path] = [entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in _entries(whole)]
                continue
            data = None if os.path.islink(whole) else _contents(whole)
            digest = "" if data is None else hashlib.new(algorithm, b"blob %d\0" % len(data) + data).hexdigest()
            found[path] = [bool(digest and os.stat(whole).st_mode & stat.S_IXUSR), digest, len(data or b"")]
        return {"folders": folders, "files": found}

    def read(self, paths: List[str]) -> Json:
        contents = {path: _contents(self._place(path)) for path in paths}
        return {"files": {path: data.decode("latin-1") for path, data in contents.items() if data is not None}}

    def write(self, files: List[Tuple[str, Optional[str]]]) -> Json:
        """A file keeps its mode. No text deletes it."""
        for path, text in files:
            place = self._place(path)
            try:
                if text is None:
                    os.unlink(place)
                    continue
                os.makedirs(os.path.dirname(place), exist_ok=True)
                with open(_opened(place, os.O_WRONLY | os.O_CREAT), "wb") as file:
                    file.write(text.encode("latin-1"))
                    file.truncate()
            except (OSError, ValueError) as error:
                return {"refusal": f"{path} cannot be written: {getattr(error, 'strerror', None) or error}."}
        return {"refusal": ""}

    def _place(self, path: str) -> str:
        return os.path.join(self._root, path[len(TESTBED) + 1 :] if path.startswith(TESTBED + "/") else path)


def _stamps(root: str) -> Iterator[Tuple[str, Tuple[int, ...]]]:
    """Paths are looked up from a descriptor, since the Landlock back end need not stop such a call to rewrite it."""
    waiting, start = [""], os.open(root, getattr(os, "O_PATH", os.O_RDONLY))
    try:
        while waiting:
            path = waiting.pop()
            try:
                about = os.lstat(path, dir_fd=start) if path else os.fstat(start)
            except OSError:
                continue
            if stat.S_ISDIR(about.st_mode):
                names = (name for name in _names(root, path, start) if name not in _NEVER_SEARCHED)
                waiting += [path + "/" + name if path else name for name in names]
            yield path, (about.st_ino, about.st_ctime_ns)
    finally:
        os.close(start)


def _names(root: str, path: str, start: int) -> List[str]:
    try:
        folder = os.open(path + "/." if path else ".", os.O_RDONLY, dir_fd=start)
    except OSError:  # it may be locked
        return [entry.name for entry in _entries(os.path.join(root, path))]
    try:
        return os.listdir(folder)
    finally:
        os.close(folder)


def _entries(folder: str) -> List["os.DirEntry[str]"]:
    try:
        _unlock(folder, os.R_OK | os.X_OK)
        return list(os.scandir(folder))
    except OSError:
        return []


def _contents(path: str) -> Optional[bytes]:
    """None unless it is an ordinary file of a size that a patch may have."""
    try:
        _unlock(path, os.R_OK)
        with open(_opened(path, os.O_RDONLY), "rb") as file:
            return file.read(_LARGEST_FILE) if os.fstat(file.fileno()).st_size <= _LARGEST_FILE else None
    except (OSError, ValueError):
        return None


def _unlock(path: str, rights: int) -> None:
    """A command may have taken them away from the owner."""
    if not os.access(path, rights):
        os.chmod(path, os.stat(path).st_mode | rights << 6)


def _opened(path: str, flags: int) -> int:
    """A link must not lead this process to a pipe, or to its own memory."""
    descriptor = os.open(path, flags | os.O_NONBLOCK, 0o644)
    about = os.fstat(descriptor)
    if not stat.S_ISREG(about.st_mode) or (os.path.ismount("/proc") and about.st_dev == os.stat("/proc").st_dev):
        os.close(descriptor)
        raise ValueError("it is no ordinary file")
    return descriptor
