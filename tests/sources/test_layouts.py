"""Rows of our own making, in the layout of each public task set."""

import json
from dataclasses import replace

import pytest
from support import commit, diff, git, mendgym, read_rows, write_rows

from mendgym import DataError, Grader, load_tasks, score
from mendgym.patch.reverse import reversed_diff
from mendgym.sources.taskfile import task_from_row, task_to_row

BUG, FIX = ({"geo.py": f"def area(width, height):\n    return width {sign} height\n"} for sign in "+*")
GOLD, BREAK = diff(BUG, FIX), diff(FIX, BUG)
TESTS = {"tests/test_geo.py": "from geo import area\ndef test_area():\n    assert area(6, 7) == 42\n"}
TEST, ISSUE, SPOILER = "tests/test_geo.py::test_area", "The area is wrong.", "Multiply instead of adding."
BASE = {"instance_id": "acme__geo-7", "repo": "acme/geo", "base_commit": "a" * 40, "problem_statement": ISSUE, "patch": GOLD, "test_patch": diff({}, TESTS)}  # fmt: skip
PLAIN = BASE | {"FAIL_TO_PASS": [TEST], "PASS_TO_PASS": []}
SMITH = {"instance_id": "acme__geo.0123abcd.func_basic__x1", "repo": "swesmith/acme__geo.0123abcd", "patch": BREAK, "FAIL_TO_PASS": [TEST], "PASS_TO_PASS": [], "image_name": "smith/geo", "problem_statement": ISSUE}  # fmt: skip
COMMIT = {"old_commit_hash": "b" * 40 + "^", "commit_message": SPOILER, "file_diffs": [{"header": {"file": {"path": path}}, "old_file_content": BUG.get(path, ""), "new_file_content": text} for path, text in (FIX | TESTS).items()]}  # fmt: skip
SCRIPT = ": '>>>>> Start Test Output'\n(npx mocha -R tap test/geo.js -g 'an area') | cat\n: '>>>>> End Test Output'\n"
ROWS = {
    "SWE-smith": SMITH,
    "SWE-bench or SWE-Gym": PLAIN | {"FAIL_TO_PASS": json.dumps([TEST]), "hints_text": SPOILER},
    "R2E-Gym": {"repo_name": "geo", "docker_image": "r2e/geo", "commit_hash": "b" * 40, "parsed_commit_content": json.dumps(COMMIT), "expected_output_json": "{}", "prompt": SPOILER, "problem_statement": f"[ISSUE]\n{ISSUE}\n[/ISSUE]"},
    "SWE-rebench": PLAIN | {"install_config": {"test_cmd": "pytest -rA", "log_parser": "parse_log_pytest"}, "docker_image": "rebench/geo"},
    "SWE-rebench V2": PLAIN | {"install_config": {"test_cmd": ["pytest"]}, "language": "python", "interface": "area(width, height)", "pr_description": SPOILER, "created_at": 1609298073000, "image_name": "rebench/geo"},
    "SWE-bench Pro": BASE | {"problem_statement": json.dumps(f"{ISSUE}\nSo it is."), "requirements": '"- It is a product."', "interface": "No new interfaces are introduced.", "fail_to_pass": repr([TEST]), "pass_to_pass": "[]", "dockerhub_tag": "geo"},
    "SWE-bench-Live": PLAIN | {"test_cmds": ["pytest -rA"], "log_parser": "raise SystemExit('never run')", "all_hints_text": SPOILER},
    "SWE-bench Multilingual": PLAIN | {"eval_script": SCRIPT, "log_parser": "parse_log_tap", "image": "multi/geo"},
    "Multi-SWE-bench": {"org": "acme", "repo": "geo", "number": 7, "title": SPOILER, "body": SPOILER, "base": {"sha": "a" * 40}, "resolved_issues": [{"number": 1, "title": ISSUE, "body": None}], "fix_patch": GOLD, "test_patch": diff({}, TESTS), "f2p_tests": {}, "n2p_tests": {TEST: {"fix": "PASS"}}, "p2p_tests": {"other": None}},
    "NeMo Gym": {"responses_create_params": {"input": []}, "instance": PLAIN, "metadata": {"relevant_file_contents": json.dumps(BUG)}, "mode": "eval"},
    "SWE-smith, inside NeMo Gym rows": {"responses_create_params": {"input": [], "metadata": {"instance_dict": json.dumps(SMITH)}}},
    "Nemotron-Cascade": {"instance_id": "c", "prompt": f"Fix it.\n--- BEGIN ISSUE ---\n{ISSUE}\n--- END ISSUE ---", "golden_patch": GOLD, "relevant_file_contents": [{"file_path": "geo.py", "content": BUG["geo.py"]}]},
    "TimeMachine-bench": {"repo_name": "acme/geo", "commit_hash": "a" * 40, "patch": "--- r.txt\n+++ r.txt\n@@ -1 +1 @@\n-a==1\n+a\n", "test_patch": "", "gold_patch": GOLD.replace(" a/", " ").replace(" b/", " "), "migration_target_date": "2025-07-31", "migration_target_version": "3.12.11", "test_files": "tests/test_geo.py"},
}  # fmt: skip


@pytest.mark.parametrize("name", ROWS)
def test_the_fix_scores_1_and_its_reverse_does_not(name, tmp_path):
    path = write_rows(tmp_path / "t.jsonl", [ROWS[name]])
    (task,) = load_tasks(path)
    assert (score(task, GOLD).similarity, score(task, BREAK).similarity < 0.5) == (1, True)
    assert SPOILER not in task.statement
    assert task.statement.startswith(ISSUE) or name == "TimeMachine-bench"
    assert task.fail_to_pass == (TEST,) or name in ("R2E-Gym", "Nemotron-Cascade", "TimeMachine-bench")
    assert task_from_row(json.loads(json.dumps(task_to_row(task)))) == task
    assert f"t.jsonl: read as {name}." in mendgym("score", path, "--gold").stderr


def test_what_each_set_adds_is_carried_over():
    pro, second, multilingual = (
        task_from_row(ROWS[f"SWE-{n}"]) for n in ("bench Pro", "rebench V2", "bench Multilingual")
    )
    assert (pro.statement, pro.runtime.workdir) == (f"{ISSUE}\nSo it is.\n\nRequirements:\n- It is a product.", "/app")
    assert (second.statement, second.runtime.image) == (f"{ISSUE}\n\nInterface:\narea(width, height)", "rebench/geo")
    assert (second.extra["test_commands"], second.extra["created_at"][:10]) == (["pytest"], "2020-12-30")
    runtime = multilingual.runtime
    assert (runtime.runner, runtime.targets, runtime.command) == ("mocha", ("test/geo.js",), ("-g", "an area"))


@pytest.mark.parametrize(
    ("command", "parser", "expected"),
    [
        ('RUSTFLAGS="--cfg unstable" cargo test --features full --test io', "cargo", {"env": ("RUSTFLAGS=--cfg unstable",), "command": ("--features=full", "--test=io")}),
        ("cargo test -p geo --lib areas -- round --exact", "cargo", {"runner": "cargo", "command": ("--", "areas", "round", "--exact")}),
        ('go test -v ./a ./b/... -run "^Test(A|B)"', "gotest", {"runner": "go", "targets": ("./a", "./b/..."), "command": ("-run=^Test(A|B)",)}),
        ("TZ=UTC npx jest a.js", "jest", {"env": ("TZ=UTC",), "targets": ("a.js",)}),
    ],
)  # fmt: skip
def test_multilinguals_commands_keep_their_options(command, parser, expected):
    script = f": '>>>>> Start Test Output'\n({command}) | cat\n: '>>>>> End Test Output'\n"
    row = ROWS["SWE-bench Multilingual"] | {"eval_script": script, "log_parser": f"parse_log_{parser}"}
    assert expected.items() <= vars(task_from_row(row).runtime).items()


@pytest.mark.parametrize(
    ("path", "test", "runner", "runs"),
    [
        ("geo.py", TEST, "", True),
        ("geo.go", "TestArea/small", "go", True),
        ("geo.go", "example.test/geo::TestArea", "go", True),
        ("src/lib.rs", "tests::area - should panic", "cargo", True),
        ("src/lib.rs", "src/lib.rs - area (line 3)", "", False),
        ("Geo.java", "TestArea", "", False),
    ],
)
def test_smiths_rows_get_their_own_languages_runner(path, test, runner, runs):
    task = task_from_row(SMITH | {"patch": BREAK.replace("geo.py", path), "FAIL_TO_PASS": [test]})
    assert (task.runtime.runner, "similarity_only" not in task.extra, task.fail_to_pass) == (runner, runs, (test,))
    assert ("conda" in task.runtime.python) == (path == "geo.py")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"input": {"files to be modified": []}, "output": {}, "id": 1}, "fits no layout"),
        (SMITH | {"test_patch": GOLD}, "may be the bug or the fix"),
        (ROWS["TimeMachine-bench"] | {"gold_patch": None}, "its 'patch' is not the fix"),
        (ROWS["NeMo Gym"] | {"mode": "repro-gen"}, "not for a fix"),
        (ROWS["Multi-SWE-bench"] | {"resolved_issues": []}, "give the fix away"),
        (ROWS["R2E-Gym"] | {"parsed_commit_content": "{}"}, "lacks a file's path"),
        (ROWS["SWE-bench Pro"] | {"fail_to_pass": "__import__('os')"}, "not valid JSON"),
    ],
)
def test_a_row_whose_fix_cannot_be_told_is_refused(row, cause, tmp_path):
    with pytest.raises(DataError, match=f"line 1: .*{cause}"):
        list(load_tasks(write_rows(tmp_path / "t.jsonl", [row])))


def test_where_tests_cannot_be_run_it_is_said_plainly():
    task = task_from_row(ROWS["SWE-bench Multilingual"] | {"eval_script": "mvn test", "log_parser": "parse_log_maven"})
    verdict = Grader().grade(task, GOLD)
    assert (verdict.reward, "only similarity works" in verdict.detail) == (None, True)


def test_a_row_that_was_stored_backwards_is_put_right():
    assert task_from_row(SMITH | {"mendgym_task": 1}).gold == task_from_row(SMITH).gold


def test_answers_in_multi_swe_benchs_layout(tmp_path):
    tasks = write_rows(tmp_path / "t.jsonl", [ROWS["Multi-SWE-bench"]])
    answers = write_rows(tmp_path / "a.jsonl", [{"org": "acme", "repo": "geo", "number": 7, "fix_patch": GOLD}])
    mendgym("score", tasks, answers, "-o", tmp_path / "s.jsonl")
    assert read_rows(tmp_path / "s.jsonl")[0]["similarity"] == 1


def test_git_agrees_that_a_reversed_diff_undoes_it(tmp_path):
    commit(
        tmp_path,
        {"a b.py": "-- x\n1\n2", "gone.py": "g\n", "old.py": "".join(f"{n}\n" for n in range(30)), "run": "x\n"},
    )
    git(tmp_path, "mv", "old.py", "new.py")
    (tmp_path / "gone.py").unlink()
    (tmp_path / "run").chmod(0o755)
    commit(tmp_path, {"a b.py": "++ y\n1\n3\n", "come.py": "c"})
    git(tmp_path, "apply", "--index", stdin=reversed_diff(git(tmp_path, "diff", "-M", "HEAD~", "HEAD")))
    assert git(tmp_path, "diff", "--cached", "HEAD~") == ""


@pytest.mark.usefixtures("bubblewrap")
def test_a_smith_task_runs_from_its_branch_with_its_tests_hidden(tmp_path):
    mirror, expected = tmp_path / "mirror", "import pytest\n@pytest.mark.xfail\ndef test_known():\n    assert 0\n"
    commit(mirror, FIX | TESTS | {"tests/test_known.py": expected})
    git(mirror, "checkout", "-qb", SMITH["instance_id"])
    commit(mirror, BUG)
    git(mirror, "rm", "-q", *TESTS)
    commit(mirror, {})
    git(mirror, "checkout", "-q", "-")
    git(tmp_path, "clone", "-q", "mirror", "clone")
    rows = write_rows(tmp_path / "t.jsonl", [SMITH | {"PASS_TO_PASS": ["tests/test_known.py::test_known"]}])
    (task,) = load_tasks(rows, clones=tmp_path / "clone")
    assert ("tests/test_geo.py" in task.tree, task.tree["geo.py"]) == (False, BUG["geo.py"])
    with Grader() as grader:
        assert [grader.grade(task, patch).outcome for patch in (GOLD, GOLD.replace("* h", "- h"))] == [
            "resolved",
            "unresolved",
        ]
        assert grader.grade(replace(task, runtime=replace(task.runtime, rules="")), GOLD).reward is None
