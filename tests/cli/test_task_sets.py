"""stats, split, statements and compare."""

import json

import pytest
from loopback import in_turn, model_server
from support import EXAMPLES, commit, diff, git, mendgym, read_rows, task_for, write_rows

from mendgym.mining.statements import flagged, spells_out_fix
from mendgym.runs.comparison import sign_test
from mendgym.sources.taskfile import task_to_row

BUG = {"geo.py": "def area(width, height):\n    return width + height\n"}
FIX = {"geo.py": BUG["geo.py"].replace("+", "*")}
TESTS = diff({}, {"tests/test_geo.py": "from geo import area\ndef test_area():\n    assert area(6, 7) == 42\n"})
STRICT = {
    "geo.py": BUG["geo.py"] + "def volume(side, *, unit=1):\n    raise ValueError(f'a side must be positive: {side}')\n"
}
ASKS_MORE = diff(
    {}, {"tests/test_v.py": "import geo\nwith raises(ValueError, match='side must be positive'):\n    geo.volume(0)\n"}
)


def row(name, repo="acme/geo", gold=None, **fields):
    task = task_for(
        BUG, FIX, id=name, repo=repo, test_patch=TESTS, fail_to_pass=("tests/test_geo.py::test_area",), **fields
    )
    return task_to_row(task) | ({"patch": gold} if gold else {})


def other(number):
    return diff({}, {"x.go": "".join(f"value{number}_{n} := compute{number}(input{n})\n" for n in range(12))})


def test_stats_describes_a_file_and_finds_what_another_holds(tmp_path):
    backport = other(1).replace(" := ", "  :=  ").replace("x.go", "old/x.go").replace("input11", "given")
    mine = [
        row("a"),
        row("b", gold=other(1)),
        row("c", gold=other(2), base_commit="f" * 40),
        row("d", gold=other(3)),
        row("e", gold=other(3)),
    ]
    theirs = [row("a", gold=other(4)), row("x", gold=backport), row("y", gold=other(5), base_commit="f" * 40)]
    files = write_rows(tmp_path / "mine.jsonl", mine), write_rows(tmp_path / "theirs.jsonl", theirs)
    found = json.loads(mendgym("stats", *files, "--json", "-o", tmp_path / "clean.jsonl").stdout)
    assert found["overlap"] == [
        {"instance_id": "a", "id": "a"},
        {"instance_id": "b", "change": "x"},
        {"instance_id": "c", "commit": "y"},
    ]
    assert (found["files"][0]["languages"], found["files"][0]["duplicates"]) == ({"Go": 4, "Python": 1}, [["e", "d"]])
    assert [task["instance_id"] for task in read_rows(tmp_path / "clean.jsonl")] == ["d", "e"]
    assert "1 by id, 1 by commit, 1 by change" in mendgym("stats", *files).stdout


def test_split_keeps_a_duplicate_of_a_held_out_task_out_of_training(tmp_path):
    first = write_rows(tmp_path / "a.jsonl", [row("copy", "fork/geo"), row("fresh", "fork/geo", other(1)), row("held")])
    second = write_rows(tmp_path / "b.jsonl", [row("fresh", "fork/geo", other(2))])
    split = "split", first, second, "-o", tmp_path / "out", "--test-repo", "acme/geo", "--overwrite"
    assert "warning: 1 held-out tasks have a duplicate in training" in mendgym(*split).stdout
    said = mendgym(*split, "--drop-duplicates").stderr
    assert [task["instance_id"] for task in read_rows(tmp_path / "out/train.jsonl")] == ["fresh"]
    assert ("Left out copy: it is a duplicate of the held-out held" in said, "Left out fresh" in said) == (True, True)


def missing_interface(task):
    return flagged(task).extra["needs_interface"]


def test_the_interface_that_tests_need_is_flagged_unless_it_is_told_or_there(tmp_path):
    task = task_for(BUG, STRICT, test_patch=ASKS_MORE)
    wanted = [
        "`def volume(side, *, unit=1)`, in geo.py",
        "the message `f'a side must be positive: {side}'`, in an error of the type `ValueError`",
    ]
    assert missing_interface(task) == wanted
    assert (
        missing_interface(
            task_for(
                BUG,
                STRICT,
                test_patch=ASKS_MORE,
                statement="Add volume: a side must be positive, or it raises ValueError.",
            )
        )
        == []
    )
    commit(tmp_path / "r", BUG | {"docs.md": "The volume is planned.\n"})
    based = {"clone": str(tmp_path / "r"), "base_commit": git(tmp_path / "r", "rev-parse", "HEAD").strip()}
    assert missing_interface(task_for(BUG, STRICT, test_patch=ASKS_MORE, **based)) == wanted[1:]
    tasks = write_rows(tmp_path / "t.jsonl", [task_to_row(task)])
    assert "1 needs_interface" in mendgym("statements", tasks, "-o", tmp_path / "flagged.jsonl").stdout
    mendgym("statements", tasks, "--add-interface", "-o", tmp_path / "told.jsonl")
    (told,) = read_rows(tmp_path / "told.jsonl")
    assert (told["problem_statement"].endswith(wanted[1]), told["needs_interface"]) == (True, [])


@pytest.mark.parametrize(
    ("statement", "is_spelled_out"),
    [
        ("Use math.prod instead of adding.", True),
        ("The fix is math.prod. It replaces the sum.", True),
        ("area(2, 3) gives 5, but should give 6.", False),
    ],
)
def test_a_statement_that_spells_the_change_out(statement, is_spelled_out):
    fixed = {"geo.py": BUG["geo.py"].replace("width + height", "math.prod([width, height])")}
    assert spells_out_fix(task_for(BUG, fixed, statement=statement)) == is_spelled_out


@pytest.mark.usefixtures("bubblewrap")
def test_a_rewritten_statement_may_hold_no_line_of_the_fix(tmp_path):
    tasks, leaking = write_rows(tmp_path / "t.jsonl", [row("a")]), "It should be `return width*height`."
    for answers, wanted in (((leaking, "Areas are too small."), "Areas are too small."), ((leaking,), "It is broken.")):
        with model_server(in_turn(*answers)) as server:
            mendgym(
                "statements", tasks, "--rewrite", "--base-url", server.url, "-o", tmp_path / "o.jsonl", "--overwrite"
            )
        assert read_rows(tmp_path / "o.jsonl")[0]["problem_statement"] == wanted
    assert ("assert 13 == 42" in server.requests[0]["text"], "* height" in server.requests[0]["text"]) == (True, False)
    assert read_rows(tmp_path / "o.jsonl")[0]["rewrite_failed"] == "The report holds a line of the fix."


@pytest.mark.usefixtures("bubblewrap")
def test_models_are_kept_apart_and_judged_over_all_tasks(tmp_path):
    tasks = write_rows(tmp_path / "t.jsonl", [row(f"t{n}", f"acme/{'geo' if n < 4 else 'maps'}") for n in range(6)])
    answers = [("few", n, diff(BUG, FIX)) for n in range(2)] + [("all", n, diff(BUG, FIX) * (n > 0)) for n in range(5)]
    replies = [{"model_name_or_path": name, "instance_id": f"t{n}", "completion": text} for name, n, text in answers]
    said = mendgym(
        "score", tasks, write_rows(tmp_path / "r.jsonl", replies), "--run", "-o", tmp_path / "s.jsonl"
    ).stdout
    assert "pass@2" not in said
    assert [line.split()[:3] + line.split()[5:6] for line in said.split("\n")[-3:-1]] == [
        ["all", "6", "1", "66.7%"],
        ["few", "6", "4", "33.3%"],
    ]
    found = json.loads(mendgym("compare", tmp_path / "s.jsonl", "--tasks", tasks, "--json").stdout)
    counts = [[model[key] for key in ("model", "tasks", "answered", "resolved")] for model in found["models"]]
    assert counts == [["all", 6, 5, 4], ["few", 6, 2, 2]]
    assert [found["pairs"][0][key] for key in ("shared", "first_better", "second_better")] == [2, 0, 1]
    assert found["models"][0]["repositories"]["acme/maps"]["rate"] == 0.5
    assert "on 2 shared tasks" in mendgym("compare", tmp_path / "s.jsonl").stdout


def test_the_paired_test_is_exact():
    assert [sign_test(0, 0), sign_test(6, 0), round(sign_test(2, 10), 4)] == [1, 1 / 32, 0.0386]


def test_a_model_whose_every_reply_is_refused_has_resolved_nothing(tmp_path, bubblewrap):
    gold = read_rows(EXAMPLES / "tasks.jsonl")[0]["patch"]
    rows = [
        {"instance_id": "median", "model_name_or_path": name, "completion": text}
        for name, text in (("a", gold), ("b", "No idea."))
    ]
    mendgym(
        "score", EXAMPLES / "tasks.jsonl", write_rows(tmp_path / "r.jsonl", rows), "--run", "-o", tmp_path / "s.jsonl"
    )
    (pair,) = json.loads(mendgym("compare", tmp_path / "s.jsonl", "--json").stdout)["pairs"]
    assert (pair["first"], pair["second"], pair["difference"]) == ("a", "b", 1)
