"""Write tasks into a folder along with all that they need, so that a machine with no network can grade them."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from mendgym.errors import DataError
from mendgym.grade.model import Grading
from mendgym.kinds.plan import plan_for
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.pythons import find_python
from mendgym.shipping import folders, interpreters
from mendgym.shipping.commits import add_commits, write_commits
from mendgym.sources.bundled import BUNDLE
from mendgym.store.cache import entries_used, key_of, remove_any, staging
from mendgym.store.images import image_of
from mendgym.task import Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.python.interpreters import VERSION, interpreter_of
from mendgym.toolchains.running import environment_for
from mendgym.toolchains.supplies import KINDS
from mendgym.trees.git import git

_UNSETTLED = "bundle takes tasks whose environments are settled. Run `mendgym validate --build` first"


@dataclass(frozen=True)
class _Gathering:
    """The job that builds a task's environment, and says which entries of the cache that takes."""

    task: Task

    def run(self, executor: Executor) -> list[Path]:
        plan = plan_for(self.task)
        runtime = plan.suite.project.runtime
        if not (runtime.build or runtime.image):
            return []
        wants_image = executor.settings.images or not self.task.clone
        with entries_used() as used:
            if runtime.image and (executor.settings.needs_image or (wants_image and not runtime.build)):
                image_of(runtime.image, runtime.workdir)
            else:
                found = environment_for(executor, plan.suite, plan.gold)
                toolchain_for(runtime).for_shell(found, plan.suite.project, executor)
                toolchain_for(runtime).build_for_patches(plan.suite.project, executor)
        return [path for path in used if path.parent.name in KINDS]


class Bundle:
    """Call `add` for each task, and then `finish`. What an earlier try has written is used again."""

    def __init__(self, folder: Path, grader: Grading) -> None:
        self._folder, self._grader = folder, grader
        self._commits: dict[str, set[str]] = defaultdict(set)
        self._copied = cache(self._copy)
        self._interpreter = cache(self._copy_interpreter)

    def add(self, task: Task) -> Task:
        """Returns the task as the bundle's file has it. Raises `MendgymError` if its environment cannot be made."""
        settings = self._grader.settings
        task = settings.prepared(task)
        runtime = replace(task.runtime, mounts=(*task.runtime.mounts, *map(os.path.abspath, settings.mounts)))
        if settings.image:
            runtime = replace(runtime, image=settings.image, workdir="", python=settings.python)
        elif settings.python:
            runtime = replace(runtime, python=settings.python, build=False, image="", workdir="")
        if runtime.build and not (
            settings.needs_image or runtime.lock or runtime.tools_version or "/" in runtime.python
        ):
            raise DataError(f"task {task.id}: {_UNSETTLED}.")
        task = replace(task, runtime=runtime)
        supplies = [self._supply(path) for path in dict.fromkeys(self._grader.execute(_Gathering(task)))]
        if runtime.build and VERSION.fullmatch(runtime.python):
            supplies += self._python(interpreter_of(runtime.python))
        elif runtime.python and not runtime.image:
            runtime = replace(runtime, python=self._interpreter(runtime.python))
        places = {name: tuple(self._copied(name, path) for path in paths) for name, paths in runtime.folders.items()}
        runtime = replace(runtime, **places | {"supplies": tuple(dict.fromkeys(supplies))})  # type: ignore[arg-type]
        if not task.clone:
            return replace(task, runtime=runtime, missing_clone="")
        commit = git(task.clone, "rev-parse", "--verify", "--end-of-options", f"{task.base_commit}^{{}}").strip()
        self._commits[task.clone].add(commit)
        return replace(task, runtime=runtime, base_commit=commit, clone=f"{BUNDLE}/{_clone_name(task.clone)}")

    def finish(self) -> None:
        for clone, commits in self._commits.items():
            remove_any(store := self._folder / _clone_name(clone))
            with staging() as scratch:
                write_commits(clone, commits, scratch)
                add_commits(scratch, store, commits)

    def _supply(self, cached: Path) -> str:
        def fill(folder: Path) -> None:
            folders.copy(cached, folder)
            if cached.parent.name == "environments":  # it gets an interpreter where it is used
                (folder / "bin/python").unlink()

        return self._part(f"supplies/{cached.parent.name}/{cached.name}", fill)

    def _python(self, python: str) -> list[str]:
        """The system's own cannot be moved, so the other machine must have that version."""
        if not interpreters.prefix_of(python):
            return []
        name = f"supplies/pythons/{find_python(python).tag}"
        return [self._part(name, partial(interpreters.copy_python, python, with_packages=False))]

    def _copy_interpreter(self, python: str) -> str:
        found, key = find_python(python), interpreters.packages_stamp(python)
        program = f"bin/python{found.version}"
        if interpreters.prefix_of(python) and not interpreters.is_environment(python):
            whole = partial(interpreters.copy_python, python, with_packages=True)
            return f"{self._part(f'interpreters/{key}', whole)}/{program}"
        bases = (f"{base.replace(BUNDLE, '../../..')}/{program}" for base in self._python(python))
        base = next(bases, os.path.realpath(found.base))

        def fill(folder: Path) -> None:
            interpreters.copy_packages(python, folder)
            interpreters.attach(folder, found.version, base)

        return f"{self._part(f'interpreters/{key}', fill)}/bin/python"

    def _copy(self, field: str, path: str) -> str:
        if not os.path.exists(path):
            raise DataError(f"{path} is not on this machine.")
        entry = self._part(f"data/{folders.key_for(field, path)}", partial(folders.copy_into_entry, field, path))
        return f"{entry}/{folders.inner_path(path)}"

    def _part(self, name: str, fill: Callable[[Path], None]) -> str:
        """A folder of the bundle, which appears whole. Returns its path as a row has it."""
        if not (target := self._folder / name).exists():
            remove_any(unfinished := self._folder / "unfinished")
            unfinished.mkdir(parents=True)
            fill(unfinished)
            target.parent.mkdir(parents=True, exist_ok=True)
            unfinished.rename(target)
        return f"{BUNDLE}/{name}"


def _clone_name(clone: str) -> str:
    name = re.sub(r"[^\w.-]+", "-", Path(clone).name.removesuffix(".git"))
    return f"clones/{name}-{key_of(clone)[:8]}.git"
