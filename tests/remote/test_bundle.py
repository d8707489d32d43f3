"""A bundle is graded on a machine that has no network, none of our files, and an empty cache."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from elsewhere import adding, another_machine
from support import command, mendgym, read_rows, write_rows

from mendgym import Grader, load_tasks
from mendgym.sandbox.pythons import find_python
from mendgym.shipping import interpreters
from mendgym.sources.taskfile import digest_of, task_to_row
from mendgym.store.cache import cache_root

sys.path.append(str(Path(__file__).parents[1] / "toolchains"))
from samples import validated

pytestmark = pytest.mark.xdist_group("remote")


def test_a_bundle_needs_nothing_else(task, mounting, private, tmp_path):
    with Grader() as grader:
        built = [replace(validated(private / name, grader, name), id=name) for name in ("pytest", "mocha")]
    tasks = write_rows(tmp_path / "tasks.jsonl", map(task_to_row, [task, mounting, *built]))
    mendgym("bundle", tasks, "-o", tmp_path / "made")
    assert "exists" in mendgym("bundle", tasks, "-o", tmp_path / "made", status=2).stderr
    moved = shutil.move(tmp_path / "made", tmp_path / "moved")
    rows = (moved / "tasks.jsonl").read_text()
    assert (str(tmp_path) in rows, str(cache_root()) in rows, task.clone in rows) == (False, False, False)
    assert [*map(digest_of, load_tasks(moved / "tasks.jsonl"))][2:] == [*map(digest_of, built)]

    replies = [{"instance_id": one.id, "completion": one.gold} for one in (task, mounting, *built)]
    replies.append({"instance_id": "mounting", "completion": adding("a * b")})
    score = command("score", moved / "tasks.jsonl", write_rows(tmp_path / "replies.jsonl", replies), "--run")
    offline = another_machine(tmp_path / "cache", private, cache_root(), network=False)
    done = subprocess.run(
        [*offline, *score, "--sandbox", "landlock", "-o", tmp_path / "scores.jsonl"], capture_output=True, text=True
    )
    assert [row["outcome"] for row in read_rows(tmp_path / "scores.jsonl")] == ["resolved"] * 4 + ["unresolved"], (
        done.stderr
    )


def test_a_task_whose_environment_is_not_settled_is_refused(task, tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [task_to_row(replace(task, runtime=replace(task.runtime, python="")))])
    assert "mendgym validate --build" in mendgym("bundle", tasks, "--build", "-o", tmp_path / "b", status=2).stderr
    assert not (tmp_path / "b/tasks.jsonl").exists()


def test_a_copied_python_works_without_its_original(tmp_path, bubblewrap):
    if not (prefix := interpreters.prefix_of(sys.executable)):
        pytest.skip("this Python is the system's own")
    interpreters.copy_python(sys.executable, tmp_path / "copy", with_packages=False)
    program = tmp_path / f"copy/bin/python{find_python('').version}"
    words = [*another_machine(tmp_path, prefix), program, "-c", "import sqlite3, sys; print(sys.prefix)"]
    assert (
        subprocess.run(words, capture_output=True, text=True, env={"PATH": os.defpath}).stdout == f"{tmp_path}/copy\n"
    )
