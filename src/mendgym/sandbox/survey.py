"""What is installed in view of an interpreter: on this machine, or in its image."""

import json
import os
from functools import cache
from typing import NamedTuple

from mendgym.once import Once
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, Interpreter, Limits, SandboxError
from mendgym.sandbox.mounts import shown_at
from mendgym.sandbox.pythons import find_python

_LIMITS = Limits(timeout_s=900)


class Package(NamedTuple):
    language: str
    """"python", "node", "go" or "rust". Of an "archive", only the file's name is known."""
    name: str
    path: str


class Checkout(NamedTuple):
    naming_files: dict[str, str]
    """Those that show what its project is called."""
    parts: list[str]
    """What to cover in order to hide it, which spares the interpreter."""


class Survey(NamedTuple):
    """The paths of folders end in a slash."""

    packages: list[Package]
    checkouts: dict[str, Checkout]
    records: list[str]
    """Caches that cannot be searched by name, and loose patches and tests."""


@cache
def _surveys(pid: int) -> Once[Survey]:
    """A forked child gets its own, or it could wait for a search that a thread of its parent had begun."""
    return Once(256)


def survey(executor: Executor, interpreter: Interpreter) -> Survey:
    """Search all that a run can read. Each part is searched once in a process. Raises `SandboxError`."""
    if interpreter.image:
        return _search(executor, interpreter._replace(preload=(), env=(), libraries=()), ("/",))
    common = _search(executor, Interpreter(), ("/",))
    # The user's mounts are searched again, since the interpreter may lie in a checkout there.
    users_mounts = map(os.path.abspath, executor.settings.mounts if interpreter.python else ())
    in_view = *find_python(interpreter.python).reads, *map(shown_at, (*interpreter.mounts, *users_mounts))
    further = tuple(path for path in in_view if path not in find_python("").reads and not path.startswith("/usr/lib"))
    if not further:
        return common
    own = _search(executor, Interpreter(interpreter.python, mounts=interpreter.mounts), further)
    return Survey(common.packages + own.packages, common.checkouts | own.checkouts, common.records + own.records)


def _search(executor: Executor, interpreter: Interpreter, folders: tuple[str, ...]) -> Survey:
    def search() -> Survey:
        argv = ["python", "mendgym_survey.py", interpreter.workdir, *folders]
        done = executor.run(Environment(interpreter=interpreter), argv, limits=_LIMITS)
        if done.exit_code:
            raise SandboxError(f"The search for other copies of the project failed: {done.output[-600:]}")
        found = json.loads(done.report)
        checkouts = {folder: Checkout(*checkout) for folder, checkout in found["checkouts"].items()}
        return Survey([Package(*package) for package in found["packages"]], checkouts, found["records"])

    return _surveys(os.getpid()).get((executor.name, *executor.settings.mounts, interpreter), search)
