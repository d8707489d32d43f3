"""A clone that has moved, and files that a clone keeps in Git LFS."""

import hashlib
import sys
from dataclasses import replace

import pytest
from commits import mined, outcome
from support import commit, diff, mendgym, read_rows, write_rows

from mendgym.sources.taskfile import task_to_row

BUG = "from rates import RATE\ndef total(prices, fee):\n    return sum(prices) - fee * RATE\n"
BASE = {"shop.py": BUG, "rates.py": "RATE = 1\n"}
FIX, OTHER_FIX = ({"shop.py": BUG.replace("- fee", fee)} for fee in ("+ fee", "+ 1 * fee"))
TEST = "from shop import total\ndef test_fee():\n    assert total({}, 1) == 6\n"
TESTS = {"tests/test_shop.py": TEST.format("[2, 3]")}


@pytest.fixture
def moved(tmp_path, bubblewrap):
    """A file with a task whose clone was in `old`, and is in `new`."""
    task = replace(mined(tmp_path / "old", BASE, FIX | TESTS), fail_to_pass=("tests/test_shop.py::test_fee",))
    (tmp_path / "old").rename(tmp_path / "new")
    return write_rows(tmp_path / "tasks.jsonl", [task_to_row(task)])


@pytest.mark.parametrize("is_folder_left", [False, True])
def test_validation_stops_at_a_moved_clone_and_goes_on_once_it_is_given(moved, tmp_path, is_folder_left):
    if is_folder_left:
        commit(tmp_path / "old", {"another.py": ""})
    command = "validate", moved, "--repeats", 1, "-o", tmp_path / "kept.jsonl"
    said = mendgym(*command, status=2).stderr
    assert (f"its clone {tmp_path / 'old'}" in said, "--clones" in said, "test patch" in said) == (True, True, False)
    mendgym(*command, "--resume", "--clones", tmp_path / "new")
    assert len(read_rows(tmp_path / "kept.jsonl")) == 1


def test_other_commands_name_a_moved_clone(moved, tmp_path):
    named = f"its clone {tmp_path / 'old'} is not there"
    assert named in mendgym("statements", moved, "-o", tmp_path / "s.jsonl", status=2).stderr
    assert named in mendgym("export", moved, "--to", "harbor", "-o", tmp_path / "harbor", status=2).stderr
    mendgym("score", moved, "--gold", "--run", "-o", tmp_path / "run.jsonl", status=2)
    assert [(row["outcome"], named in row["detail"]) for row in read_rows(tmp_path / "run.jsonl")] == [
        ("bad_input", True)
    ]
    mendgym("score", moved, "--gold", "-o", tmp_path / "alike.jsonl")
    assert read_rows(tmp_path / "alike.jsonl")[0]["reward"] == 1


def test_a_row_that_names_no_clone_is_tried_again_with_one(moved, tmp_path):
    write_rows(moved, [row | {"clone": ""} for row in read_rows(moved)])
    command = "validate", moved, "--repeats", 1, "-o", tmp_path / "kept.jsonl"
    assert "--clones" in mendgym(*command).stderr
    mendgym(*command, "--resume", "--clones", tmp_path / "new")
    assert len(read_rows(tmp_path / "kept.jsonl")) == 1


def pointer(contents):
    digest = hashlib.sha256(contents.encode()).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(contents)}\n"


def fetch(clone, *contents):
    """Store them as `git lfs fetch` does."""
    for text in contents:
        digest = hashlib.sha256(text.encode()).hexdigest()
        folder = clone / ".git/lfs/objects" / digest[:2] / digest[2:4]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / digest).write_text(text)


OLD_PRICES, PRICES = "\0\1", "\0\2\3"
READS_PRICES = {"tests/test_shop.py": TEST.format("open('prices.bin', 'rb').read()")}


@pytest.mark.parametrize("before", [None, OLD_PRICES, PRICES], ids=["new", "changed", "unchanged"])
def test_tests_read_the_contents_of_lfs_files(tmp_path, grader, before):
    base = BASE | ({"prices.bin": pointer(before)} if before else {})
    task = mined(tmp_path, base, FIX | READS_PRICES | {"prices.bin": pointer(PRICES)})
    fetch(tmp_path, OLD_PRICES, PRICES)
    assert outcome(grader, grader.validate(task, repeats=1), OTHER_FIX) == "resolved"


@pytest.mark.parametrize(("old", "new"), [("-1\n", "1\n"), ("\0", "\0\0\1")], ids=["text", "binary"])
def test_a_fix_to_an_lfs_file(tmp_path, grader, old, new):
    rates = f"RATE = {{{old!r}: 1, {new!r}: -1}}[open('rate.dat').read()]\n"
    commit(tmp_path, {})
    fetch(tmp_path, old, new)
    task = mined(tmp_path, BASE | {"rates.py": rates, "rate.dat": pointer(old)}, TESTS | {"rate.dat": pointer(new)})
    task = grader.validate(task, repeats=1)
    assert ("git-lfs" in task.gold, grader.grade(task, task.gold).outcome) == ("\0" in new, "resolved")
    assert outcome(grader, task, OTHER_FIX) == "resolved"


def test_a_workspace_has_the_lfs_files_of_its_own_commit_only(tmp_path, grader):
    changed = FIX | TESTS | {"tests/prices.csv": pointer("later prices\n")}
    task = mined(tmp_path, BASE | {"tests/prices.csv": pointer("early prices\n")}, changed)
    fetch(tmp_path, "early prices\n", "later prices\n")
    task = grader.validate(task, repeats=1)
    with grader.workspace(task) as workspace:
        assert workspace.run("git status --short; git checkout -q .; cat tests/prices.csv").output == "early prices\n"
        search = f"grep -rs 'later pri[c]es' . {tmp_path}; git cat-file --batch --batch-all-objects | grep -a later"
        assert (workspace.run(search).output, workspace.diff()) == ("", "")


def test_absent_lfs_contents_are_named_and_tried_again(tmp_path, bubblewrap):
    clone = tmp_path / "shop"
    mined(clone, BASE | {"prices.bin": pointer(PRICES)}, FIX | READS_PRICES)
    command = "mine", clone, "--validate", "--repeats", 1, "--python", sys.executable, "-o", tmp_path / "t.jsonl"
    assert "Git LFS contents of prices.bin" in mendgym(*command).stderr
    fetch(clone, PRICES)
    mendgym(*command, "--resume")
    assert len(read_rows(tmp_path / "t.jsonl")) == 1


def test_an_absent_lfs_file_that_nothing_reads_is_not_blamed(tmp_path, grader):
    task = mined(tmp_path, BASE | {"art/logo.png": pointer("logo")}, FIX | TESTS)
    assert grader.validate(task, repeats=1).fail_to_pass
    broken = replace(task, test_patch=diff({}, {"tests/test_shop.py": "import absent\n"}))
    assert grader.validate(broken, repeats=1).reason == "tests do not run after the fix"
