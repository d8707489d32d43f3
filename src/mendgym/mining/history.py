"""Stream a clone's commits, newest first, each with its changes against its first parent."""

import subprocess
import tempfile
from collections.abc import Generator, Iterator, Sequence
from typing import IO, NamedTuple

from mendgym.encoding import decode
from mendgym.errors import DataError
from mendgym.patch.text import as_unicode
from mendgym.trees.git import git_environment

# The user's own settings must not change what is printed.
_LOG = (
    "-c", "log.showSignature=false", "-c", "diff.relative=false", "-c", "diff.orderFile=/dev/null", "log",
    "--date-order", "--raw", "-z", "--no-abbrev", "--no-renames", "--no-color", "--no-notes",
    "--diff-merges=first-parent", "--encoding=UTF-8", "--format=%H %P%x00%an <%ae>%x00%cI%x00%B",
)  # fmt: skip


class Entry(NamedTuple):
    """One changed path. A mode of "000000" means that the file is absent on that side."""

    old_mode: str
    new_mode: str
    old_blob: str
    new_blob: str
    path: str


class Commit(NamedTuple):
    id: str
    parents: list[str]
    author: str
    date: str
    message: str
    entries: list[Entry]


def read_history(clone: str, revisions: Sequence[str]) -> Generator[Commit, None, None]:
    """Children always come before their parents."""
    with tempfile.TemporaryFile() as errors:
        command = ["git", "-C", clone, *_LOG, *revisions, "--"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=git_environment()) as process:
            assert process.stdout
            try:
                yield from _commits(_fields(process.stdout))
            except BaseException:
                process.kill()
                raise
        if process.returncode:
            errors.seek(0)
            raise DataError(f"{clone}: git log failed: {decode(errors.read()).strip()}")


def _commits(fields: Iterator[str]) -> Iterator[Commit]:
    commit = None
    for field in fields:
        if commit and field.lstrip("\n").startswith(":"):
            old_mode, new_mode, old_blob, new_blob, _ = field.lstrip("\n:").split()
            commit.entries.append(Entry(old_mode, new_mode, old_blob, new_blob, next(fields, "")))
        elif ids := field.split():
            if commit:
                yield commit
            author, date, message = (as_unicode(next(fields, "")) for _ in range(3))
            commit = Commit(ids[0], ids[1:], author, date, message, [])
    if commit:
        yield commit


def _fields(stream: IO[bytes]) -> Iterator[str]:
    rest = b""
    while chunk := stream.read(1 << 16):
        *fields, rest = (rest + chunk).split(b"\0")
        yield from map(decode, fields)
