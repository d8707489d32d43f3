"""What is the same for every run of a task: its hidden tests and its gold patch, as files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

from mendgym.errors import DataError
from mendgym.filekinds import Kind, is_code, kind_of
from mendgym.languages import language_of
from mendgym.languages.python import PYTHON
from mendgym.patch.apply import apply_patch
from mendgym.patch.change import FileChange
from mendgym.patch.model import EXECUTABLE, REGULAR, Patch, PatchError
from mendgym.patch.parse import parse_diff
from mendgym.patch.text import Text
from mendgym.sandbox.model import File
from mendgym.task import Runtime, Task
from mendgym.toolchains import completed, toolchain_for
from mendgym.toolchains.additions import with_dependencies_of
from mendgym.toolchains.doctests import graded_doctests
from mendgym.toolchains.inline import merged_with_tests, readers_of, tests_in_gold, with_lfs_contents
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.running import as_files
from mendgym.trees.binary import binary_changes
from mendgym.trees.git import git
from mendgym.trees.lfs import is_pointer, pointers_in, present_files
from mendgym.trees.readers import tests_that_name
from mendgym.trees.submodules import absent_submodules

CLONE_ADVICE = "If the task needs files that its row lacks, pass --clones."
_NAMED_FILES = 5


class MissingCloneError(DataError):
    """The task needs a clone that is not there. That says nothing about the task itself."""


@dataclass(frozen=True)
class Plan:
    suite: Suite
    gold: tuple[File, ...]
    """The gold patch's files, apart from those that belong to the tests."""
    tests_from_gold: tuple[File, ...] = ()
    """Those others. The suite holds them, so they are written over whatever a patch wrote."""

    @property
    def gold_texts(self) -> dict[str, Text]:
        return {file.path: Text.of(file.text or "") for file in (*self.gold, *self.tests_from_gold)}

    def with_runtime(self, runtime: Runtime) -> Suite:
        return replace(self.suite, project=replace(self.suite.project, runtime=runtime))


@lru_cache(maxsize=64)
def plan_for(task: Task) -> Plan:
    """Raises `DataError` if the gold patch or the test patch does not apply, or the task's clone is gone."""
    if not task.runtime.workdir:  # otherwise its image holds the repository
        require_clone(task)
    hidden = _applied(task, task.test_patch, "test patch") if task.test_patch.strip() else ()
    gold = () if task.has_no_fix else _applied(task, task.gold, "gold patch")
    expected = *task.fail_to_pass, *task.pass_to_pass
    paths = [file.path for file in hidden if file.text is not None]
    fixed = [file.path for file in gold]
    project = _project_of(task, expected, paths or fixed)
    if _is_unclaimed(task, project) and _are_data_of_another_language(paths, fixed):
        paths += tests_that_name(task.tree, paths)
        project = _project_of(task, expected, paths)
    project = replace(project, runtime=with_dependencies_of((*gold, *hidden), project))
    inline = [file for file in tests_in_gold(project, gold) if file.path not in paths]
    hidden, paths = (*hidden, *inline), paths + [file.path for file in inline]
    targets = task.runtime.targets or toolchain_for(project.runtime).targets(project.runtime, paths, expected)
    suite = Suite(project, targets, hidden, trusted=tuple(fixed), listed=expected)
    return _sorted_out(replace(suite, fail_to_pass=task.fail_to_pass), gold)


def _is_unclaimed(task: Task, project: Project) -> bool:
    """Whether its tests are left to pytest only because no toolchain has claimed them."""
    return project.runtime.runner == "pytest" and not (task.runtime.runner or task.fail_to_pass or task.pass_to_pass)


def _are_data_of_another_language(test_paths: Sequence[str], fixed: Iterable[str]) -> bool:
    """Whether none of them is code, and the fix is in another language than Python."""
    languages = {language_of(path) for path in fixed if is_code(path)}
    return bool(test_paths and languages) and PYTHON not in languages and not any(map(is_code, test_paths))


def _project_of(task: Task, expected: Sequence[str], paths: Sequence[str]) -> Project:
    """A task that says both how and what to run has been validated, or written out by its user. It keeps its root."""
    is_spelled_out = task.runtime.runner and task.runtime.targets
    return completed(Project.of(task), expected, () if is_spelled_out else paths)


def _sorted_out(suite: Suite, gold: tuple[File, ...]) -> Plan:
    """Give the suite what the gold patch holds of the tests: their data, their helpers and their doctests."""
    fixed = {file.path: file for file in merged_with_tests(suite, gold) if file.path in suite.trusted}
    texts = {path: file.text or "" for path, file in fixed.items()}
    moved = readers_of(suite, texts).tests_in_fix()
    tests = (*(file for file in suite.tests if file.path not in moved), *(fixed.pop(path) for path in sorted(moved)))
    suite = replace(suite, tests=tests, trusted=tuple(fixed), doctests=graded_doctests(suite, [*fixed.values()]))
    return Plan(
        suite,
        gold=tuple(file for file in gold if file.path not in moved),
        tests_from_gold=tuple(file for file in gold if file.path in moved),
    )


def as_changes(tree: Mapping[str, str], files: Iterable[File]) -> list[FileChange]:
    """What writing these files does to the tree."""
    changes = []
    for path, text, executable in files:
        source, target = (path if path in tree else None), (None if text is None else path)
        before, after = Text.split(tree.get(path, "")), Text.split(text or "")
        changes.append(FileChange(source, target, before, after, new_mode=EXECUTABLE if executable else REGULAR))
    return changes


def require_clone(task: Task) -> None:
    """Raises `MissingCloneError` if the task names a clone that is gone, or that lacks its base commit."""
    advice = f"Pass --clones with a clone that holds commit {task.base_commit}."
    if task.clone:
        try:
            git(task.clone, "cat-file", "-e", "--end-of-options", f"{task.base_commit}^{{tree}}")
        except DataError as error:
            raise MissingCloneError(f"task {task.id}: its clone {task.clone} cannot be read. {advice}") from error
    elif task.missing_clone:
        raise MissingCloneError(f"task {task.id}: its clone {task.missing_clone} is not there. {advice}")


def require_targets(task: Task, suite: Suite) -> None:
    """Raises `DataError` if the runner must be told which tests to run, and the task does not say."""
    if foreign := _tests_without_a_runner(task, suite):
        raise DataError(
            f"task {task.id}: no runner that mendgym knows was found for {foreign[0]}. "
            "Give a command that writes JUnit XML, as --test-command or in --settings."
        )
    if toolchain_for(suite.project.runtime).picks_tests and not suite.targets:
        raise DataError(f"task {task.id}: neither its test ids nor its test patch name a test module to run.")


def _tests_without_a_runner(task: Task, suite: Suite) -> list[str]:
    """pytest is of no use in a project with no Python tests."""
    if not _is_unclaimed(task, suite.project):
        return []
    foreign = paths = [file.path for file in suite.tests]
    if not _are_data_of_another_language(paths, suite.trusted):
        foreign = [path for path in paths if is_code(path) and language_of(path) is not PYTHON]
    python = (path for path in (*suite.targets, *task.tree) if language_of(path) is PYTHON)
    return [] if not foreign or any(kind_of(path) is Kind.TEST for path in python) else foreign


def _absent_lfs_files(task: Task) -> Iterator[str]:
    """The files that a run with the gold patch may read, and whose Git LFS contents the clone lacks."""
    plan, commit = plan_for(task), (task.clone, task.base_commit)
    written = {file.path: file.text or "" for file in (*plan.gold, *plan.suite.tests)}
    in_base = pointers_in(*commit).keys() - present_files(*commit).keys() if task.clone else set()
    readers = readers_of(plan.suite, {file.path: file.text or "" for file in plan.gold})
    yield from (path for path, text in written.items() if is_pointer(text))
    yield from filter(readers.is_read, sorted(in_base - written.keys()))


def lfs_advice(task: Task) -> str:
    """Empty unless the clone lacks the contents of an LFS file that may matter."""
    if not (absent := [*islice(_absent_lfs_files(task), _NAMED_FILES + 1)]):
        return ""
    named = ", ".join(absent[:_NAMED_FILES]) + (" and more" if len(absent) > _NAMED_FILES else "")
    return f"The clone lacks the Git LFS contents of {named}. `git lfs fetch --all` brings them."


def submodule_advice(task: Task, failure: str) -> str:
    """Empty unless the failure names a submodule that the clone has not checked out."""
    absent = absent_submodules(task.clone, task.base_commit) if task.clone else []
    named = ", ".join(path for path in absent if f"{path}/" in failure)
    return named and f"The clone lacks the submodule {named}. `git submodule update --init` brings it."


def _applied(task: Task, diff: str, name: str) -> tuple[File, ...]:
    try:
        edits = tuple(edit for edit in parse_diff(diff).edits if not edit.binary)
        changes, repairs = apply_patch(task.tree, Patch(edits)) if edits else ((), ())
        changes = *changes, *binary_changes(diff, task.tree)
    except (PatchError, DataError) as error:
        problem = f"task {task.id}: the {name} does not apply"
        if task.base_commit and not task.clone:
            raise MissingCloneError(f"{problem} without the task's clone. {error} {CLONE_ADVICE}") from error
        raise DataError(f"{problem}. {error} {'' if task.clone else CLONE_ADVICE}") from error
    if guessed := next((repair for repair in repairs if repair.kind == "path"), None):
        raise DataError(f"task {task.id}: the {name} names a file that does not exist ({guessed}).")
    return tuple(with_lfs_contents(task.clone, as_files(changes)))
