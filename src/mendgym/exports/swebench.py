"""Rows for SWE-bench's harness."""

import json
import shlex
from collections.abc import Iterator
from typing import Any

from mendgym.errors import DataError
from mendgym.exports.fixtures import data_of_tests
from mendgym.exports.testbed import WORKDIR, UnfitError, import_roots, python_of, tested_plan, write_commands
from mendgym.formats.digests import slug
from mendgym.formats.versions import PREDICTION, SCORE
from mendgym.patch.charset import has_raw_bytes
from mendgym.patch.text import as_unicode
from mendgym.sandbox.guests import guest_folder
from mendgym.sources import columns
from mendgym.sources.rows import Source, read_rows
from mendgym.task import Task
from mendgym.toolchains.doctests import all_doctests
from mendgym.toolchains.model import Suite
from mendgym.toolchains.python.runners import pytest_arguments

_HARNESS_COLUMNS = ("image", "eval_script", "log_parser", "eval_type")


def task_row(task: Task) -> dict[str, Any]:
    """A row that came from SWE-bench keeps its own way of running."""
    own = {name: task.extra[name] for name in _HARNESS_COLUMNS if task.extra.get(name)}
    return {
        "instance_id": task.id,
        "repo": task.repo,
        "base_commit": task.base_commit,
        "problem_statement": as_unicode(task.statement),
        "patch": _for_harness(task.gold),
        "test_patch": task.test_patch,
        "FAIL_TO_PASS": json.dumps(task.fail_to_pass),
        "PASS_TO_PASS": json.dumps(task.pass_to_pass),
        **{name: task.extra.get(name) or "" for name in ("hints_text", "created_at", "version")},
        "environment_setup_commit": task.extra.get("environment_setup_commit") or task.base_commit,
        **(own if len(own) == len(_HARNESS_COLUMNS) else _harness_columns(task)),
    }


def _harness_columns(task: Task) -> dict[str, str]:
    plan = tested_plan(task)
    runtime, arguments = plan.suite.project.runtime, pytest_arguments(plan.suite)
    if not arguments:
        raise UnfitError("its tests are not run by pytest")
    if runtime.root:
        raise UnfitError("its project lies in a subfolder")
    is_ready = runtime.image and not plan.suite.project.has_a_written_bug
    script = [
        "#!/bin/bash",
        "set -uxo pipefail",
        f"cd {shlex.quote(runtime.workdir or WORKDIR)}",
        *_data_commands(plan.suite),
        *write_commands(plan.suite.tests),
        *_doctest_commands(plan.suite),
        "export PYTHONPATH=" + ":".join(f'"$PWD"/{shlex.quote(root)}' for root in import_roots(plan)),
        ": '>>>>> Start Test Output'",
        shlex.join([python_of(runtime), *arguments]),
        ": '>>>>> End Test Output'",
    ]
    local_image = f"localhost/mendgym/{slug(task.id)}"  # no registry answers for that name
    return {
        "image": runtime.image if is_ready else local_image,
        "eval_script": "\n".join(script) + "\n",
        "log_parser": "parse_log_pytest_v2",  # the first version cuts ids at a space
        "eval_type": "pass_and_fail",
    }


def _data_commands(suite: Suite) -> list[str]:
    """Shell lines that put the tests' data back. The harness applies only a diff, so HEAD is still the base."""
    if not (paths := data_of_tests(suite)):
        return []
    changed = "xargs -0 git --literal-pathspecs diff --name-only --no-renames -z HEAD --"
    restore = "xargs -0 -r git --literal-pathspecs checkout HEAD --"
    return [f"printf '%s\\0' {shlex.join(paths)} | {changed} | {restore}"]


def _doctest_commands(suite: Suite) -> list[str]:
    """Shell lines that put the task's doctests back. They fail if the patch has left no place for one."""
    if not (doctests := all_doctests(suite)):
        return []
    program = (guest_folder() / "mendgym_doctests.py").read_text(encoding="utf-8")
    # Isolated, so that no module of the patched tree is imported. JSON is one line, and cannot end the here-document.
    start = shlex.join([python_of(suite.project.runtime), "-I", "-c", program])
    return [f"{start} <<'END_OF_FILE' || exit 1", json.dumps(doctests), "END_OF_FILE"]


def predictions(scores: Source) -> Iterator[dict[str, Any]]:
    """The canonical diff of each task's first reply. Choosing by reward would let the gold pick the answer."""
    seen = set()
    for row in read_rows(scores):
        if row.problem:
            raise DataError(f"{row.place}: {row.problem}.")
        score = SCORE.read(row.values, row.place)
        if score.get("from_diffs") or score.get("reward") is None:
            raise DataError(f"{row.place}: the reply was never applied. Score it again with the task's files.")
        if (task_id := columns.identifier(score)) not in seen:
            seen.add(task_id)
            yield prediction(task_id, score.get("model_name_or_path") or "model", score.get("patch") or "")


def prediction(task_id: str, model: str, patch: str) -> dict[str, Any]:
    return PREDICTION.stamp({"instance_id": task_id, "model_name_or_path": model, "model_patch": _for_harness(patch)})


def _for_harness(diff: str) -> str:
    """The diff with U+FFFD for the bytes in its context that are not UTF-8, since the harness cannot write those.

    It falls back on `patch --fuzz`, which overlooks such context. If a changed line has such bytes, no text could
    stand for the diff, and it stays exact.
    """
    shown = "\n".join(as_unicode(line) if line.startswith((" ", "@@")) else line for line in diff.split("\n"))
    return diff if has_raw_bytes(shown) else shown
