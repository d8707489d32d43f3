"""What is the same for every run of a task: its hidden tests and its gold patch, as files."""

from dataclasses import dataclass, replace
from functools import lru_cache

from mendgym.errors import DataError
from mendgym.patch.apply import apply_patch
from mendgym.patch.model import Patch, PatchError
from mendgym.patch.parse import parse_diff
from mendgym.patch.text import Text
from mendgym.sandbox.model import File
from mendgym.task import Runtime, Task
from mendgym.toolchains import completed, toolchain_for
from mendgym.toolchains.inline import tests_in_gold
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.running import as_files
from mendgym.trees.binary import binary_changes

CLONE_ADVICE = "If the task needs files that its row lacks, pass --clones."


@dataclass(frozen=True)
class Plan:
    suite: Suite
    gold: tuple[File, ...]

    @property
    def gold_texts(self) -> dict[str, Text]:
        return {file.path: Text.of(file.text or "") for file in self.gold}

    def with_runtime(self, runtime: Runtime) -> Suite:
        return replace(self.suite, project=replace(self.suite.project, runtime=runtime))


@lru_cache(maxsize=64)
def plan_for(task: Task) -> Plan:
    """Raises `DataError` if the gold patch or the test patch does not apply."""
    hidden = _applied(task, task.test_patch, "test patch") if task.test_patch.strip() else ()
    gold = () if task.has_no_fix else _applied(task, task.gold, "gold patch")
    expected = *task.fail_to_pass, *task.pass_to_pass
    paths = [file.path for file in hidden if file.text is not None]
    project = completed(Project.of(task), expected, paths or [file.path for file in gold])
    inline = [file for file in tests_in_gold(project, gold) if file.path not in paths]
    hidden, paths = (*hidden, *inline), paths + [file.path for file in inline]
    targets = task.runtime.targets or toolchain_for(project.runtime).targets(project.runtime, paths, expected)
    return Plan(Suite(project, targets, hidden, tuple(file.path for file in gold), expected), gold)


def _applied(task: Task, diff: str, name: str) -> tuple[File, ...]:
    try:
        edits = tuple(edit for edit in parse_diff(diff).edits if not edit.binary)
        changes, repairs = apply_patch(task.tree, Patch(edits)) if edits else ((), ())
        changes = *changes, *binary_changes(diff, task.tree)
    except (PatchError, DataError) as error:
        advice = "" if task.clone else CLONE_ADVICE
        raise DataError(f"task {task.id}: the {name} does not apply. {error} {advice}") from error
    if guessed := next((repair for repair in repairs if repair.kind == "path"), None):
        raise DataError(f"task {task.id}: the {name} names a file that does not exist ({guessed}).")
    return as_files(changes)
