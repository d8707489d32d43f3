"""A patch that passes its listed tests must not break the project's others."""

import json
import sys
from dataclasses import replace

import pytest
from support import commit, diff, mendgym, read_rows, write_rows

from mendgym import Grader, Limits, Runtime, Task, Verdict, load_tasks
from mendgym.kinds.repository.wider import check, survey
from mendgym.kinds.repository.wider.index import index_of
from mendgym.sources.taskfile import digest_of, task_from_row, task_text, task_to_row

pytestmark = pytest.mark.xdist_group("wider")

SHOP = """def total(prices, fee):
    return sum(prices) - fee


def label(amount):
    return f"{amount:.2f}"
"""
FIX = SHOP.replace("- fee", "+ fee")
BASE = {
    "shop.py": SHOP,
    "rates.py": "VAT = 20\n",
    "tests/test_label.py": "from shop import label\ndef test_label():\n    assert label(3) == '3.00'\n",
    "tests/test_rates.py": "import rates\ndef test_vat():\n    assert rates.VAT == 20\n",
    "tests/test_old.py": "from shop import total\ndef test_old_sign():\n    assert total([5], 1) == 4\n"
    "def test_no_fee():\n    assert total((5, 6), 0) == 11\n",
}
TESTS = {"tests/test_total.py": "from shop import total\ndef test_fee():\n    assert total([2, 3], 1) == 6\n"}
BREAKS_LABEL = {"shop.py": FIX.replace(":.2f", "")}


@pytest.fixture(scope="module")
def grader(bubblewrap):
    with Grader() as grader:
        yield grader


def validated(grader, base=BASE, tests=TESTS, target="tests/test_total.py::test_fee", **fields):
    """A task as a public set has it."""
    gold, test_patch = diff(base, base | {"shop.py": FIX}), diff(base, base | tests)
    fields = {"files": base, "runtime": Runtime(python=sys.executable)} | fields
    task = grader.validate(Task(id="t", gold=gold, test_patch=test_patch, fail_to_pass=(target,), **fields), 1)
    assert isinstance(task, Task), task
    return task


@pytest.fixture(scope="module")
def task(grader):
    return validated(grader)


def patch(files, base=BASE):
    return diff(base, base | {"shop.py": FIX} | files)


def test_validation_records_which_tests_reach_which_function(task):
    reaching = index_of(task_from_row(json.loads(task_text(task)))).reaching
    assert reaching["shop.py::label"] == ["tests/test_label.py::test_label"]
    assert sorted(reaching["shop.py::total"]) == ["tests/test_old.py::test_no_fee", "tests/test_old.py::test_old_sign"]
    assert (task.fail_to_pass, task.pass_to_pass) == (("tests/test_total.py::test_fee",), ())
    assert digest_of(task) != digest_of(replace(task, wider_tests=""))


@pytest.mark.long
def test_validation_finds_a_file_that_is_slow_to_load(grader):
    """It spends a fixed amount of CPU time, which a busy machine does not shorten."""
    busy = "import time\nstart = time.process_time()\nwhile time.process_time() < start + 2:\n    pass\n"
    task = validated(grader, BASE | {"tests/test_busy.py": busy + BASE["tests/test_old.py"]})
    assert [*index_of(task).slow_files] == ["tests/test_busy.py"]


def test_tests_that_draw_examples_get_only_a_share_of_the_measuring(grader):
    drawing = (
        "import time, pytest\nfrom hypothesis import given, settings, strategies\n"
        "@pytest.mark.parametrize('n', range(30))\n@settings(deadline=None)\n@given(drawn=strategies.none())\n"
        "def test_any(n, drawn):\n    time.sleep(0.2)\ndef test_plain():\n    pass\n"
    )
    known = index_of(validated(grader, BASE | {"tests/test_drawing.py": drawing})).seconds
    assert "tests/test_drawing.py::test_plain" in known
    assert 0 < sum("test_any" in test for test in known) < 30


def test_a_right_fix_may_break_a_test_that_the_gold_breaks_too(grader, task):
    verdict = grader.grade(task, patch({"shop.py": SHOP.replace("sum(prices) - fee", "sum(prices, fee)")}))
    assert (verdict.outcome, verdict.reward, verdict.listed_outcome) == ("resolved", 1, "")
    assert verdict.detail.endswith("It breaks none of 2 wider tests.")


@pytest.mark.parametrize(
    ("files", "broken"),
    [
        (BREAKS_LABEL | {"tests/test_label.py": "def test_label():\n    pass\n"}, "tests/test_label.py::test_label"),
        ({"rates.py": "VAT = 21\n"}, "tests/test_rates.py::test_vat"),
    ],
)
def test_a_patch_that_breaks_another_file_of_tests_is_not_resolved(grader, task, files, broken):
    verdict = grader.grade(task, patch(files))
    assert (verdict.outcome, verdict.listed_outcome) == ("unresolved", "resolved")
    assert [result[:2] for result in verdict.results[1:]] == [(broken, "failed")]
    assert broken in verdict.detail
    assert 0 <= verdict.reward <= 0.5
    assert Verdict.from_row(verdict.to_row()) == verdict


@pytest.mark.long
@pytest.mark.parametrize("body", ["raise SystemExit(__import__('os').abort())", "while True: pass"])
def test_crashing_or_hanging_in_a_wider_test_breaks_it(bubblewrap, task, body):
    with Grader(limits=Limits(timeout_s=5)) as grader:
        verdict = grader.grade(task, patch({"shop.py": FIX.replace('return f"{amount:.2f}"', body)}))
    assert (verdict.outcome, verdict.listed_outcome) == ("unresolved", "resolved"), verdict.detail


@pytest.mark.parametrize("settings", [{"rules": "swe-bench"}, {"wider_budget": 0}])
def test_the_official_verdict_rests_on_the_listed_tests(task, settings):
    with Grader(**settings) as grader:
        assert grader.grade(task, patch(BREAKS_LABEL)).outcome == "resolved"
    assert grader.settings.resume_key() != Grader().settings.resume_key()


def test_the_summary_shows_both_verdicts(task, tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [task_to_row(task)])
    rows = [{"instance_id": "t", "model_patch": patch(files)} for files in ({}, BREAKS_LABEL)]
    replies = write_rows(tmp_path / "replies.jsonl", rows)
    said = mendgym("score", tasks, replies, "--run", "--wider-budget", "2", "-o", tmp_path / "out.jsonl")
    assert "Resolved: 1. By the listed tests alone, as a benchmark counts: 2." in said.stdout
    assert [row["listed_outcome"] for row in read_rows(tmp_path / "out.jsonl")] == ["", "resolved"]


def test_a_damaged_column_gives_no_reward(grader, task):
    verdict = grader.grade(replace(task, wider_tests=task.wider_tests[:30]), patch({}))
    assert (verdict.outcome, verdict.reward) == ("bad_input", None)


def test_a_test_that_demands_the_golds_own_way_is_not_held_against_a_patch(grader, task):
    """The test patch makes an unlisted test fail on the base, so no patch can be said to break it."""
    demanding = {"tests/test_old.py": "from shop import total\ndef test_no_fee():\n    assert total([], '') is None\n"}
    gold = FIX.replace("    return sum", "    if fee == '':\n        return None\n    return sum")
    stricter = replace(task, gold=patch({"shop.py": gold}), test_patch=diff(BASE, BASE | TESTS | demanding))
    assert grader.grade(stricter, patch({})).outcome == "resolved"


CHECKED = """

def check(fee):
    if fee < 0:
        raise ValueError("That fee is not allowed.")
"""
CHECKS = "import pytest, fees\ndef test_words():\n    with pytest.raises(ValueError, match='That fee'):\n        fees.check(-1)\n"
ASKS = 'Add the fee. Also, "That fee is not allowed" should name it.'
NAMES_IT = CHECKED.replace('"That fee is not allowed."', '"%d is not allowed." % fee')


@pytest.fixture(scope="module")
def checked(grader):
    base = BASE | {"fees.py": CHECKED, "tests/test_fees.py": CHECKS}
    return validated(grader, base)


@pytest.mark.parametrize(
    ("statement", "files", "broken"),
    [
        (ASKS, {"fees.py": NAMES_IT}, []),
        (ASKS, {"fees.py": NAMES_IT} | BREAKS_LABEL, ["test_label"]),
        (ASKS, {"fees.py": NAMES_IT.replace("ValueError", "KeyError")}, ["test_words"]),
        (ASKS, {"fees.py": CHECKED.replace('raise ValueError("That fee is not allowed.")', "pass")}, ["test_words"]),
        ("Add the fee.", {"fees.py": NAMES_IT}, ["test_words"]),
    ],
    ids=["reworded", "and more", "another error", "no error", "unasked"],
)
def test_a_patch_may_reword_a_message_that_the_statement_quotes(grader, checked, statement, files, broken):
    verdict = grader.grade(replace(checked, statement=statement), patch(files, dict(checked.files)))
    assert [result.id.rpartition("::")[2] for result in verdict.results[1:]] == broken
    assert verdict.outcome == ("unresolved" if broken else "resolved")


@pytest.mark.parametrize(
    "unlucky", [{"patch": [0, 1]}, pytest.param({"patch": [0, 1, 2], "gold": [2]}, marks=pytest.mark.long)]
)
def test_a_flaky_test_is_not_held_against_a_patch(task, tmp_path, bubblewrap, unlucky, monkeypatch):
    """A mounted file decides whether the test fails, and is set before each of its runs."""
    tmp_path.chmod(0o755)
    flaky = f"def test_no_fee():\n    assert open({str(tmp_path / 'luck')!r}).read() == 'good'\n"
    task = replace(task, test_patch=diff(BASE, BASE | TESTS | {"tests/test_old.py": flaky}))
    runs, run_suite = [], check.run_suite

    def with_luck(executor, suite, files):
        whose = "gold" if files and files[0].text == FIX else "patch" if files else "base"
        (tmp_path / "luck").write_text("bad" if runs.count(whose) in unlucky.get(whose, ()) else "good")
        runs.append(whose)
        return run_suite(executor, suite, files)

    monkeypatch.setattr(check, "run_suite", with_luck)
    with Grader(mounts=[str(tmp_path)]) as grader:
        assert grader.grade(task, patch({"shop.py": FIX.replace("+ fee", "+ (fee)")})).outcome == "resolved"
    assert runs.count("gold") == 3


def test_unittest_with_published_ids_and_a_file_that_crashes_the_runner(grader):
    def case(name, condition):
        return (
            f"import unittest, shop\nclass T(unittest.TestCase):\n    def {name}(self):\n        assert {condition}\n"
        )

    base = {"shop.py": SHOP, "test_crash.py": "import os\nos.abort()\n"}
    base |= {"test_label.py": case("test_label", "shop.label(3) == '3.00'"), "test_total.py": case("test_ok", "shop")}
    tests = {
        "test_total.py": base["test_total.py"] + "    def test_fee(self):\n        assert shop.total([2], 1) == 3\n"
    }
    task = validated(grader, base, tests, "test_fee (test_total.T)", pass_to_pass=("test_ok (test_total.T)",))
    assert [*index_of(task).seconds] == ["test_label.T.test_label"]
    assert grader.grade(task, patch(BREAKS_LABEL, base)).outcome == "unresolved"


@pytest.mark.long
def test_tasks_of_one_clone_share_what_was_measured(grader, tmp_path, monkeypatch):
    measured, measure = [], survey._measure
    monkeypatch.setattr(survey, "_measure", lambda project, files, *rest: measured.append(files) or measure(project, files, *rest))  # fmt: skip
    first = commit(tmp_path, BASE)
    (tmp_path / "tests/test_rates.py").unlink()
    second = commit(tmp_path, {"tests/test_label.py": BASE["tests/test_label.py"].replace("test_label", "test_new")})
    tasks = [validated(grader, files={}, clone=str(tmp_path), base_commit=at) for at in (first, second)]
    assert measured == [["tests/test_label.py", "tests/test_old.py", "tests/test_rates.py"], ["tests/test_label.py"]]
    assert ["tests/test_rates.py::test_vat" in index_of(task).seconds for task in tasks] == [True, False]
    assert "tests/test_label.py::test_new" in index_of(tasks[1]).reaching["shop.py::label"]


@pytest.mark.long
def test_an_injected_task_has_the_tests_that_are_no_sentinels(grader, tmp_path):
    """All the cases take the same lines, so one of them is enough for a sentinel."""
    cases = "import pytest, shop\n@pytest.mark.parametrize('n', range(110))\ndef test_label(n):\n    assert shop.label(n) == '%d.00' % n\n"
    commit(tmp_path / "shop", {"shop.py": FIX, "tests/test_label.py": cases} | TESTS)
    mendgym("inject", tmp_path / "shop", "-o", tmp_path / "tasks.jsonl", "--python", sys.executable, "--limit", 3)
    task = next(task for task in load_tasks(tmp_path / "tasks.jsonl") if "test_fee" in task.fail_to_pass[0])
    verdict = grader.grade(
        task, diff({"shop.py": task.tree["shop.py"]}, {"shop.py": FIX.replace("{amount", "{amount % 99")})
    )
    assert (verdict.outcome, verdict.listed_outcome) == ("unresolved", "resolved"), verdict.detail
