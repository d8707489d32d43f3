"""TimeMachine-bench. `gold_patch` is the fix, and `patch` only sets the task up."""

from dataclasses import replace

from mendgym.patch.apply import apply_reply
from mendgym.patch.model import PatchError
from mendgym.patch.parse import parse_diff
from mendgym.sources import columns
from mendgym.sources.clones import Clones
from mendgym.sources.layouts.parts import Row, has, without
from mendgym.task import Task

_STATEMENT = """\
The tests of this project passed with Python {reproduction_target_version} and the packages of \
{reproduction_target_date}. They fail with Python {migration_target_version} and the packages of \
{migration_target_date}. Change the code so that they pass again, and leave the tests and the packages' versions \
alone."""
_COLUMNS = [f"{side}_target_{what}" for side in ("reproduction", "migration") for what in ("date", "version")]


def fits(row: Row) -> bool:
    return has(row, "migration_target_date")


def in_our_columns(row: Row) -> Row:
    if not columns.text(row, "gold_patch").strip():
        raise ValueError("this TimeMachine-bench row has no 'gold_patch', and its 'patch' is not the fix")
    repo, commit = columns.text(row, "repo_name"), columns.text(row, "commit_hash")
    told = {name: str(row.get(name) or "unknown") for name in _COLUMNS}
    told |= {name: value[:10] for name, value in told.items() if name.endswith("date")}
    runtime = {
        "runner": "pytest",
        "build": True,
        "python": ".".join(told["migration_target_version"].split(".")[:2]),
        "as_of": told["migration_target_date"],
        "packages": [line for line in columns.text(row, "dependency_versions").split("\n") if "==" in line],
        "targets": columns.text(row, "test_files").replace(",", " ").split(),
    }
    return without(row, "gold_patch") | {
        "instance_id": columns.identifier(row) or f"{repo.replace('/', '__')}-{commit[:12]}",
        "repo": repo,
        "base_commit": commit,
        "problem_statement": _STATEMENT.format(**told),
        "patch": row["gold_patch"],
        "setup_patch": columns.text(row, "patch"),
        "test_runtime": runtime,
    }


def set_up(task: Task, clones: Clones) -> Task:
    """With the files as the set-up leaves them, and those that the fix changes."""
    task = replace(task, clone=clones.holding(task.repo, task.base_commit))
    if task.files or not (setup := str(task.extra.get("setup_patch") or "")).strip():
        return task
    try:
        changed = {path: text for path, text in apply_reply(task.tree, setup).changes.items() if text is not None}
        fixed = [edit.source for edit in parse_diff(task.gold).edits if edit.source and edit.source in task.tree]
    except PatchError as error:
        raise ValueError(f"the patch that sets the task up does not apply. {error}".removesuffix(".")) from error
    return replace(task, files={path: task.tree[path] for path in fixed} | changed)
