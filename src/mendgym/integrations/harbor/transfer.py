"""Copy files and folders between this machine and a workspace, byte for byte and with their modes.

A workspace reads and writes whole files of a limited size. So the bytes travel in pieces, through a folder in its /tmp.
"""

import posixpath
import stat
import tarfile
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shlex import quote
from typing import IO

from harbor.environments.base import transfer_tar_filter

from mendgym.encoding import decode, encode
from mendgym.errors import MendgymError
from mendgym.workspace.model import Workspace

_PIECE_BYTES = 1_000_000
_TIMEOUT_S = 600.0


def upload_file(workspace: Workspace, source: Path, target: str) -> None:
    folder, mode = posixpath.dirname(target) or ".", stat.S_IMODE(source.stat().st_mode)
    command = f"mkdir -p -- {quote(folder)} && cat >{quote(target)} && chmod {mode:o} -- {quote(target)}"
    with source.open("rb") as file:
        _feed(workspace, file, command)


def upload_folder(workspace: Workspace, source: Path, target: str) -> None:
    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            for path in source.iterdir():
                archive.add(path, path.name)
        file.seek(0)
        _feed(workspace, file, f"mkdir -p -- {quote(target)} && tar -x -f - --no-same-owner -C {quote(target)}")


def download_file(workspace: Workspace, source: str, target: Path) -> None:
    with _output_of(workspace, f"test -f {quote(source)} && cat -- {quote(source)}") as file:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(file.read())


def download_folder(workspace: Workspace, source: str, target: Path) -> None:
    """Raises `tarfile.FilterError` at a link or a path that leads out of `target`."""
    # tar exits with 1 if a file grew while it was read, as the log of an open terminal may.
    with _output_of(workspace, f"tar -c -f - -C {quote(source)} . || test $? = 1") as file:
        target.mkdir(parents=True, exist_ok=True)
        with tarfile.open(fileobj=file, mode="r:") as archive:
            archive.extractall(target, filter=transfer_tar_filter)


def _feed(workspace: Workspace, file: IO[bytes], command: str) -> None:
    """Run the command with the file's bytes as its input."""
    with _scratch_folder(workspace) as folder:
        count = 0
        while piece := file.read(_PIECE_BYTES):
            if refusal := workspace.write({f"{folder}/{count:06}": decode(piece)}):
                raise MendgymError(f"An upload failed: {refusal}")
            count += 1
        pieces = f"{folder}/*" if count else "/dev/null"
        _run(workspace, f"cat {pieces} | {{ {command}; }}", command)


@contextmanager
def _output_of(workspace: Workspace, command: str) -> Iterator[IO[bytes]]:
    """A temporary file on this machine with all that the command printed."""
    with _scratch_folder(workspace) as folder, tempfile.TemporaryFile() as file:
        split = f"mkdir {folder} && set -o pipefail && {{ {command}; }} | split -a 6 -b {_PIECE_BYTES} - {folder}/"
        _run(workspace, split, command)
        for name in _run(workspace, f"ls {folder}", command).split():
            path = f"{folder}/{name}"
            piece = workspace.read([path]).get(path)
            if piece is None:
                raise MendgymError(f"A download failed: {path} was deleted before it could be read.")
            file.write(encode(piece))
        file.seek(0)
        yield file


@contextmanager
def _scratch_folder(workspace: Workspace) -> Iterator[str]:
    folder = f"/tmp/.transfer-{uuid.uuid4().hex}"
    try:
        yield folder
    finally:
        workspace.run(f"rm -rf {folder}")


def _run(workspace: Workspace, script: str, purpose: str) -> str:
    result = workspace.run(script, _TIMEOUT_S)
    if result.exit_code:
        raise MendgymError(f"A transfer failed: `{purpose}` exited with {result.exit_code}. {result.output}".strip())
    return result.output
