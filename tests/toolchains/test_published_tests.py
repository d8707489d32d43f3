"""Tests as SWE-bench lists them, the rules of validation, and the shortcuts that make runs fast."""

import sys
from dataclasses import replace

import pytest
from support import commit, diff, task_for

from mendgym import Grader, Limits, Task
from mendgym.store.cache import cache_folder

BUG, FIX = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
TARGET = "import os, pytest, time\nfrom calc import add\ndef test_add():\n    assert add(1, 1) == 2\n"
ADD = "test_it.py::test_add"


def task_with(tests, fail_to_pass=(), pass_to_pass=(), base=()):
    base = {"calc.py": BUG} | dict(base)
    lists = {"fail_to_pass": tuple(fail_to_pass), "pass_to_pass": tuple(pass_to_pass)}
    return task_for(base, base | {"calc.py": FIX}, test_patch=diff({}, {"test_it.py": tests}), **lists)


def in_a_clone(task, folder):
    return replace(task, files={}, clone=str(folder), base_commit=commit(folder, task.files))


@pytest.mark.parametrize(
    ("parameter", "listed"),
    [
        ("a b", "test_it.py::test_it[a"),
        ("/srv/data/file.txt", "test_it.py::test_it[/file.txt]"),
        ("MouseButton.LEFT", "test_it.py::test_it[1]"),
        ("x", "test_it"),
    ],
)
def test_ids_that_log_parsers_rewrote(grader, parameter, listed):
    tests = TARGET + f"@pytest.mark.parametrize('x', [{parameter!r}])\ndef test_it(x):\n    test_add()\n"
    task = task_with(tests, [listed], ["[100%]"])
    assert [grader.grade(task, task.gold.replace("a + b", body)).outcome for body in ("b + a", "b")] == [
        "resolved",
        "unresolved",
    ]


def test_a_coverage_threshold_fails_no_run(grader, tmp_path):
    base = {"pytest.ini": "[pytest]\naddopts = --cov=calc --cov-fail-under=100\n", "requirements.txt": "pytest-cov\n"}
    task = in_a_clone(task_with(TARGET, [ADD], base=base | {"calc.py": BUG}), tmp_path)
    task = replace(task, runtime=replace(task.runtime, build=True, python="{}.{}".format(*sys.version_info)))
    assert (
        grader.grade(task, task.gold.replace("a + b", "a + b if a else (\n+        0)").replace("+1,2", "+1,3")).outcome
        == "resolved"
    )


@pytest.mark.parametrize(("passing", "kept"), [(19, True), (17, False)])
def test_listed_tests_that_cannot_pass_are_recorded_up_to_a_share(grader, passing, kept):
    tests = TARGET + f"@pytest.mark.parametrize('n', range({passing}))\ndef test_n(n):\n    pass\n"
    others = [f"test_it.py::test_n[{n}]" for n in range(passing)]
    result = grader.validate(task_with(tests, [ADD], [*others, "test_it.py::test_gone"]), repeats=1)
    if kept:
        assert (result.pass_to_pass, result.extra["unpassable_tests"]) == (tuple(others), ["test_it.py::test_gone"])
    else:
        assert (result.reason, "test_gone: missing" in result.detail) == ("over 5% of the tests cannot pass here", True)


def test_a_target_that_cannot_pass_drops_the_task_and_a_failing_gold_shows_its_results(grader):
    task = task_with(TARGET + "def test_net():\n    raise OSError('no network')\n", [ADD, "test_it.py::test_net"])
    assert grader.validate(task, repeats=1).reason == "a target test cannot pass here"
    verdict = grader.grade(task, task.gold)
    assert (verdict.reward, [result.status for result in verdict.results]) == (None, ["passed", "failed"])


@pytest.mark.parametrize(
    "value", ["time.time()", "time.strftime('%H:%M:%S')", "time.strftime('%Y-%m-%d', time.gmtime())"]
)
def test_an_id_that_changes_is_never_listed(grader, value):
    tests = TARGET + f"@pytest.mark.parametrize('x', [{value}])\ndef test_now(x):\n    test_add()\n"
    task = grader.validate(task_with(tests.replace("test_add()\n", "pass\n")), repeats=1)
    assert task.fail_to_pass == (ADD,)
    assert grader.grade(task, task.gold).outcome == "resolved"


@pytest.mark.long
def test_only_the_test_that_hangs_becomes_a_target(bubblewrap):
    tests = (
        TARGET.replace("assert add(1, 1) == 2", "while add(1, 1) != 2: time.sleep(1)") + "def test_later():\n    pass\n"
    )
    with Grader(limits=Limits(timeout_s=8)) as grader:
        task = grader.validate(task_with(tests), repeats=1)
        slow = grader.validate(task_with(tests.replace("    pass", "    time.sleep(2.1)")), repeats=1)
    assert (task.fail_to_pass, task.extra["hangs_before_fix"]) == ((ADD,), True)
    assert slow.reason == "tests time out before the fix"


def test_tests_that_depend_on_their_order_are_run_in_it(grader):
    tests = "state = []\ndef test_fill():\n    state.append(1)\n" + TARGET.replace("== 2", "== 2 * len(state)")
    task = task_with(tests, [ADD], ["test_it.py::test_fill"])
    assert grader.grade(task, task.gold.replace("a + b", "b + a")).outcome == "resolved"
    assert [result.status for result in grader.grade(task, task.gold.replace("a + b", "b")).results] == [
        "failed",
        "passed",
    ]


def test_bytecode_is_kept_and_never_stale(grader, tmp_path):
    """Each patch leaves the file's size as it was."""
    task = in_a_clone(task_with("import helper\n" + TARGET, [ADD], base={"helper.py": f"# {tmp_path}\n"}), tmp_path)
    assert isinstance(grader.validate(task, repeats=1), Task)
    compiled = {path.name.partition(".")[0] for path in cache_folder("snapshots").glob("*/__pycache__/*.pyc")}
    assert {"calc", "helper"} <= compiled
    outcomes = [grader.grade(task, task.gold.replace("a + b", body)).outcome for body in ("a * b", "b + a", "b - a")]
    assert outcomes == ["unresolved", "resolved", "unresolved"]
