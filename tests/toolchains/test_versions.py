"""A task records the version of Node, Go or Rust, and is graded with care under any other."""

import json
import subprocess
from dataclasses import replace

import pytest
from samples import SAMPLES, validated

from mendgym.sources.taskfile import task_from_row, task_text

OTHER = "v1.2.3"


def with_runtime(task, **fields):
    return replace(task, runtime=replace(task.runtime, **fields))


@pytest.fixture(scope="module")
def task(tmp_path_factory, grader):
    return validated(tmp_path_factory.mktemp("versions"), grader, "node")


@pytest.mark.parametrize(
    ("runner", "command"),
    [
        pytest.param(runner, command, marks=pytest.mark.xdist_group(runner))
        for runner, command in {"node": "node --version", "go": "go version", "cargo": "rustc --version"}.items()
    ],
)
def test_validation_records_the_version(tmp_path, grader, runner, command):
    row = json.loads(task_text(validated(tmp_path, grader, runner)))
    version = task_from_row(row).runtime.tools_version
    assert version.count(".") >= 1
    assert f" {version} " in f" {subprocess.check_output(command.split(), text=True).strip()} "


def test_a_verdict_under_another_version_names_both(task, grader):
    wrong = task.gold.replace("a + b", "a * b")
    same, other = grader.grade(task, wrong), grader.grade(with_runtime(task, tools_version=OTHER), wrong)
    assert (other.outcome, other.reward, "validated" in same.detail) == ("unresolved", same.reward, False)
    assert all(version in other.detail for version in (OTHER, task.runtime.tools_version))


@pytest.mark.parametrize(
    "changed",
    [
        pytest.param({"pass_to_pass": ("test/one.test.js::needs the other version",)}, id="the gold fails"),
        pytest.param({"fail_to_pass": SAMPLES["node"].ids[:2], "pass_to_pass": ()}, id="a target passes unfixed"),
        pytest.param({"fail_to_pass": SAMPLES["node"].ids[1:2], "pass_to_pass": ()}, id="all targets pass unfixed"),
    ],
)
def test_a_task_that_does_not_hold_under_another_version_is_an_error(task, grader, changed):
    verdict = grader.grade(replace(with_runtime(task, tools_version=OTHER), **changed), task.gold)
    assert (verdict.outcome, verdict.reward) == ("error", None)
    assert all(version in verdict.detail for version in (OTHER, task.runtime.tools_version))
