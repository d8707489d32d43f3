"""Run git, with none of the caller's repository variables."""

import os
import subprocess
from functools import lru_cache
from os import PathLike

from mendgym.encoding import decode, encode
from mendgym.errors import DataError, MendgymError
from mendgym.forking import run, spawn

_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


def git_environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    return inherited | {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}


def git(clone: str | PathLike[str], *arguments: str, stdin: str = "", env: dict[str, str] | None = None) -> str:
    """A git command's output. Raises `DataError` with git's own words if it fails."""
    command = ["git", "-C", os.fspath(clone), *arguments]
    try:
        done = run(command, encode(stdin), env=git_environment() | (env or {}))
    except FileNotFoundError as error:
        raise MendgymError("git is not installed, or is not on PATH.") from error
    if done.returncode:
        raise DataError(f"{os.fspath(clone)}: git {arguments[0]} failed: {decode(done.stderr).strip()}")
    return decode(done.stdout)


def grep(clone: str, *arguments: str) -> str:
    """What `git grep` prints. It is empty if git fails, as it does when nothing matches."""
    try:
        return git(clone, "grep", *arguments)
    except DataError:
        return ""


@lru_cache(maxsize=4_096)
def commit_time(clone: str, commit: str) -> str:
    """In ISO 8601, with the committer's own time zone."""
    return git(clone, "log", "-1", "--format=%cI", "--no-show-signature", "--end-of-options", commit).strip()


def has_commit(clone: str | PathLike[str], commit: str) -> bool:
    try:
        git(clone, "cat-file", "-e", "--end-of-options", f"{commit}^{{commit}}")
    except DataError:
        return False
    return True


class Objects:
    """Reads many objects through one git process."""

    def __init__(self, clone: str | PathLike[str]) -> None:
        self._clone = os.fspath(clone)
        command = ["git", "-C", self._clone, "cat-file", "--batch"]
        self._process = spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=git_environment())

    def __enter__(self) -> "Objects":
        return self

    def __exit__(self, *error: object) -> None:
        self._process.communicate()

    def read(self, name: str) -> bytes:
        """Raises `DataError` if the clone lacks the object."""
        assert self._process.stdin
        assert self._process.stdout
        os.write(self._process.stdin.fileno(), name.encode() + b"\n")
        size = self._process.stdout.readline().rpartition(b" ")[2].strip()
        if not size.isdigit():
            raise DataError(f"{self._clone}: git object {name} is missing. Is the clone partial?")
        data = self._process.stdout.read(int(size))
        self._process.stdout.read(1)
        return data
