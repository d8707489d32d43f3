"""Put the user's choices into a task: that its environment is to be built, and whatever a settings file says."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from mendgym.encoding import read_saved_text
from mendgym.errors import DataError
from mendgym.task import Runtime, Task
from mendgym.trees.git import commit_time

_DECIDE_THE_LOCK = ("python", "as_of", "packages")


@dataclass(frozen=True)
class _SettingsFile:
    all: Runtime = field(default_factory=Runtime)
    repos: dict[str, Runtime] = field(default_factory=dict)
    tasks: dict[str, Runtime] = field(default_factory=dict)


@dataclass(frozen=True)
class Choices:
    """What a `--settings` file holds. It is read once, so a process that lacks the file can use it too."""

    path: str = ""
    """For messages. Empty if there is no file."""
    tables: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Read and check the file, and make the paths in it absolute. Raises `DataError`."""
        if not path:
            return cls()
        import tomllib

        from mendgym.tables import read_table

        try:
            tables = tomllib.loads(read_saved_text(Path(path)))
            read_table(_SettingsFile, tables)
        except ValueError as error:
            raise DataError(f"{path}: {error}.") from error

        def beside(named: str) -> str:
            return os.path.abspath(Path(path).parent / Path(named).expanduser())

        for table in (tables.get("all", {}), *tables.get("repos", {}).values(), *tables.get("tasks", {}).values()):
            if "mounts" in table:
                table["mounts"] = [*map(beside, table["mounts"])]
            if "/" in table.get("python", "") and not table.get("image"):
                table["python"] = beside(table["python"])
        return cls(os.fspath(path), tables)

    def apply(self, task: Task) -> Task:
        """The task with these choices. Its own table outranks its repository's, which outranks `[all]`."""
        chosen = {**self.tables.get("all", {}), **self.tables.get("repos", {}).get(task.repo, {})}
        chosen |= self.tables.get("tasks", {}).get(task.id, {})
        if not chosen:
            return task
        chosen = {name: tuple(value) if isinstance(value, list) else value for name, value in chosen.items()}
        runtime = task.runtime
        if any(chosen[name] != getattr(runtime, name) for name in _DECIDE_THE_LOCK if name in chosen):
            runtime = replace(runtime, lock=(), build_lock=())
        return replace(task, runtime=replace(runtime, **chosen))


def with_build(task: Task) -> Task:
    """The task, set to build its environment as of its commit. Raises `DataError` if it lacks its clone."""
    runtime = task.runtime
    if runtime.build and runtime.as_of:
        return task
    if not task.clone:
        if task.base_commit:
            raise DataError(f"task {task.id}: building its environment needs its repository. Pass --clones.")
        return task
    python = "" if runtime.image else runtime.python  # an image's interpreter is not on this machine
    as_of = commit_time(task.clone, task.base_commit).partition("T")[0]
    return replace(task, runtime=replace(runtime, build=True, python=python, as_of=as_of))
