"""Mining is quick, says what it does, and takes a list of repositories."""

import errno
import os
import re
import sys
import threading
from dataclasses import replace

import pytest
from support import commit, git, mendgym, read_rows, write_files
from toolchains.samples import SAMPLES, mined

from mendgym import Grader, Task
from mendgym.candidates import Candidate, Skip
from mendgym.errors import ResumableError
from mendgym.kinds import timing
from mendgym.kinds.repository import validation
from mendgym.kinds.repository.wider.index import index_of
from mendgym.mining.miner import Miner
from mendgym.runs.sifting import sift
from mendgym.toolchains.python.declared import Declared
from mendgym.toolchains.python.locking import _for_tests

SAMPLE = SAMPLES["pytest"]


def task_named(name):
    return Task(id=name, gold="")


def test_a_slow_candidate_holds_up_no_row_and_the_file_ends_in_order(tmp_path):
    output, released = tmp_path / "tasks.jsonl", threading.Event()
    slow = Candidate("slow", lambda: released.wait(60) and task_named("slow"))
    others = [Candidate(str(number), lambda number=number: task_named(str(number))) for number in range(100)]
    for count, _ in enumerate(sift([slow, *others], output, "refuse", workers=2), 1):
        if count == len(others):
            assert len(read_rows(output)) == len(others)
            released.set()
    assert [row["instance_id"] for row in read_rows(output)] == [one.id for one in (slow, *others)]


@pytest.mark.parametrize(("passes", "kept"), [(True, ["slow", "0"]), (False, ["0", "1"])])
def test_a_limit_keeps_the_first_that_pass_however_slow(tmp_path, passes, kept):
    released = threading.Event()

    def quick(number):
        if number == 1:
            released.set()
        return task_named(str(number))

    slow = Candidate("slow", lambda: released.wait(60) and (task_named("slow") if passes else Skip("no")))
    others = [Candidate(str(number), lambda number=number: quick(number)) for number in range(9)]
    list(sift([slow, *others], tmp_path / "tasks.jsonl", "refuse", workers=2, limit=2))
    assert [row["instance_id"] for row in read_rows(tmp_path / "tasks.jsonl")] == kept


def candidate(folder, fixed, base=()):
    task = mined(folder, SAMPLE.base | dict(base), fixed)
    return replace(task, runtime=replace(task.runtime, build=False, python=sys.executable))


def test_a_hang_before_the_fix_is_waited_out_once_and_named(tmp_path, bubblewrap, monkeypatch, caplog):
    monkeypatch.setattr(timing, "LEAST_S", 1.0)
    hanging = {SAMPLE.source: SAMPLE.base[SAMPLE.source].replace("a - b", "__import__('time').sleep(600)")}
    with Grader() as grader, caplog.at_level("INFO", "mendgym.notices"):
        task = grader.validate(candidate(tmp_path, SAMPLE.fixed, hanging), repeats=3)
    assert (task.fail_to_pass, task.extra["hangs_before_fix"]) == (SAMPLE.ids[:1], True)
    assert caplog.text.count(f"{task.id}: its tests hang before the fix") == 1


@pytest.mark.parametrize(
    ("test", "reason", "told"),
    [
        ("assert add(0, 0) == 0", "tests pass without the fix", "With the fix, 3 pass."),
        ("import absent", "tests fail with the fix too", "2 pass, 1 fail. None that passes needs it.\ntests/test_one.py::test_new: failed. ModuleNotFoundError"),
        ("__import__('pytest').skip('no GPU')", "tests pass without the fix", "2 pass, 1 are skipped"),
    ],
)  # fmt: skip
def test_a_skip_gives_its_cause(tmp_path, bubblewrap, test, reason, told):
    fixed = SAMPLE.fixed | {SAMPLE.first: f"{SAMPLE.base[SAMPLE.first]}def test_new():\n    {test}\n"}
    with Grader() as grader:
        skip = grader.validate(candidate(tmp_path, fixed), repeats=1)
    assert (skip.reason, told in skip.detail) == (reason, True), skip


def test_tests_that_no_known_runner_starts_are_not_left_to_pytest(tmp_path, bubblewrap):
    sample, manifest = SAMPLES["node"], {"package.json": '{"scripts": {"test": "karma start"}}'}
    base, fixed = ({path: text.replace("node:test", "karma") for path, text in files.items()} for files in (sample.base, sample.fixed))  # fmt: skip
    with Grader() as grader:
        skip = grader.validate(mined(tmp_path, base | manifest, fixed), repeats=1)
    assert skip.reason == "nothing to run"
    assert f"no runner that mendgym knows was found for {sample.first}" in skip.detail


@pytest.mark.parametrize("folder", ["sums", "others"])
def test_a_change_to_the_data_alone_is_run_by_the_tests_that_name_its_folder(tmp_path, bubblewrap, folder):
    reader = """
        const assert = require("node:assert"), fs = require("node:fs"), { test } = require("node:test");
        for (const name of fs.readdirSync("test/sums")) {
          const [a, b, sum] = JSON.parse(fs.readFileSync(`test/sums/${name}`));
          test(name, () => assert.equal(require("../calc.js")(a, b), sum));
        }
    """
    base = {"package.json": '{"scripts": {"test": "node --test test/run.js"}}', "test/run.js": reader}
    base |= {"calc.js": "module.exports = (a, b) => a - b;\n", "test/sums/zero.json": "[0, 0, 0]"}
    fixed = {"calc.js": "module.exports = (a, b) => a + b;\n", f"test/{folder}/two.json": "[1, 1, 2]"}
    with Grader() as grader:
        found = grader.validate(mined(tmp_path, base, fixed), repeats=1)
    if folder == "sums":
        assert found.fail_to_pass == ("test/run.js::two.json",)
    else:
        assert "no runner that mendgym knows was found for test/others/two.json" in found.detail


def test_python_among_the_tests_data_is_not_run_as_a_test(tmp_path, bubblewrap):
    reader = """import pathlib, pytest
@pytest.mark.parametrize("name", sorted(path.name for path in pathlib.Path("tests/data").glob("*.py")))
def test_case(name):
    exec(pathlib.Path("tests/data", name).read_text(), {"add": __import__("calc").add})
"""
    base = SAMPLE.base | {"tests/test_cases.py": reader, "tests/data/zero.py": "assert add(0, 0) == 0\n"}
    fixed = {SAMPLE.source: SAMPLE.fixed[SAMPLE.source], "tests/data/two.py": "assert add(1, 1) == 2\n"}
    with Grader() as grader:
        found = grader.validate(mined(tmp_path, base, fixed), repeats=1)
    assert getattr(found, "fail_to_pass", found) == ("tests/test_cases.py::test_case[two.py]",)


def test_a_submodule_that_the_tests_miss_is_named(tmp_path, bubblewrap):
    fixed = SAMPLE.fixed | {SAMPLE.first: SAMPLE.fixed[SAMPLE.first] + "    open('vendor/tables/sums.txt')\n"}
    task = candidate(tmp_path, fixed)
    git(tmp_path, "read-tree", task.base_commit)
    git(tmp_path, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor/tables")
    git(tmp_path, "commit", "-m", "Add the tables")
    with Grader() as grader:
        skip = grader.validate(replace(task, base_commit=git(tmp_path, "rev-parse", "HEAD").strip()), repeats=1)
    assert skip.detail.startswith("The clone lacks the submodule vendor/tables.")


def test_a_partial_clone_goes_without_the_data_that_it_lacks(tmp_path, bubblewrap, caplog):
    task = candidate(tmp_path, SAMPLE.fixed, {"data/large.bin": f"only in {tmp_path}"})
    blob = git(tmp_path, "rev-parse", "HEAD:data/large.bin").strip()
    (tmp_path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    with Grader() as grader:
        found = grader.validate(task, repeats=1)
        assert found.fail_to_pass == SAMPLE.ids[:1]
        with grader.workspace(found) as workspace:
            assert (workspace.run("git status --short").output, workspace.diff()) == ("", "")
    assert "lacks the contents of data/large.bin" in caplog.text
    git(tmp_path, "rm", "--quiet", "--force", "data/large.bin")
    git(tmp_path, "commit", "--quiet", "-m", "Drop the data")
    assert Skip("binary, linked or very large file") in [*Miner(clone=str(tmp_path), repo="acme/calc").mine()]


@pytest.mark.parametrize("line", ["-e .[colour, other]", '--editable=".[colour]"', ".[colour]  # all of it"])
def test_a_requirement_file_can_ask_for_the_projects_own_extras(tmp_path, line):
    (tmp_path / "requirements.txt").write_text(f"{line}\npytest\n-e ../other[docs]\n")
    extras = {"colour": ["colorama"], "docs": ["sphinx"]}
    assert _for_tests(Declared(tmp_path), extras) == ["pytest", "colorama"]


def test_hypothesis_tries_few_examples_and_always_the_same(tmp_path, bubblewrap):
    test = (
        "from hypothesis import given, strategies\nTRIED = []\n@given(strategies.integers())\n"
        "def test_any(number):\n    TRIED.append(number)\ndef test_few():\n    assert 0 < len(TRIED) <= 10\n"
    )
    base = SAMPLE.base | {"requirements/tests.txt": "hypothesis\n"}
    with Grader() as grader:
        task = grader.validate(mined(tmp_path, base, SAMPLE.fixed | {"tests/test_any.py": test}), repeats=1)
    assert (task.runtime.max_examples, "tests/test_any.py::test_few" in task.pass_to_pass) == (10, True)


def test_pytest_rewrites_its_plugins_but_not_a_library_that_brings_one(tmp_path, bubblewrap):
    test = (
        "import hypothesis.core, pytest_mock.plugin\n"
        "def test_library():\n    assert '@pytest_ar' not in vars(hypothesis.core)\n"
        "def test_plugin():\n    assert '@pytest_ar' in vars(pytest_mock.plugin)\n"
    )
    base = SAMPLE.base | {"requirements/tests.txt": "hypothesis\npytest-mock\n"}
    with Grader() as grader:
        task = grader.validate(mined(tmp_path, base, SAMPLE.fixed | {"tests/test_any.py": test}), repeats=1)
    assert {"tests/test_any.py::test_library", "tests/test_any.py::test_plugin"} <= {*task.pass_to_pass}


def test_a_benchmark_among_the_wider_tests_runs_once(tmp_path, bubblewrap):
    test = "def test_speed(benchmark):\n    calls = []\n    benchmark(calls.append, 1)\n    assert calls == [1]\n"
    base = SAMPLE.base | {"requirements/tests.txt": "pytest-benchmark\n", "tests/test_speed.py": test}
    with Grader() as grader:
        task = grader.validate(mined(tmp_path, base, SAMPLE.fixed), repeats=1)
    assert "tests/test_speed.py::test_speed" in index_of(task).seconds


@pytest.mark.parametrize(
    "saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")], ids=["plain", "windows"]
)
def test_a_list_goes_on_past_a_failure_and_ends_with_a_table(tmp_path, bubblewrap, saved):
    mined(tmp_path / "my calc", SAMPLE.base, SAMPLE.fixed)
    mined(tmp_path / "b/my calc", SAMPLE.base, SAMPLE.fixed | {SAMPLE.first: SAMPLE.base[SAMPLE.first] + "# more\n"})
    commit(tmp_path / "docs", {"README.md": "Only words\n"})
    (tmp_path / "list.txt").write_bytes(saved("# mine\nabsent\nmy calc\n\nb/my calc  acme/idle\nb/my calc\ndocs\n"))
    output = tmp_path / "tasks.jsonl"
    flags = "--validate", "--repeats", 1, "--python", sys.executable, "-o", output
    for more in ((), ("--resume",)):
        done = mendgym("mine", tmp_path / "list.txt", *flags, *more, status=1, env={"COLUMNS": "2000"})
        rows = [" ".join(line.split()) for line in done.stdout.splitlines()[2:7]]
        assert "is not a git clone" in rows[0]
        assert rows[1].startswith("my calc 2 1 1 ")
        assert re.fullmatch(r"acme/idle 2 1 0 \S+ 1 tests pass without the fix", rows[2])
        assert "it has the same name, my calc, as" in rows[3]
        assert rows[4].endswith("1 no parent commit")
        assert ("1 of 5 repositories gave tasks." in done.stdout, len(read_rows(output))) == (True, 1)


def test_a_list_of_addresses_is_refused_with_its_line(tmp_path):
    write_files(tmp_path, {"list.txt": "# mine\nhttps://example.invalid/a/b\n"})
    done = mendgym("mine", tmp_path / "list.txt", "-o", tmp_path / "tasks.jsonl", status=2)
    assert "list.txt, line 2: expected the path of a local clone" in done.stderr
    assert not (tmp_path / "tasks.jsonl").exists()


@pytest.mark.parametrize("repos", [["absent"], ["absent", "missing"]])
def test_old_results_outlast_a_run_that_mines_nothing(tmp_path, repos):
    old = {"tasks.jsonl": "old\n", "tasks.skipped.jsonl": "older\n"}
    write_files(tmp_path, old)
    mendgym("mine", *repos, "-o", "tasks.jsonl", "--overwrite", status=2, cwd=tmp_path)
    assert {name: (tmp_path / name).read_text() for name in old} == old


def test_no_row_follows_one_that_a_full_disk_has_torn(tmp_path, monkeypatch):
    output, failed, write = tmp_path / "tasks.jsonl", threading.Event(), os.write

    def tear_once(descriptor, data):
        if not failed.is_set():
            write(descriptor, data[:30])
            failed.set()
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data)

    slow = Candidate("slow", lambda: failed.wait(60) and task_named("slow"))
    candidates = [slow, *(Candidate(name, lambda name=name: task_named(name)) for name in "abcdefgh")]
    monkeypatch.setattr(os, "write", tear_once)
    with pytest.raises(ResumableError):
        list(sift(candidates, output, "refuse", workers=2))
    assert len(list(sift(candidates, output, "resume", workers=2))) == len(read_rows(output)) == 9


def test_a_machine_that_has_become_slow_makes_no_hang(tmp_path, bubblewrap, monkeypatch):
    """From the second run on, the gold's too, nothing ends in time."""
    run_hidden_tests, runs = validation.run_hidden_tests, []

    def stalling(*arguments):
        runs.append(run := run_hidden_tests(*arguments))
        return run if len(runs) == 1 else replace(run, timed_out=True, is_doubtful=True, results={})

    monkeypatch.setattr(validation, "run_hidden_tests", stalling)
    with Grader() as grader:
        assert not grader.validate(candidate(tmp_path, SAMPLE.fixed), repeats=1).is_final
