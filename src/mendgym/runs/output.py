"""Output that survives a kill or a full disk: rows that are appended, or a file that appears whole."""

import errno
import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal, Self

from mendgym.errors import DataError, MendgymError, ResumableError
from mendgym.formats.versions import Format

LOG_NAME = "log.jsonl"  # in a run's folder

Event = dict[str, Any]
IfExists = Literal["refuse", "resume", "overwrite"]


class Output:
    def __init__(self, path: Path, if_exists: IfExists) -> None:
        self.path = path
        self._resuming = if_exists == "resume" and path.is_file()
        if if_exists == "refuse" and path.is_file() and path.stat().st_size:
            raise DataError(f"{path} already exists. Pass --resume to go on with it, or --overwrite to replace it.")
        _require_jsonl(path)
        self._descriptor: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        if kind is None:
            self._open()  # a run without rows still leaves a file
        self.close()

    def close(self) -> None:
        if self._descriptor is not None and self._descriptor >= 0:
            with suppress(OSError):
                fcntl.flock(self._descriptor, fcntl.LOCK_UN)  # a process that forked meanwhile has the descriptor too
            os.close(self._descriptor)
        self._descriptor = -1  # a straggling thread must not write to whatever gets the number next

    def finished_rows(self, stored: Format) -> Iterator[dict[str, Any]]:
        """What an earlier run wrote, up to date. Read to the end, it drops a last line that a kill cut short."""
        if not self._resuming:
            return
        self._open()
        size = 0
        for number, row, end in written_rows(self.path):
            size = end
            yield _read(stored, row, f"{self.path}, line {number}")
        os.truncate(self.path, size)

    def earlier_rows(self, stored: Format) -> Iterator[dict[str, Any]]:
        """The same rows, with the file left as it is."""
        if self._resuming:
            self._open()
            yield from stored_rows(self.path, stored)

    def set_aside(self, label: str) -> Path:
        """Move the rows so far to a new file beside the output, whose path it returns."""
        names = (f"{self.path.name}.{label}{f'-{number}' if number else ''}" for number in count())
        aside = next(path for path in map(self.path.with_name, names) if not os.path.lexists(path))
        descriptor = self._open()
        with whole(aside, "refuse") as new, new.open("wb") as copy, self.path.open("rb") as rows:
            shutil.copyfileobj(rows, copy)
            copy.flush()
            os.fsync(copy.fileno())
        os.ftruncate(descriptor, 0)
        return aside

    def sort(self, key: Callable[[dict[str, Any]], int]) -> None:
        """Put the rows in order, as a last step. The file is replaced whole, and only if they are not in order."""
        if self._descriptor is None or not self.path.is_file():
            return
        places, start = [], 0
        for _, row, end in written_rows(self.path):
            places.append((key(row) if row else -1, start, end))
            start = end
        if places == sorted(places):
            return
        with whole(self.path, "overwrite") as new, new.open("wb") as copy, self.path.open("rb") as rows:
            for _, start, end in sorted(places):
                rows.seek(start)
                copy.write(rows.read(end - start))
            copy.flush()
            os.fsync(copy.fileno())
            shutil.copymode(self.path, new)

    def write(self, row: Mapping[str, Any]) -> None:
        data = memoryview(_line(row))
        try:
            while data:
                data = data[os.write(self._open(), data) :]
        except OSError as error:
            raise ResumableError(f"{self.path}: {error.strerror}.") from error

    def _open(self) -> int:
        """Opening waits for the first row, so that unreadable input never costs the user an old output."""
        if self._descriptor is None:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
                if self.path.is_file():
                    self._claim(self._descriptor)
            except OSError as error:
                raise DataError(f"{self.path}: cannot be written: {error.strerror}.") from error
        return self._descriptor

    def _claim(self, descriptor: int) -> None:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            self.close()
            raise DataError(f"{self.path} is in use by another run.") from error
        except OSError:  # some network file systems have no locks
            pass
        if not self._resuming:
            os.ftruncate(descriptor, 0)


def stored_rows(path: Path, stored: Format) -> Iterator[dict[str, Any]]:
    """The whole rows of a file that may still be growing, up to date. Raises `DataError` at one of another format."""
    for number, row, _ in written_rows(path):
        yield _read(stored, row, f"{path}, line {number}")


def _read(stored: Format, row: dict[str, Any] | None, place: str) -> dict[str, Any]:
    if row is None:
        raise DataError(f"{place}: not a row that mendgym wrote.")
    return stored.read(row, place)


def written_rows(path: Path) -> Iterator[tuple[int, dict[str, Any] | None, int]]:
    """Each line's number, row and end, but for a last one that a kill cut short. A line that is no row gives None."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n") and line.startswith(b'{"mendgym_'[: len(line)]):
                return
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                row = None
            yield number, row if isinstance(row, dict) and line.endswith(b"\n") else None, file.tell()


def _require_jsonl(path: Path) -> None:
    if path.suffix.lower() in (".gz", ".parquet", ".csv"):
        raise DataError(f"{path}: the output is plain JSONL; give it a name that ends in .jsonl.")


def _line(row: Mapping[str, Any]) -> bytes:
    return (json.dumps(row, default=str) + "\n").encode()


@contextmanager
def whole_rows(path: Path, if_exists: IfExists) -> Iterator[Callable[[Mapping[str, Any]], object]]:
    """A function that writes a row. For commands that cannot resume, where a part would pass for the whole."""
    _require_jsonl(path)
    is_stream = path.exists() and not (path.is_file() or path.is_dir())
    is_empty = path.is_file() and not path.stat().st_size
    target = nullcontext(path) if is_stream else whole(path, "overwrite" if is_empty else if_exists)
    with target as new, new.open("wb") as file:
        yield lambda row: file.write(_line(row))


@contextmanager
def whole(path: Path, if_exists: IfExists) -> Iterator[Path]:
    """Where to write a file or a folder, which takes the place of `path` once it is complete."""
    if if_exists == "refuse" and path.exists():
        raise DataError(f"{path} already exists. Pass --overwrite to replace it.")
    path = path.resolve() if path.is_symlink() else path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        staging = tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent)
    except OSError as error:
        raise DataError(f"{path}: cannot be written: {error.strerror}.") from error
    with staging as folder:
        new = Path(folder, "new")
        try:
            yield new
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise MendgymError(f"{path}: {os.strerror(error.errno)}. It was left as it was.") from error
            raise
        if path.exists() and not (path.is_dir() if new.is_dir() else path.is_file()):
            raise DataError(f"{path} is not a {'folder' if new.is_dir() else 'file'}, so it is left as it is.")
        if path.is_dir():
            path.rename(Path(folder, "old"))
        new.replace(path)
