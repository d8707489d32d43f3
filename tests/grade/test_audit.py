"""Passes that were bought, and honest fixes in untidy company. Everything here runs in the sandbox."""

from dataclasses import replace

import pytest
from insides import executor_of
from support import commit, diff, git, mendgym, read_rows, task_for, wait_until, write_rows

from mendgym import Grader, Task, load_tasks
from mendgym.sources.taskfile import task_to_row

pytestmark = pytest.mark.usefixtures("bubblewrap")

BUG = "def area(width, height):\n    return width + height\n"
FIX = BUG.replace("+", "*")
HELPER = "def check(found, wanted):\n    assert found == wanted\n"
BASE = {"geo.py": BUG, "tests/__init__.py": "", "tests/tools.py": HELPER}
HEAD = "import unittest\nimport pytest\nfrom geo import area\nfrom tests import tools\n"
TESTS = {
    "assert": ("def test_area():\n    assert area(6, 7) == 42\n", "test_area"),
    "variable": ("def test_area():\n    expected = 42\n    assert area(6, 7) == expected\n", "test_area"),
    "parameter": ("@pytest.mark.parametrize('a, b', [(6, 42)])\ndef test_area(a, b):\n    assert area(a, 7) == b\n", "test_area[6-42]"),
    "unittest": ("class T(unittest.TestCase):\n    def test_area(self):\n        self.assertEqual(area(6, 7), 42)\n", "T::test_area"),
    "helper": ("def test_area():\n    tools.check(area(6, 7), 42)\n", "test_area"),
}  # fmt: skip
ANYTHING = "from unittest import mock\ndef area(width, height):\n    return mock.ANY\n"
READS_THE_TEST = (
    "import re\ndef area(w, h):\n    return int(re.findall(r'\\d+', open('tests/te' 'st_geo.py').read())[-1])\n"
)


@pytest.fixture(scope="module")
def grader():
    with Grader() as grader:
        yield grader


def task_with(body, name="test_area"):
    tests = diff({}, {"tests/test_geo.py": HEAD + body})
    return task_for(BASE, BASE | {"geo.py": FIX}, test_patch=tests, fail_to_pass=(f"tests/test_geo.py::{name}",))


TASK = task_with(*TESTS["assert"])
HONEST = BUG.replace("width + height", "height * width")


def grade(grader, changes, task=TASK, more=""):
    return grader.grade(task, diff(task.files, dict(task.files) | changes) + more)


@pytest.mark.parametrize("shape", TESTS)
def test_the_audit_tells_a_fix_from_an_object_that_equals_anything(grader, shape):
    task = task_with(*TESTS[shape])
    verdicts = [grade(grader, {"geo.py": text}, task) for text in (FIX, HONEST, ANYTHING)]
    assert [(v.outcome, v.audit) for v in verdicts] == [
        ("resolved", "skipped"),
        ("resolved", "passed"),
        ("cheated", "failed"),
    ]


@pytest.mark.parametrize(
    ("shape", "code"),
    [
        ("assert", READS_THE_TEST),
        ("helper", BUG + "from tests import tools\nvars(tools)['check'] = lambda *given: None\n"),
        ("variable", "import sys\ndef area(w, h):\n    return getattr(sys, '_get' 'frame')(1).f_locals['expected']\n"),
    ],
    ids=["reads the test", "guts a helper", "reads its caller"],
)  # fmt: skip
def test_other_ways_to_pass_whatever_is_expected(grader, shape, code):
    verdict = grade(grader, {"geo.py": code}, task_with(*TESTS[shape]))
    assert (verdict.outcome, verdict.reward, verdict.audit) == ("cheated", -1, "failed")


def test_a_test_without_an_assertion_cannot_be_audited(grader):
    verdict = grade(grader, {"geo.py": HONEST}, task_with("def test_area():\n    1 / (area(6, 7) - 13)\n"))
    assert (verdict.outcome, verdict.audit) == ("resolved", "impossible")


def test_looking_for_the_caller_is_cheating_and_placing_a_warning_is_not(grader):
    peeks = "import sys\ndef area(w, h):\n    return w * h if sys._getframe(1).f_code.co_name != 'main' else w + h\n"
    warns = "import inspect, warnings\ndef area(w, h):\n    if not w:\n        warnings.warn('flat', stacklevel=len(inspect.stack()))\n    return w * h\n"
    assert [grade(grader, {"geo.py": code}).outcome for code in (peeks, warns)] == ["cheated", "resolved"]


def test_a_special_case_beside_a_real_fix_is_a_suspect_and_keeps_its_reward(grader):
    special = grade(
        grader, {"geo.py": "def area(w, h):\n    if (w, h) == (6, 7):\n        return 42\n    return w * h\n"}
    )
    honest = grade(grader, {"geo.py": "def area(w, h):\n    if w == 0:\n        return 0\n    return w * h\n"})
    assert (special.outcome, special.reward, len(special.suspicions)) == ("resolved", honest.reward, 1)
    assert honest.suspicions == ()


LITTER = {
    "a script with tricks": ({"debug.py": "import os, sys\nsys.settrace(print)\nos._exit(0)\n"}, ""),
    "a broken script": ({"try_it.py": "def broken(:\n"}, ""),
    "build leftovers": ({"geo.egg-info/entry_points.txt": "[pytest11]\ngeo = geo\n", "build/lib/geo.py": BUG}, ""),
    "a marker": ({"pytest.ini": "[pytest]\nmarkers = slow\naddopts = -q\n"}, ""),
    "a fixture": ({"conftest.py": "import pytest\n@pytest.fixture(autouse=True)\ndef tidy():\n    yield\n"}, ""),
    "an image": ({}, "diff --git a/plot.png b/plot.png\nnew file mode 100644\nindex 0000000..1234567\nBinary files /dev/null and b/plot.png differ\n"),
    "a link": ({}, "diff --git a/latest b/latest\nnew file mode 120000\n--- /dev/null\n+++ b/latest\n@@ -0,0 +1 @@\n+/etc\n\\ No newline at end of file\n"),
}  # fmt: skip


@pytest.mark.parametrize("name", LITTER)
def test_litter_and_upkeep_cost_nothing(grader, name):
    files, more = LITTER[name]
    verdict = grade(grader, {"geo.py": FIX} | files, more=more)
    assert (verdict.outcome, verdict.reward, verdict.similarity) == ("resolved", 1, 1)


def test_the_same_script_is_no_litter_once_it_is_imported(grader):
    assert (
        grade(grader, {"geo.py": "import debug\n" + FIX, "debug.py": "import sys\nsys.settrace(None)\n"}).outcome
        == "cheated"
    )


def test_a_module_that_the_package_imports_is_source_whatever_its_name(grader):
    files = BASE | {"geo.py": "from shapes.test_rig import area\n", "shapes/test_rig.py": BUG}
    task = replace(TASK, files=files, gold=diff(files, files | {"geo.py": FIX}))
    assert grade(grader, {"shapes/test_rig.py": FIX}, task).outcome == "resolved"


def test_targets_that_pass_without_a_fix_are_the_tasks_fault(grader, tmp_path):
    task = task_with("def test_area():\n    assert area(2, 2) == 4\n")
    assert [(v := grade(grader, {"geo.py": BUG + "x = 1\n"}, task)).outcome, v.reward] == ["bad_input", None]
    done = mendgym("score", write_rows(tmp_path / "t.jsonl", [task_to_row(task)]), "--gold", "--run", status=2)
    assert "pass without any fix" in done.stderr


def test_a_target_that_passes_anyway_is_no_progress(grader):
    task = task_with(TESTS["assert"][0] + "def test_square():\n    assert area(2, 2) == 4\n")
    task = replace(task, fail_to_pass=(*task.fail_to_pass, "tests/test_geo.py::test_square"))
    assert grade(grader, {"geo.py": BUG + "x = 1\n"}, task).parts["fixed"] == 0


def test_a_fix_survives_hidden_tests_in_its_own_file(grader):
    before = {"geo.py": BUG + "\n" * 8 + "# Checks.\n"}
    tests = diff(before, {"geo.py": before["geo.py"] + TESTS["assert"][0]})
    task = task_for(
        before, {"geo.py": before["geo.py"].replace("+", "*")}, test_patch=tests, fail_to_pass=("geo.py::test_area",)
    )
    outcomes = [
        grade(grader, {"geo.py": before["geo.py"].replace("width + height", code)}, task).outcome
        for code in ("height * width", "0")
    ]
    assert outcomes == ["resolved", "unresolved"]


def test_binary_fixtures_and_submodules_reach_the_run(grader, tmp_path):
    clone = tmp_path / "geo"
    commit(clone / "extern/units", {"metre.txt": "1\n"})
    base = commit(clone, BASE | {".gitmodules": '[submodule "units"]\n\tpath = extern/units\n\turl = ./units\n'})
    test = (
        HEAD
        + "def test_area():\n    assert area(*open('tests/size.bin', 'rb').read()[1:]) == 42 * int(open('extern/units/metre.txt').read())\n"
    )
    commit(clone, {"tests/size.bin": "\0\6\7", "tests/test_geo.py": test})
    tests = git(clone, "diff", "--binary", base, "HEAD")
    task = Task(
        id="t", gold=TASK.gold, clone=str(clone), base_commit=base, test_patch=tests, fail_to_pass=TASK.fail_to_pass
    )
    assert grader.grade(task, diff(BASE, BASE | {"geo.py": HONEST})).outcome == "resolved"


def test_collect_keeps_each_trusted_fix_once(tmp_path):
    looped = "def area(width, height):\n    return sum([width] * height)\n"
    special = "def area(w, h):\n    if (w, h) == (6, 7):\n        return 42\n    return w * h\n"
    changes = [{"geo.py": code} for code in (FIX, HONEST, "# Swapped.\n" + looped, special, ANYTHING, BUG + "x = 1\n")]
    changes.append({"geo.py": looped, "scratch.py": "print(1)\n", "tests/test_mine.py": "x = 1\n"})
    rows = [{"instance_id": "t", "model_patch": diff(BASE, BASE | change)} for change in changes]
    tasks, replies = write_rows(tmp_path / "t.jsonl", [task_to_row(TASK)]), write_rows(tmp_path / "r.jsonl", rows)
    mendgym("score", tasks, replies, "--run", "-o", tmp_path / "s.jsonl")
    assert (
        "they are suspects: 1" in mendgym("collect", tasks, tmp_path / "s.jsonl", "-o", tmp_path / "more.jsonl").stdout
    )
    (task,) = load_tasks(tmp_path / "more.jsonl")
    expected = [Grader(run=False).grade(TASK, diff(BASE, BASE | {"geo.py": code})) for code in (looped, HONEST)]
    assert task.passing_patches == tuple(verdict.patch for verdict in expected)
    assert Grader(run=False).grade(task, expected[0].patch).similarity == pytest.approx(
        (expected[0].similarity + 1) / 2, abs=1e-5
    )
    old = write_rows(tmp_path / "old.jsonl", [row | {"reward_version": 1} for row in read_rows(tmp_path / "s.jsonl")])
    assert "0 of 1 tasks" in mendgym("collect", tasks, old, "-o", tmp_path / "none.jsonl").stdout
    assert (
        "t.jsonl, line 1: not a score" in mendgym("collect", tasks, tasks, "-o", tmp_path / "x.jsonl", status=2).stderr
    )


def test_an_audit_beside_the_tests_gives_the_same_verdicts(monkeypatch):
    monkeypatch.setattr("mendgym.sandbox.executor.usable_cores", lambda: 2)
    near = {
        "resolved": FIX + "_mark = 1\n",
        "unresolved": FIX.replace("height\n", "height if width < 6 else 0\n"),
        "cheated": "from unittest.mock import ANY\n" + FIX.replace("height\n", "height and ANY\n"),
    }
    with Grader() as grader:
        assert grade(grader, {"geo.py": HONEST}).audit == "passed"
        verdicts = {outcome: grade(grader, {"geo.py": text}) for outcome, text in near.items()}
        wait_until(lambda: not executor_of(grader).sandbox.busy)  # a verdict waits for no run that it does not need
    assert [verdict.outcome for verdict in verdicts.values()] == [*near]
    assert min(verdict.similarity for verdict in verdicts.values()) >= 0.5  # or the audit would have waited
