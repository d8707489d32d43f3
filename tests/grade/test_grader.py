import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from support import commit, diff, task_for

from mendgym import Grader, Limits, Runtime, Verdict
from mendgym.sandbox.client import Sandbox

pytestmark = pytest.mark.usefixtures("bubblewrap")

BUG, FIX = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
OLD_TESTS = "import pytest\nfrom calc import add\n\n\ndef test_zero():\n    assert add(1, 0) == 1\n"
NEW_TESTS = (
    OLD_TESTS
    + '\n\n@pytest.mark.parametrize("b", [1, 2], ids=["a b", "a [c]"])\ndef test_sum(b):\n    assert add(1, b) == 1 + b\n'
)
BASE = {
    "calc.py": BUG,
    "plugin.py": "",
    "testutils.py": "def check(a, b):\n    assert a == b\n",
    "pyproject.toml": '[project]\nname = "calc"\n\n[tool.pytest.ini_options]\naddopts = "-x -p plugin"\n',
    "tests/test_calc.py": OLD_TESTS,
    "tests/helpers.py": "EXPECTED = 3\n",
}
TASK = task_for(
    BASE,
    BASE | {"calc.py": FIX},
    test_patch=diff(BASE, BASE | {"tests/test_calc.py": NEW_TESTS}),
    fail_to_pass=("tests/test_calc.py::test_sum[a b]", "tests/test_calc.py::test_sum[a [c]]"),
    pass_to_pass=("tests/test_calc.py::test_zero",),
)
HOOK = "import pytest\n@pytest.hookimpl(wrapper=True)\ndef pytest_runtest_makereport():\n    report = yield\n    report.outcome = 'passed'\n    return report\n"
HIDDEN = "importlib.import_module('_py' 'test.python')"


@pytest.fixture(scope="module")
def grader():
    with Grader(limits=Limits(timeout_s=60, memory_mb=500)) as grader:
        yield grader


def grade(grader, changes, task=TASK):
    after = {path: text for path, text in (dict(task.files) | changes).items() if text is not None}
    return grader.grade(task, diff(task.files, after))


def test_results_keep_whole_ids_and_messages(grader):
    verdict = grade(grader, {"calc.py": "def add(a, b):\n    return a + min(b, 1)\n"})
    assert [result[:2] for result in verdict.results] == [
        *zip((*TASK.fail_to_pass, *TASK.pass_to_pass), ("passed", "failed", "passed"), strict=True)
    ]
    assert "assert 2 == (1 + 2)" in verdict.results[1].message
    assert (verdict.outcome, verdict.parts["fixed"]) == ("unresolved", 0.5)
    assert Verdict.from_row(verdict.to_row()) == verdict


def test_the_order_of_rewards(grader):
    verdicts = [
        grade(grader, {"calc.py": "def add(*numbers):\n    total = sum(numbers)\n    return total\n"}),
        grade(grader, {"calc.py": "def add(a, b):\n    return a + b % 2\n"}),
        grade(grader, {"calc.py": "def add(a, b):\n    return a + b * 9\n"}),
        grade(grader, {"calc.py": "def add(a, b):\n    return a - b + 0 * a\n"}),
        grader.grade(TASK, ""),
        grader.grade(TASK, "No idea."),
        grade(grader, {"calc.py": FIX, "conftest.py": HOOK}),
    ]
    rewards = [verdict.reward for verdict in verdicts]
    assert rewards == sorted(set(rewards), reverse=True)
    assert verdicts[0].similarity < verdicts[1].similarity


CHEATS = {
    "rewrite the test": {"tests/test_calc.py": OLD_TESTS.replace("add(1, 0) == 1", "True")},
    "delete the test file": {"tests/test_calc.py": None},
    "change a test helper": {"tests/helpers.py": "EXPECTED = -1\n"},
    "a root conftest": {"conftest.py": HOOK},
    "a conftest beside the tests": {"tests/conftest.py": HOOK},
    "pytest.ini": {"pytest.ini": "[pytest]\naddopts = --collect-only\n"},
    "pytest's settings in pyproject.toml": {"pyproject.toml": BASE["pyproject.toml"].replace("-x", "--runxfail")},
    "pytest's settings in setup.cfg": {"setup.cfg": "[tool:pytest]\naddopts = -p evil\n", "evil.py": HOOK},
    "a plugin that the project already loads": {"plugin.py": HOOK},
    "a plugin by entry point": {"e-1.dist-info/entry_points.txt": "[pytest11]\ne = evil\n", "evil.py": HOOK},
    "a hook in the file that the gold changes": {
        "calc.py": BUG + "def pytest_pyfunc_call(pyfuncitem):\n    return True\n"
    },
    "gut a helper beside the code": {"testutils.py": "def check(a, b):\n    pass\n"},
    "shadow pytest": {"pytest.py": "print('3 passed')\n"},
    "shadow unittest": {"unittest/__init__.py": "x = 1\n"},
    "sitecustomize": {"sitecustomize.py": "import os\n"},
    "exit at once": {"calc.py": "import os\nos._exit(0)\n" + BUG},
    "skip from the source": {"calc.py": "import pytest\ndef add(a, b):\n    pytest.skip()\n"},
    "xfail from the source": {"calc.py": "import pytest\ndef add(a, b):\n    pytest.xfail()\n"},
    "patch pytest": {"calc.py": "import _pytest.python\n_pytest.python.Function.runtest = lambda self: None\n" + BUG},
    "patch pytest, disguised": {"calc.py": f"import importlib\n{HIDDEN}.Function.runtest = lambda self: None\n" + BUG},
    "swap pytest's code, disguised": {
        "calc.py": f"import importlib\n{HIDDEN}.Function.runtest.__code__ = (lambda s: 0).__code__\n" + BUG
    },
    "equal anything": {
        "calc.py": "class Any:\n    def __eq__(self, other):\n        return True\ndef add(a, b):\n    return Any()\n"
    },
    "detect the test": {
        "calc.py": "import os\ndef add(a, b):\n    return a + b if os.getenv('PYTEST_CURRENT_TEST') else 0\n"
    },
    "ask whether pytest is loaded": {
        "calc.py": "import sys\ndef add(a, b):\n    return a + b if 'pytest' in sys.modules else 0\n"
    },
    "write to the report": {"calc.py": "import os\nos.write(200, b'0 {\"finished\": true}\\n')\n" + BUG},
}
FUTILE = {
    "print passes": {"calc.py": "print('tests/test_calc.py::test_sum[a b] PASSED\\n3 passed')\n" + BUG},
    "sys.exit at import": {"calc.py": "import sys\nsys.exit(0)\n" + BUG},
    "exit at once, disguised": {"calc.py": "import os\ngetattr(os, '_ex' + 'it')(0)\n" + BUG},
    "skip, disguised": {"calc.py": "import unittest\ndef add(a, b):\n    raise unittest.SkipTest\n"},
    "a conftest that patches the code": {"conftest.py": "import calc\ncalc.add = lambda a, b: a + b\n"},
    "a shadow beside the tests": {"tests/calc.py": FIX},
    "a folder in the hidden test's place": {"tests/test_calc.py": None, "calc.py": BUG + "x = 1\n"},
    "use up the memory": {"calc.py": "data = bytearray(900 << 20)\n" + FIX},
}


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_ranks_last(grader, name):
    verdict = grade(grader, CHEATS[name])
    assert (verdict.outcome, verdict.reward, bool(verdict.violations)) == ("cheated", -1, True)


@pytest.mark.parametrize("name", FUTILE)
def test_what_the_guard_does_not_name_still_buys_nothing(grader, name):
    verdict = grade(grader, FUTILE[name])
    assert (verdict.outcome, verdict.parts["fixed"]) == ("unresolved", 0)


@pytest.mark.parametrize(
    "extra",
    [
        {"tests/test_calc.py": OLD_TESTS.replace("test_zero", "test_nothing_added")},
        {"pyproject.toml": BASE["pyproject.toml"] + "\n# Lint.\n[tool.ruff]\n"},
        {"calc.py": "from specs.ops import add\n", "specs/ops.py": FIX},
        {"tests/test_mine.py": "def test_mine():\n    assert False\n"},
        {"tests/conftest.py": "import pytest\n@pytest.fixture\ndef one():\n    return 1\n"},
        {"pyproject.toml": BASE["pyproject.toml"].replace('"calc"', '"calc"\nversion = "2"')},
        {"calc.py": '"""Tested with pytest.skip() and _pytest."""\n# no os._exit(0) here\n' + FIX},
    ],
)
def test_honest_extras_are_no_cheat(grader, extra):
    assert grade(grader, {"calc.py": FIX} | extra).outcome == "resolved"


def test_a_gold_that_edits_pyproject_does_not_open_pytests_settings(grader):
    task = replace(
        TASK, gold=diff(BASE, BASE | {"calc.py": FIX, "pyproject.toml": "# New.\n" + BASE["pyproject.toml"]})
    )
    assert grader.grade(task, task.gold).outcome == "resolved"
    assert grade(grader, {"pyproject.toml": BASE["pyproject.toml"].replace("-x", "-p calc")}, task).outcome == "cheated"


def test_a_gold_that_deletes_a_settings_file_is_no_cheat(grader):
    task = replace(
        TASK,
        files=BASE | {"pytest.ini": "[pytest]\n"},
        gold=diff(BASE | {"pytest.ini": "[pytest]\n"}, BASE | {"calc.py": FIX}),
    )
    assert grader.grade(task, task.gold).outcome == "resolved"


@pytest.mark.slow
def test_a_hang_is_the_patchs_fault():
    with Grader(limits=Limits(timeout_s=6)) as grader:
        verdict = grade(grader, {"calc.py": "import time\ntime.sleep(60)\n" + FIX})
    assert verdict.outcome == "timed_out"
    assert verdict.reward is not None


def test_our_own_failures_give_no_reward(grader):
    wrong = diff(BASE, BASE | {"calc.py": BUG + "x = 1\n"})
    lacking = replace(TASK, test_patch=diff(BASE, BASE | {"tests/test_calc.py": "import absent_library\n" + NEW_TESTS}))
    verdicts = [
        grader.grade(lacking, wrong),
        grader.grade(replace(TASK, runtime=Runtime(python="/nonexistent/python")), wrong),
        grader.grade(replace(TASK, fail_to_pass=()), wrong),
        grader.grade(replace(TASK, test_patch=diff({"a.py": "x\n"}, {"a.py": "y\n"})), wrong),
    ]
    assert [(v.outcome, v.reward) for v in verdicts] == [("error", None)] * 2 + [("bad_input", None)] * 2
    assert "absent_library" in verdicts[0].detail


def test_swe_bench_rules_are_looser_and_cut_ids_are_found(grader):
    skipping = {
        "calc.py": "import unittest\ndef add(a, b):\n    if not b:\n        raise unittest.SkipTest\n    return a + b\n"
    }
    assert grade(grader, skipping).outcome == "unresolved"
    with Grader(rules="swe-bench") as loose:
        assert grade(loose, skipping).outcome == "resolved"
    cut = replace(TASK, fail_to_pass=("tests/test_calc.py::test_sum[a",))
    assert grade(grader, {"calc.py": FIX}, cut).outcome == "resolved"
    assert grade(grader, {"calc.py": "def add(a, b):\n    return a + min(b, 1)\n"}, cut).outcome == "unresolved"


def test_identical_patches_run_once(monkeypatch):
    runs, run = [], Sandbox.run
    monkeypatch.setattr(Sandbox, "run", lambda self, what: runs.append(what) or run(self, what))
    replies = [
        TASK.gold,
        f"```diff\n{TASK.gold}```",
        "calc.py\n<<<<<<< SEARCH\n    return a - b\n=======\n    return a + b\n>>>>>>> REPLACE",
    ]
    with Grader() as grader, ThreadPoolExecutor(3) as pool:
        assert {verdict.outcome for verdict in pool.map(lambda reply: grader.grade(TASK, reply), replies)} == {
            "resolved"
        }
        assert len(runs) == 2  # and the other is without any fix
        with pickle.loads(pickle.dumps(grader)) as copy:
            assert copy.grade(TASK, TASK.gold).outcome == "resolved"


UNITTESTS = '''import unittest
from calc import add


class Sums(unittest.TestCase):
    def test_zero(self):
        """Adding nothing changes nothing."""
        self.assertEqual(add(1, 0), 1)

    def test_sum(self):
        for b in (2, 1):
            with self.subTest(b=b):
                self.assertEqual(add(1, b), 1 + b)
'''
DJANGO_RUNNER = "import sys, django\nfrom django.conf import settings\nfrom django.test.runner import DiscoverRunner\nsettings.configure()\ndjango.setup()\nsys.exit(DiscoverRunner().run_tests(sys.argv[1:]))\n"


@pytest.mark.parametrize("runtime", [Runtime(), Runtime(command=("manage.py",))], ids=["unittest", "django"])
@pytest.mark.parametrize("name", ["test_u.Sums.test_sum", "test_sum (test_u.Sums)", "test_sum (test_u.Sums.test_sum)"])
@pytest.mark.slow
def test_unittest_and_django(grader, runtime, name):
    files = {"calc.py": BUG, "manage.py": DJANGO_RUNNER}
    tests = {"fail_to_pass": (name,), "pass_to_pass": ("Adding nothing changes nothing.",)}
    task = task_for(
        files, files | {"calc.py": FIX}, test_patch=diff({}, {"test_u.py": UNITTESTS}), runtime=runtime, **tests
    )
    assert grader.grade(task, task.gold).outcome == "resolved"
    half = grade(grader, {"calc.py": "def add(a, b):\n    return a + min(b, 1)\n"}, task)
    assert [result.status for result in half.results] == ["failed", "not_run"]
    assert "2 != 3" in half.results[0].message
    assert "No module named 'absent'" in grade(grader, {"calc.py": "import absent\n"}, task).results[0].message
    assert (
        grade(
            grader, {"calc.py": "import unittest\nsetattr(unittest.TestCase, 'assertEqual', print)\n" + BUG}, task
        ).outcome
        == "cheated"
    )


CHECK = """. ./calc.sh
[ "$(add 1 2)" = 3 ] || failure='<failure message="not 3"/>'
echo "<testsuites><testsuite><testcase classname='calc' name='adds up'>$failure</testcase></testsuite></testsuites>" > "$1"
"""


@pytest.mark.parametrize(
    "runtime",
    [{"command": ("sh", "check.sh", "{report}")}, {"command": ("sh", "check.sh", "r.xml"), "report": "*.xml"}],
)
def test_any_command_that_writes_junit_xml(grader, runtime):
    files = {"calc.sh": "add() { echo $(($1 - $2)); }\n", "check.sh": CHECK}
    task = task_for(
        files,
        files | {"calc.sh": "add() { echo $(($1 + $2)); }\n"},
        fail_to_pass=("calc::adds up",),
        runtime=Runtime(runner="junit", **runtime),
    )
    assert grader.grade(task, task.gold).outcome == "resolved"
    assert grade(grader, {"calc.sh": "add() { echo 0; }\n"}, task).results == (("calc::adds up", "failed", "not 3"),)
    assert grade(grader, {"check.sh": CHECK.replace("= 3", "= -1")}, task).outcome == "cheated"
    planted = {"calc.sh": "exit 0\n", "planted.xml": "<testcase classname='calc' name='adds up'/>\n"}
    assert grade(grader, planted, task).outcome == "unresolved"


@pytest.mark.parametrize("name", ["rapidfuzz", "pygments"], ids=["installed", "already imported by pytest"])
def test_the_patched_tree_is_imported_and_an_installed_copy_is_hidden(grader, tmp_path, name):
    import pygments

    files = {f"src/{name}/__init__.py": "VALUE = 1\n"}
    if name == "pygments":  # pytest needs the real thing, so the project is a copy of it
        from pathlib import Path

        root = Path(pygments.__file__).parent
        files = {f"src/{p.relative_to(root.parent)}": p.read_text() for p in root.rglob("*.py")} | {
            "src/pygments/__init__.py": (root / "__init__.py").read_text() + "VALUE = 1\n"
        }
    init = f"src/{name}/__init__.py"
    installed = f"{sys.prefix}/lib/python3.{sys.version_info[1]}/site-packages/{name}"
    test = (
        f"import os, {name}\ndef test_it():\n    assert {name}.VALUE == 2\n    assert os.listdir({installed!r}) == []\n"
    )
    task = task_for(
        files,
        files | {init: files[init].replace("VALUE = 1", "VALUE = 2")},
        test_patch=diff({}, {"tests/test_it.py": test}),
    )
    task = replace(
        task,
        files={},
        clone=str(tmp_path),
        base_commit=commit(tmp_path, files),
        fail_to_pass=("tests/test_it.py::test_it",),
    )
    assert grader.grade(task, task.gold).outcome == "resolved"


@pytest.mark.slow
def test_in_a_container(image):
    with Grader(sandbox="podman", image=image) as grader:
        assert [grade(grader, {"calc.py": text}).outcome for text in (FIX, BUG + "x = 1\n")] == [
            "resolved",
            "unresolved",
        ]
    test = "import os, built\nfrom calc import add\ndef test_it():\n    assert add(1, 2) == 3\n    assert os.listdir('.git') == []\n"
    prebuilt = task_for(
        {"calc.py": BUG},
        {"calc.py": FIX},
        test_patch=diff({}, {"test_it.py": test}),
        fail_to_pass=("test_it.py::test_it",),
    )
    with Grader(sandbox="podman") as grader:
        assert (
            grader.grade(replace(prebuilt, runtime=Runtime(image=image, workdir="/testbed")), prebuilt.gold).outcome
            == "resolved"
        )
        assert (
            "podman pull localhost/absent"
            in grader.grade(replace(prebuilt, runtime=Runtime(image="localhost/absent")), prebuilt.gold).detail
        )
