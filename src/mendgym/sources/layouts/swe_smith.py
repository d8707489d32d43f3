"""SWE-smith, whose `patch` writes the bug. The fix is its reverse."""

import re
from dataclasses import replace

from mendgym.patch.reverse import reversed_diff
from mendgym.sources import columns
from mendgym.sources.clones import Clones
from mendgym.sources.layouts.parts import PYTHON_FILE, Row, changes_files, has, runner_for, unless_runnable
from mendgym.task import Task
from mendgym.trees.git import git

_ID = re.compile(r"[\w.-]+__[\w.-]+\.[0-9a-f]{8}\.\w+")
_PYTHON = "/opt/miniconda3/envs/testbed/bin/python"
_PLAIN_DIFF = ("--binary", "--no-ext-diff", "--no-color", "--src-prefix=a/", "--dst-prefix=b/")


def fits(row: Row) -> bool:
    signs = str(row.get("repo")).startswith("swesmith/"), "swesmith" in str(row.get("image_name"))
    return (any(signs) or bool(_ID.fullmatch(str(row.get("instance_id"))))) and has(row, "patch")


def in_our_columns(row: Row) -> Row:
    if columns.text(row, "test_patch").strip():
        raise ValueError("it looks like SWE-smith's, yet has a test patch, so 'patch' may be the bug or the fix")
    to_fix, runtime = columns.strings(row, "FAIL_TO_PASS"), {"rules": "swe-smith"}
    if (runner := runner_for(row, to_fix)) in ("go", "cargo"):
        runtime["runner"] = runner
    if image := columns.text(row, "image_name"):
        runtime |= {"image": image, "workdir": "/testbed"}
        if changes_files(row, PYTHON_FILE):  # the images of other languages have no conda
            runtime["python"] = _PYTHON
    found = {"patch": reversed_diff(columns.text(row, "patch")), "test_runtime": runtime}
    return {**row, **found, **unless_runnable(row, to_fix)}


def at_its_branch(task: Task, clones: Clones) -> Task:
    """The branch's tip has the bug and lacks the files of the target tests, which its parent still has."""
    if task.test_patch:
        return task
    if not (found := clones.with_branch(task.id)):
        if task.base_commit:
            return task
        raise ValueError(f"no given clone has the branch {task.id}. Clone {task.repo} with all its branches")
    clone, tip = found
    only_deletes = not git(clone, "diff", "--name-only", "--diff-filter=d", f"{tip}~", tip)
    restoring = git(clone, "diff", *_PLAIN_DIFF, tip, f"{tip}~") if only_deletes else ""
    return replace(task, base_commit=tip, clone=clone, test_patch=restoring)
