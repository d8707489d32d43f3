"""Put the user's choices into a task: that its environment is to be built, and whatever a settings file says."""

import os
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from mendgym.encoding import decode, read_saved_text
from mendgym.errors import DataError
from mendgym.task import Runtime, Task
from mendgym.trees.git import git

_DECIDE_THE_LOCK = ("python", "as_of", "packages")


@dataclass(frozen=True)
class _SettingsFile:
    all: Runtime = field(default_factory=Runtime)
    repos: dict[str, Runtime] = field(default_factory=dict)
    tasks: dict[str, Runtime] = field(default_factory=dict)


def with_choices(task: Task, *, build: bool, settings: str) -> Task:
    runtime = task.runtime
    if build and not (runtime.build and runtime.as_of):
        if not task.clone:
            if task.base_commit:
                raise DataError(f"task {task.id}: building its environment needs its repository. Pass --clones.")
        else:
            python = "" if runtime.image else runtime.python  # an image's interpreter is not on this machine
            runtime = replace(runtime, build=True, python=python, as_of=_date_of(task.clone, task.base_commit))
    if settings:
        tables = read_settings(settings)
        chosen = {**tables.get("all", {}), **tables.get("repos", {}).get(task.repo, {})}
        chosen |= tables.get("tasks", {}).get(task.id, {})
        chosen = {name: tuple(value) if isinstance(value, list) else value for name, value in chosen.items()}
        if any(chosen[name] != getattr(runtime, name) for name in _DECIDE_THE_LOCK if name in chosen):
            runtime = replace(runtime, lock=(), build_lock=())
        runtime = replace(runtime, **chosen)
    return task if runtime is task.runtime else replace(task, runtime=runtime)


@lru_cache(maxsize=8)
def read_settings(name: str) -> dict[str, Any]:
    """The file's tables, checked, with its paths made absolute. Raises `DataError`."""
    import tomllib

    from mendgym.tables import read_table

    try:
        tables = tomllib.loads(read_saved_text(Path(name)))
        read_table(_SettingsFile, tables)
    except ValueError as error:
        raise DataError(f"{name}: {error}.") from error

    def beside(path: str) -> str:
        return os.path.abspath(Path(name).parent / Path(path).expanduser())

    for table in (tables.get("all", {}), *tables.get("repos", {}).values(), *tables.get("tasks", {}).values()):
        if "mounts" in table:
            table["mounts"] = [*map(beside, table["mounts"])]
        if "/" in table.get("python", "") and not table.get("image"):
            table["python"] = beside(table["python"])
    return tables


@lru_cache(maxsize=4_096)
def _date_of(clone: str, commit: str) -> str:
    return decode(git(clone, "log", "-1", "--format=%cs", "--no-show-signature", "--end-of-options", commit)).strip()
