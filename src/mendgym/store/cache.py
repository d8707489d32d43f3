"""The folder in which snapshots, environments and builds are kept.

Each entry is a folder that appears whole. A process holds a shared lock on the entries that it has lately used, and
only those that nobody holds are ever removed.
"""

import errno
import fcntl
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

SANDBOX_UID = 65534  # "nobody": who runs are when root starts them
_HELD_ENTRIES = 256

_used: ContextVar[list[Path] | None] = ContextVar("used", default=None)


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mendgym")
    return Path(os.environ.get("MENDGYM_CACHE") or default).absolute()


def cache_folder(name: str) -> Path:
    root = cache_root()
    if not (root / name).is_dir():
        root.mkdir(0o700, parents=True, exist_ok=True)
        (root / name).mkdir(exist_ok=True)
        (root / name).chmod(0o755)
    return root / name


def key_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


def entry(kind: str, name: str, fill: Callable[[Path], object] = lambda folder: None) -> Path:
    """The entry's folder, which is now held. If it is not there, one caller fills it while the others wait."""
    target = cache_folder(kind) / name
    if not _hold(lock_path(kind, name)).renew():
        _hold.cache_clear()
        _hold(lock_path(kind, name)).renew()
    if (used := _used.get()) is not None:
        used.append(target)
    if not target.exists():
        with locked(lock_path(kind, f"{name}.fill")), staging() as folder:
            if not target.exists():
                with entries_used():  # what goes into an entry is not needed beside it
                    fill(folder)
                folder.rename(target)
    return target


@contextmanager
def entries_used() -> Iterator[list[Path]]:
    """A list that gets every entry which this thread asks for meanwhile."""
    used: list[Path] = []
    token = _used.set(used)
    try:
        yield used
    finally:
        _used.reset(token)


def identity(paths: Iterable[Path]) -> tuple[int, ...] | None:
    """Differs if one of the folders has been made anew, and is None if one is gone."""
    try:
        return tuple(path.stat().st_ino for path in paths)
    except OSError:
        return None


def entry_holding(path: Path) -> Path:
    root = cache_root()
    return root.joinpath(*path.relative_to(root).parts[:2])


def discard(path: Path) -> None:
    """Take away the entry that holds the path, since part of it is missing."""
    with suppress(OSError, ValueError), staging() as folder:
        entry_holding(path).rename(folder)


def lock_path(kind: str, name: str) -> Path:
    """Its time is that of the entry's last use."""
    return cache_folder("holds") / f"{kind}-{name}"


@contextmanager
def locked(path: Path, flags: int = 0) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | flags)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # a process that forked meanwhile has the descriptor too


@contextmanager
def staging() -> Iterator[Path]:
    """An empty folder that can be renamed into the cache. If it is not, it is removed."""
    holder = Path(tempfile.mkdtemp(dir=cache_folder("staging")))
    try:
        with locked(holder / "lock"):
            (holder / "new").mkdir()
            (holder / "new").chmod(0o755)
            yield holder / "new"
    finally:
        remove(holder)


def remove(folder: Path) -> None:
    for above, names, _ in os.walk(folder):  # builds leave read-only folders
        for path in (Path(above, name) for name in names):
            if not path.is_symlink() and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def remove_any(path: Path) -> None:
    """Whatever is there, if anything. A link is not followed."""
    if is_real_folder(path):
        remove(path)
    else:
        path.unlink(missing_ok=True)


def is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def hand_over(path: str | Path, owner: tuple[int, int] | None = None) -> None:
    """An overlay can copy a file up for writing only if the run's user and group own it.

    A container's root may be unable to give files away. It cannot become another user either, so it need not.
    """
    runs_owner = (SANDBOX_UID, SANDBOX_UID) if os.geteuid() == 0 else (-1, os.getegid())
    try:
        os.lchown(path, *(owner or runs_owner))
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EINVAL):
            raise


def hand_over_all(folder: Path, owner: tuple[int, int] | None = None) -> None:
    """Make what was fetched the sandbox's own."""
    for above, folders, names in os.walk(folder):
        for name in (*folders, *names):
            hand_over(os.path.join(above, name), owner)
    hand_over(folder, owner)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:  # the file system has no hard links, or no more for this file
        hand_over(shutil.copy2(source, target, follow_symlinks=False))


class _Hold:
    """Its descriptor closes with its last reference, which may be the caller's, so only its own methods use it."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._close = os.close
        fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    def renew(self) -> bool:
        """Mark the entry as used now. False if the cache has been deleted, so that this holds nothing."""
        os.utime(self._descriptor)
        return bool(os.fstat(self._descriptor).st_nlink)

    def __del__(self) -> None:
        if hasattr(self, "_close"):
            self._close(self._descriptor)


_hold = lru_cache(maxsize=_HELD_ENTRIES)(_Hold)
