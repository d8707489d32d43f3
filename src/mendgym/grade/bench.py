"""Run a task's hidden tests on its tree, with some changes made."""

import json
import os
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from mendgym.errors import DataError
from mendgym.grade.runners import PYTEST_PRELOAD, complete_runtime, import_layout
from mendgym.grade.testrun import SuiteRun
from mendgym.patch.apply import apply_patch
from mendgym.patch.change import FileChange
from mendgym.patch.model import EXECUTABLE, Patch, PatchError
from mendgym.patch.parse import parse_diff
from mendgym.patch.paths import FileTree
from mendgym.sandbox.environments import environment_for, version_files
from mendgym.sandbox.model import File, Interpreter, Limits, Run, RunResult, Sandbox
from mendgym.sandbox.snapshots import snapshot_of
from mendgym.task import Runtime, Task

CLONE_ADVICE = "If the task needs files that its row lacks, pass --clones."


@dataclass(frozen=True)
class Plan:
    """What is the same for every run of a task."""

    runtime: Runtime
    clone: str
    commit: str
    base: tuple[File, ...]
    hidden: tuple[File, ...] = ()
    gold: tuple[File, ...] = ()


@lru_cache(maxsize=64)
def plan_for(task: Task) -> Plan:
    """Raises `DataError` if the gold patch or the test patch does not apply."""
    hidden = _applied(task, task.test_patch, "test patch") if task.test_patch.strip() else ()
    runtime = complete_runtime(task, [file.path for file in hidden if file.text is not None])
    return Plan(
        runtime, task.clone, task.base_commit, base_files(task), hidden, _applied(task, task.gold, "gold patch")
    )


def base_files(task: Task) -> tuple[File, ...]:
    tree = task.tree
    return tuple(File(p, text, isinstance(tree, FileTree) and tree.is_executable(p)) for p, text in task.files.items())


def as_files(changes: Iterable[FileChange]) -> tuple[File, ...]:
    """Deletions first, since another file may take a deleted one's name."""
    changes = list(changes)
    deleted = [File(change.source, None) for change in changes if change.source and change.source != change.target]
    return (*deleted, *(File(c.target, c.after.joined, c.new_mode == EXECUTABLE) for c in changes if c.target))


def _applied(task: Task, diff: str, name: str) -> tuple[File, ...]:
    try:
        edits = tuple(edit for edit in parse_diff(diff).edits if not edit.binary)
        changes, repairs = apply_patch(task.tree, Patch(edits))
    except PatchError as error:
        raise DataError(
            f"task {task.id}: the {name} does not apply. {error} {'' if task.clone else CLONE_ADVICE}"
        ) from error
    if guessed := next((repair for repair in repairs if repair.kind == "path"), None):
        raise DataError(f"task {task.id}: the {name} names a file that does not exist ({guessed}).")
    return as_files(changes)


@dataclass(frozen=True)
class Bench:
    sandbox: Sandbox
    limits: Limits
    in_container: bool = False
    python: str = ""  # these two override the task's own
    image: str = ""
    cold: bool = False

    def run_tests(self, task: Task, changes: Sequence[File]) -> SuiteRun:
        plan = plan_for(task)
        if plan.runtime.runner != "junit" and not plan.runtime.targets:
            raise DataError(f"task {task.id}: neither its test ids nor its test patch name a test module to run.")
        return self.run_suite(plan, changes)

    def run_suite(self, plan: Plan, changes: Sequence[File]) -> SuiteRun:
        runtime, secret = plan.runtime, secrets.token_hex(16)
        job = {
            "secret": secret,
            "command": runtime.command,
            "targets": runtime.targets,
            "report": runtime.report,
            "changed": sorted({file.path for file in changes} - {file.path for file in plan.hidden}),
            "trusted": [file.path for file in plan.gold],
        }
        argv = ["python", f"mendgym_{runtime.runner}.py"]
        return SuiteRun.read(self.run_command(plan, changes, argv, json.dumps(job)), secret)

    def run_command(self, plan: Plan, changes: Sequence[File], argv: Sequence[str], stdin: str = "") -> RunResult:
        """The plan's hidden files go in last, over whatever `changes` wrote."""
        snapshot = snapshot_of(plan.clone, plan.commit) if plan.clone and not self._prebuilt(plan.runtime) else ""
        roots, modules = import_layout(snapshot, [file.path for file in (*plan.base, *plan.gold)])
        built = version_files(snapshot) if self._builds(plan.runtime, snapshot) else ()
        run = Run(
            argv=argv,
            interpreter=self.interpreter(plan.runtime, snapshot),
            snapshot=snapshot,
            files=[*built, *plan.base, *changes, *plan.hidden],
            import_roots=roots,
            own_modules=modules,
            stdin=stdin,
            limits=self.limits,
            cold=self.cold,
        )
        return self.sandbox.run(run)

    def interpreter(self, runtime: Runtime, snapshot: str) -> Interpreter:
        preload = {"pytest": PYTEST_PRELOAD, "unittest": ("unittest", "mendgym_report")}.get(runtime.runner, ())
        if self.in_container:
            python = self.python or (runtime.python if runtime.image and not self.image else "")
            workdir = runtime.workdir if self._prebuilt(runtime) else ""
            return Interpreter(python, image=self.image or runtime.image, workdir=workdir)
        if self._builds(runtime, snapshot):
            return Interpreter(environment_for(snapshot), preload)
        return Interpreter(self.python or ("" if runtime.image else runtime.python), preload)

    def _builds(self, runtime: Runtime, snapshot: str) -> bool:
        has_python = self.in_container or self.python or (not runtime.image and os.path.exists(runtime.python))
        return bool(runtime.build and snapshot and not has_python)

    def _prebuilt(self, runtime: Runtime) -> bool:
        return self.in_container and bool(runtime.workdir) and not self.image
