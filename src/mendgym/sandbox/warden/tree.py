"""A folder that is made equal to a snapshot and its layers, by copying only what differs.

Without an overlay, every run needs a copy of its tree, and copying Django takes as long as its tests. So the copy is
kept, and mended after each run. A run cannot hide a change from this, because no process can set a file's ctime.
"""

import mmap
import os
import secrets
import stat
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from mendgym.sandbox.warden.disk import room_for

_CLOCK_TICK_S = 0.012  # the longest for which file times stand still
_REMOVE = 'rm -rf -- "$0" 2>/dev/null || { chmod -R u+rwx -- "$0"; rm -rf -- "$0"; }'

Stamp = tuple[int, int]


class Original(NamedTuple):
    """Something in the cache. Two commits' snapshots share the inodes of their equal files."""

    inode: int
    mtime_ns: int
    size: int
    mode: int
    path: str
    children: "dict[str, Original] | None" = None

    @property
    def identity(self) -> tuple[object, ...]:
        return self[:4]


EMPTY_FOLDER = Original(0, 0, 0, stat.S_IFDIR | 0o755, "", {})


def merged(folders: Sequence[str]) -> Original:
    """The folders as an overlay would show them, with the first on top."""
    found: dict[str, Original] = {}
    below: dict[str, list[str]] = {}
    for folder in folders:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in found:
                        below.setdefault(entry.name, []).append(entry.path)
                elif entry.name not in found and entry.name not in below:
                    about = entry.stat(follow_symlinks=False)
                    found[entry.name] = Original(
                        about.st_ino, about.st_mtime_ns, about.st_size, about.st_mode, entry.path
                    )
    found |= {name: merged(parts) for name, parts in below.items()}
    if not folders:
        return EMPTY_FOLDER
    about = os.stat(folders[0])
    return Original(0, about.st_mtime_ns, 0, about.st_mode | stat.S_IRWXU, folders[0], found)


class Tree:
    """Nothing may run in it while a method is under way."""

    def __init__(self, root: str, trash: str, link_target: Callable[[str], str]) -> None:
        """`link_target` gives what a copied link must hold. `trash` is a folder on the same file system."""
        self._root, self._trash, self._link_target = root, trash, link_target
        self._copies: dict[str, tuple[object, Stamp, int]] = {}
        self._bin = ""
        self._written_at = 0.0
        self._notices_writes: bool | None = None
        self.room = 0
        """What it took on the disk when it was last mended."""

    def mend(self, wanted: Mapping[str, Original]) -> None:
        """Make the root hold exactly these."""
        known, self._copies = self._copies, {}
        if known and self._notices_writes is None:
            self._notices_writes = _notices_mapped_writes(f"{self._trash}/probe")
        self._bin = ""
        self._mend_folder(self._root, wanted, known if self._notices_writes else {})
        self.room = sum(room for _, _, room in self._copies.values())
        if self._bin:
            threading.Thread(target=remove_folder, args=[self._bin], daemon=True).start()

    def forget(self) -> None:
        """Have the next `mend` copy everything anew, so that no inode or time tells what an earlier run touched."""
        self._copies = {}

    def stamps_in(self, folder: str) -> dict[str, Stamp]:
        """Each inode and ctime as `mend` left it, by the path from that folder."""
        start = len(folder) + 1
        return {path[start:]: copy[1] for path, copy in self._copies.items() if f"{path}/".startswith(f"{folder}/")}

    def wait_for_the_clock(self) -> None:
        """So that any later write gives a file another ctime."""
        time.sleep(max(0.0, self._written_at + _CLOCK_TICK_S - time.monotonic()))

    def _mend_folder(
        self, folder: str, wanted: Mapping[str, Original], known: Mapping[str, tuple[object, Stamp, int]]
    ) -> None:
        missing = dict(wanted)
        with os.scandir(folder) as listing:
            entries = list(listing)
        for entry in entries:
            path, about = entry.path, entry.stat(follow_symlinks=False)
            original, copy = wanted.get(entry.name), known.get(path)
            is_folder = stat.S_ISDIR(about.st_mode)
            if not (original and copy) or is_folder != (original.children is not None):
                self._throw_away(path, is_folder=is_folder)
                continue
            is_intact = copy[0] == original.identity and copy[1] == (about.st_ino, about.st_ctime_ns)
            if not (is_intact or is_folder):
                os.unlink(path)
                continue
            del missing[entry.name]
            self._copies[path] = copy
            if original.children is not None:
                if not is_intact:
                    os.chmod(path, stat.S_IMODE(original.mode))
                written_at = self._written_at
                self._mend_folder(path, original.children, known)
                if not is_intact or written_at != self._written_at:
                    self._finish(path, original)
        for name, original in missing.items():
            self._copy(original, f"{folder}/{name}")

    def _copy(self, original: Original, path: str) -> None:
        if original.children is not None:
            os.mkdir(path, stat.S_IMODE(original.mode))
            for name, child in original.children.items():
                self._copy(child, f"{path}/{name}")
        elif stat.S_ISLNK(original.mode):
            os.symlink(self._link_target(os.readlink(original.path)), path)
        elif stat.S_ISREG(original.mode):
            _copy_file(original, path, self._finish)
            return
        else:
            return
        self._finish(path, original)

    def _finish(self, path: str, original: Original, descriptor: int = 0) -> None:
        """Bytecode and compilers go by a file's time."""
        if original.mtime_ns:
            os.utime(descriptor or path, ns=(original.mtime_ns, original.mtime_ns), follow_symlinks=bool(descriptor))
        about = os.fstat(descriptor) if descriptor else os.lstat(path)
        self._copies[path] = original.identity, (about.st_ino, about.st_ctime_ns), room_for(about)
        self._written_at = time.monotonic()

    def _throw_away(self, path: str, *, is_folder: bool) -> None:
        if not is_folder:
            os.unlink(path)
            return
        if not self._bin:
            self._bin = f"{self._trash}/{secrets.token_hex(8)}"
            os.mkdir(self._bin)
        os.chmod(path, stat.S_IRWXU)
        os.rename(path, f"{self._bin}/{secrets.token_hex(8)}")


def remove_folder(folder: str) -> None:
    """Whatever a run has left there, however deep and however locked."""
    quiet = subprocess.DEVNULL
    subprocess.run(["/bin/sh", "-c", _REMOVE, folder], stdin=quiet, stdout=quiet, stderr=quiet, env={})


def _copy_file(original: Original, path: str, finish: Callable[[str, Original, int], None]) -> None:
    source = os.open(original.path, os.O_RDONLY)
    try:
        target = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(original.mode))
        try:
            left = original.size
            while left and (sent := os.sendfile(target, source, None, left)):
                left -= sent
            finish(path, original, target)
        finally:
            os.close(target)
    finally:
        os.close(source)


def _notices_mapped_writes(path: str) -> bool:
    """tmpfs leaves a file's ctime alone at a write through a mapping, and some file systems count only seconds."""
    with open(path, "w+b", buffering=0) as file:
        os.unlink(path)
        file.write(b"x")
        with mmap.mmap(file.fileno(), 1) as mapped:
            byte, before = mapped[0], os.fstat(file.fileno()).st_ctime_ns
            time.sleep(_CLOCK_TICK_S)
            mapped[0] = byte + 1
            return 0 < os.fstat(file.fileno()).st_ctime_ns - before < 500_000_000
