"""`mendgym inject` on a small Python project, through the command."""

import json
import re
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
from library import BROKEN_CLAMP, FILES, fenced, make_library
from loopback import model_server
from support import (
    command,
    commit,
    diff,
    examples_of,
    mendgym,
    read_files,
    read_rows,
    shell,
    wait_until,
    write_files,
    write_rows,
)

from mendgym import DataError, Grader, apply_reply, load_tasks, repair_prompt
from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.prompts import prompt_for
from mendgym.factory import measuring
from mendgym.kinds import problem_of
from mendgym.languages.functions import functions_in
from mendgym.patch.reverse import reversed_diff
from mendgym.sources.taskfile import task_from_row, task_text, task_to_row

pytestmark = pytest.mark.xdist_group("inject")
HERE = "--python", sys.executable

LOOK_AROUND = """
import glob, json, os, subprocess
paths = sorted(glob.glob("stock/*.py"))
stats = [os.stat(path) for path in paths]
print(json.dumps({
    "by_time": sorted(paths, key=lambda path: (os.stat(path).st_mtime_ns, os.stat(path).st_ctime_ns)) == paths,
    "alike": len({(s.st_dev, s.st_nlink, s.st_uid, s.st_mode, s.st_mtime > 1.5e9) for s in stats}),
    "inodes": [stat.st_ino - stats[0].st_ino for stat in stats],
    "listing": os.listdir("stock"),
    "upper": sorted(glob.glob("/mendgym/scratch/upper/**/*.py", recursive=True)),
    "bytecode": glob.glob("**/*.pyc", recursive=True),
    "index": subprocess.getoutput("git ls-files --debug"),
    "history": subprocess.getoutput("git log --format='%s %ad'; git status --short; git count-objects"),
}))
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory, bubblewrap):
    folder = tmp_path_factory.mktemp("inject")
    fix = make_library(folder / "stock")
    done = mendgym("inject", folder / "stock", "-o", folder / "tasks.jsonl", *HERE, "-j", 2)
    done.folder, done.path, done.fix = folder, folder / "tasks.jsonl", fix
    done.tasks = list(load_tasks(done.path))
    return done


@pytest.fixture(scope="module")
def grader(bubblewrap):
    with Grader() as grader:
        yield grader


def with_kind(made, kind, function):
    return next(t for t in made.tasks if (t.extra["bug_kinds"], t.extra["bug_functions"]) == ([kind], [function]))


def test_the_run_ends_with_its_yield_and_reasons(made):
    assert "stock: 13 tests always pass, and reach 9 functions. 1 more fail" in made.stderr
    assert f"has {len(made.tasks)} tasks" in made.stdout
    reasons = {row["reason"] for row in read_rows(made.folder / "tasks.skipped.jsonl")}
    assert reasons >= {"no test notices it", "hangs", "repeats another task"}
    assert all(reason in made.stdout for reason in reasons)


def test_bugs_spread_over_the_reached_code(made):
    functions = {label.partition("::")[2] for task in made.tasks for label in task.extra["bug_functions"]}
    assert functions >= {"slug", "initials", "clamp", "digits", "parse", "scale", "Basket.add", "Basket.total"}
    assert "unused" not in functions
    kinds = {kind for task in made.tasks for kind in task.extra["bug_kinds"]}
    assert kinds == {"condition", "boundary", "operator", "argument", "statement", "handler", "body", "commit"}
    assert sum(task.extra["bug_places"] > 1 for task in made.tasks) >= 0.15 * len(made.tasks)
    assert any(task.extra["bug_files"] > 1 for task in made.tasks)


def test_a_commit_is_undone_though_its_file_has_moved_and_changed(made):
    (task,) = (task for task in made.tasks if task.extra["undone_commit"] == made.fix)
    assert task.tree["stock/text.py"] == FILES["stock/text.py"].replace(".rstrip(SEPARATOR)", "")
    assert (task.extra["bug_source"], task.fail_to_pass) == ("undo", ("tests/test_text.py::test_limit",))


def test_every_task_is_sound(made, grader):
    for task in made.tasks:
        assert {**task.tree, **apply_reply(task.tree, task.gold).changes} == FILES
        assert "tests/test_numbers.py::test_always_fails" not in (*task.fail_to_pass, *task.pass_to_pass)
    for task in made.tasks[::8]:
        assert grader.grade(task, task.gold).outcome == "resolved"
        again = grader.validate(task, repeats=1)
        assert ({*again.fail_to_pass} - {*task.fail_to_pass}, {*task.pass_to_pass} - {*again.pass_to_pass}) == (
            set(),
            set(),
        )


def test_a_test_that_only_passes_after_others_is_no_target(made):
    assert not any("tests/test_numbers.py::test_only_after_the_first" in task.fail_to_pass for task in made.tasks)


def test_each_part_of_a_joined_bug_must_be_fixed(made, grader):
    task = next(task for task in made.tasks if task.extra["bug_files"] == 2)
    halves = ["diff --git" + half for half in task.gold.split("diff --git")[1:]]
    assert [grader.grade(task, half).outcome for half in halves] == ["unresolved"] * 2


def test_damage_elsewhere_is_caught_and_another_fix_is_not(made, grader):
    task = with_kind(made, "handler", "stock/numbers.py::parse")
    damage = diff(FILES, FILES | {"stock/text.py": FILES["stock/text.py"].replace('+ "."', "")})
    assert grader.grade(task, task.gold + damage).outcome == "unresolved"
    other = task.tree["stock/numbers.py"].replace("return int(text)", "return int(text) if text.isdigit() else default")
    verdict = grader.grade(task, diff(dict(task.tree), {**task.tree, "stock/numbers.py": other}))
    assert (verdict.outcome, verdict.audit) == ("resolved", "passed")


def test_a_statement_tells_the_symptom_and_nothing_of_the_place(made):
    task = next(task for task in made.tasks if task.extra["undone_commit"] == made.fix)
    assert task.statement.startswith("`slug` gives a wrong result\n")
    assert 'from stock.text import slug\n\nassert slug("one two three", 4) == "one"\n' in task.statement
    assert "I expected `'one'`, but got `'one-'`" in task.statement
    assert "`parse` fails with `ValueError`" in with_kind(made, "handler", "stock/numbers.py::parse").statement
    for task in made.tasks:
        assert not re.search(r"\.py|test_|0x", task.statement + task.id), task.statement


def test_the_prompt_depends_on_the_statement_alone(made):
    one, other = with_kind(made, "handler", "stock/numbers.py::parse"), with_kind(made, "body", "stock/text.py::slug")
    shown = (re.findall('<file path="(.*)">', repair_prompt(replace(t, statement=one.statement))) for t in (one, other))
    first, second = shown
    assert (first, first[0], len(first)) == (second, "stock/numbers.py", 4)
    assert problem_of(one).pinned == ()
    assert "except ValueError" not in prompt_for(one, EpisodeSettings())


def test_a_workspace_looks_the_same_wherever_the_bug_is(made, grader):
    seen = []
    for task in (with_kind(made, "handler", "stock/numbers.py::parse"), with_kind(made, "body", "stock/text.py::slug")):
        assert grader.grade(task, task.gold).outcome == "resolved"  # which leaves bytecode in the cache
        with grader.workspace(task) as workspace:
            seen.append(json.loads(workspace.run(f"python - <<'EOF'{LOOK_AROUND}EOF").output))
            stored = workspace.run("git cat-file --batch-all-objects --batch; grep -r '' . --exclude-dir=.git").output
            assert not any(
                line[1:] in stored for line in task.gold.split("\n") if line[:1] == "+" and "default" in line
            )
            assert workspace.diff() == ""
            workspace.write({path: FILES[path] for path in FILES})
            assert workspace.grade().outcome == "resolved"
    assert seen[0] == seen[1]
    assert (seen[0]["by_time"], seen[0]["alike"], seen[0]["bytecode"]) == (True, 1, [])


def test_rows_are_small_and_of_the_version_that_has_a_set_up(made):
    rows = read_rows(made.path)
    assert {(row["mendgym_task"], len(row["files"]), len(json.dumps(row)) < 6_000) for row in rows} == {(2, 0, True)}
    assert json.loads(task_text(made.tasks[0])) | {"made_from": rows[0]["made_from"]} == rows[0]
    assert reversed_diff(rows[0]["setup_patch"]) == rows[0]["patch"]
    older = task_from_row(rows[0] | {"mendgym_task": 1})
    assert (older.setup_patch, task_to_row(older)["mendgym_task"], older.extra["setup_patch"]) == (
        "",
        1,
        rows[0]["setup_patch"],
    )
    with pytest.raises(DataError, match="its setup_patch does not apply"):
        _ = replace(made.tasks[0], setup_patch=diff({"stock/text.py": "absent\n"}, {"stock/text.py": "x\n"})).tree


def test_the_same_seed_gives_the_same_bytes_after_a_kill_and_with_a_new_cache(made, tmp_path):
    arguments = "inject", made.folder / "stock", "-o", (path := tmp_path / "tasks.jsonl"), *HERE, "-j", 1
    with subprocess.Popen(command(*arguments), stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: path.exists() and path.stat().st_size)
        process.send_signal(signal.SIGKILL)
    path.write_bytes(path.read_bytes()[:9_000])  # in the middle of a row, and of a batch
    (tmp_path / "tasks.skipped.jsonl").unlink(missing_ok=True)
    assert "another commit, seed" in mendgym(*arguments, "--resume", "--seed", 1, status=2).stderr
    resumed = mendgym(*arguments, "--resume", env={"MENDGYM_CACHE": str(tmp_path / "cache")})
    assert path.read_bytes() == made.path.read_bytes()
    assert resumed.stdout.replace(str(tmp_path), "") == made.stdout.replace(str(made.folder), "")


def test_a_limit_gives_the_first_tasks_and_another_seed_gives_others(made, tmp_path):
    def first(seed):
        arguments = "-o", tmp_path / "few.jsonl", "--overwrite", "--limit", 4, "--seed", seed, "--source", "mutation"
        mendgym("inject", made.folder / "stock", *arguments, *HERE)
        return [row["instance_id"] for row in read_rows(tmp_path / "few.jsonl")]

    mutations = [task.id for task in made.tasks if task.extra["bug_source"] == "mutation"]
    assert first(0) == mutations[:4] != first(1)


def test_bugs_can_be_kept_to_some_kinds_short_functions_and_single_changes(made, tmp_path):
    words = "inject", made.folder / "stock", "-o", tmp_path / "t.jsonl", *HERE, "--source", "mutation"
    mendgym(*words, "--kind", "condition", "--kind", "operator", "--max-function-lines", 5, "--no-joins")
    tasks = list(load_tasks(tmp_path / "t.jsonl"))
    assert {(*task.extra["bug_kinds"], task.extra["bug_places"]) for task in tasks} == {
        ("condition", 1),
        ("operator", 1),
    }
    lengths = {found.label: found.end - found.start for path in FILES if path.endswith(".py") for found in functions_in(path, FILES[path])}  # fmt: skip
    assert (
        max(lengths[label] for task in tasks for label in task.extra["bug_functions"])
        <= 5
        < lengths["stock/numbers.py::clamp"]
    )
    assert "choice of tests or of bugs" in mendgym(*words, "--resume", status=2).stderr


def test_a_split_never_has_a_function_on_both_sides(made, tmp_path):
    done = mendgym("split", made.path, "-o", tmp_path, "--test-share", 0.5)
    train, test = (
        {f for row in read_rows(tmp_path / f"{side}.jsonl") for f in row["bug_functions"]} for side in ("train", "test")
    )
    assert (bool(train), bool(test), train & test) == (True, True, set())
    assert "since they break a held-out function" in done.stdout
    by_repository = "--test-share", 0.5, "--by", "repository", "--overwrite"
    assert (
        "one side of the split is empty" in mendgym("split", made.path, "-o", tmp_path, *by_repository, status=2).stderr
    )


def test_other_commands_read_the_tasks(made, tmp_path):
    tasks, (task, *_) = write_rows(tmp_path / "tasks.jsonl", read_rows(made.path)[:2]), made.tasks
    assert re.search(r"bug sources +tasks\n.*\n(undo|mutation) +[12]", mendgym("stats", tasks).stdout)
    assert "spells_out_fix" not in mendgym("stats", made.path).stdout
    with model_server(lambda request: f"```diff\n{task.gold}```") as server:
        model = "--base-url", server.url
        mendgym("solve", tasks, "-o", tmp_path / "run", *model, "--attempts", 1, "--test-attempts", 1)
        mendgym("filter", tasks, "-o", tmp_path / "kept.jsonl", *model, "--samples", 2, "--run")
    mendgym("score", tasks, tmp_path / "run/predictions.jsonl", "--run", "-o", tmp_path / "scores.jsonl")
    assert {row["instance_id"]: row["outcome"] for row in read_rows(tmp_path / "scores.jsonl")}[task.id] == "resolved"
    mendgym("report", tmp_path / "scores.jsonl", "--tasks", tasks, "-o", tmp_path / "report.html")
    assert task.id in (tmp_path / "report.html").read_text()

    mendgym("export", tasks, "--to", "harbor", "-o", tmp_path / "harbor")
    repos = [read_files(folder) for folder in (tmp_path / "harbor").glob("*/environment/repo")]
    assert dict(task.tree) in repos
    assert len({path.stat().st_mtime > 1.5e9 for path in (tmp_path / "harbor").glob("*/environment/repo/**/*.py")}) == 1
    mendgym("export", tasks, "--to", "hf", "-o", tmp_path / "tasks.parquet")
    shared = next(load_tasks(tmp_path / "tasks.parquet", clones=made.folder / "stock"))
    assert (shared.setup_patch, dict(shared.tree)) == (task.setup_patch, dict(task.tree))


def test_hidden_tests_are_taken_out_of_the_tree_and_still_judge(made, grader, tmp_path):
    mendgym("inject", made.folder / "stock", "-o", tmp_path / "t.jsonl", "--hide-tests", "--limit", 6, *HERE)
    for task in load_tasks(tmp_path / "t.jsonl"):
        assert "project's tests" not in task.statement
        assert grader.grade(task, task.gold).outcome == "resolved"
        with grader.workspace(task) as workspace:
            ran = workspace.run("python -m pytest -q -p no:cacheprovider").output
            assert re.findall(r"(?m)^(?:FAILED|ERROR) (\S+)", ran) == ["tests/test_numbers.py::test_always_fails"], ran


def test_a_model_writes_bugs_and_statements(made, tmp_path):
    def answer(request):
        text = request["text"]
        if "<report>" in text:
            return (
                "Clamping is off\n\n" + text.partition("<report>")[2].partition("</report>")[0]
                if "clamp" in text
                else "Lost."
            )
        if "`digits` is missing" in text:
            assert "count += 1" not in text
            return fenced("def digits(number):\n    # Count them.\n    return len(str(number)) + 1\n")
        return BROKEN_CLAMP if "In stock/numbers.py::clamp" in text.partition("```")[0] else "I would rather not."

    with model_server(answer) as server:
        arguments = "inject", made.folder / "stock", "-o", tmp_path / "t.jsonl", "--source", "model", "--reword", *HERE
        done = mendgym(*arguments, "--base-url", server.url)
        asked = len(server.requests)
        mendgym(*arguments, "--base-url", server.url, "--resume")
        assert len(server.requests) == asked
    tasks = {task.extra["bug_kinds"][0]: task for task in load_tasks(tmp_path / "t.jsonl")}
    assert tasks["asked"].tree["stock/numbers.py"] == FILES["stock/numbers.py"].replace("return high", "return low")
    assert (
        "def digits(number):\n    return len(str(number)) + 1\n\n\ndef parse"
        in tasks["rewrite"].tree["stock/numbers.py"]
    )
    assert [tasks[kind].extra["statement_source"] for kind in ("asked", "rewrite")] == ["model", "tests"]
    assert "the reply has no usable function" in done.stdout


def test_a_repository_whose_tests_do_not_run_is_named_and_the_others_go_on(made, tmp_path):
    commit(tmp_path / "needy", {"needy.py": "def f():\n    return 1\n", "test_needy.py": "import absent_package\n"})
    commit(tmp_path / "bare", {"bare.py": "x = 1\n"})
    output = "-o", tmp_path / "t.jsonl", "--limit", 2, "--rev", "main", "--repeats", 1, *HERE
    alone = mendgym("inject", tmp_path / "needy", *output, status=1).stderr
    assert ("No module named 'absent_package'" in alone, "`packages` in --settings" in alone) == (True, True)
    assert not (tmp_path / "t.jsonl").exists()
    several = mendgym("inject", tmp_path / "needy", tmp_path / "bare", made.folder / "stock", *output, status=1)
    assert ("needy is left out" in several.stderr, "Name them with --tests" in several.stderr) == (True, True)
    assert [row["repo"] for row in read_rows(tmp_path / "t.jsonl")] == ["stock"] * 2
    assert "not a git clone" in mendgym("inject", tmp_path, "-o", tmp_path / "u.jsonl", status=2).stderr


SHARING = {
    "lib.py": "from functools import cache\n\n\ndef table(n):\n    return [i * 2 for i in range(n)]\n\n\n@cache\ndef rate():\n    return 3 + 4\n\n\ndef size(box):\n    return box.n + 5\n",
    "conftest.py": "import pytest\nimport lib\n\n\n@pytest.fixture(scope='session')\ndef rows():\n    return lib.table(4)\n",
    "test_a.py": "import lib\n\n\ndef test_last(rows):\n    assert rows[-1] == 6\n\n\ndef test_rate():\n    assert lib.rate() == 7\n\n\ndef test_rate_again():\n    assert lib.rate() > 6\n",
    "test_b.py": "import pytest\nimport lib\n\n\nclass Box:\n    n = 1\n\n\ndef test_sum(rows):\n    assert sum(rows) == 12\n\n\n"
    "class Base:\n    @pytest.mark.parametrize('box', [Box()])\n    def test_size(self, box):\n        assert lib.size(box) == 6\n\n\nclass TestSub(Base):\n    pass\n",
}  # fmt: skip


def test_a_test_that_shares_a_fixture_or_a_cache_is_known_to_notice_the_bug(tmp_path, bubblewrap):
    commit(tmp_path / "lib", SHARING)
    mendgym("inject", tmp_path / "lib", "-o", tmp_path / "t.jsonl", *HERE)
    tasks = [task for task in load_tasks(tmp_path / "t.jsonl") if len(task.extra["bug_functions"]) == 1]
    failing = {line: {*t.fail_to_pass} for t in tasks for line in ("i / 2", "3 - 4") if line in t.tree["lib.py"]}
    assert failing["i / 2"] == {"test_a.py::test_last", "test_b.py::test_sum"}
    assert failing["3 - 4"] == {"test_a.py::test_rate", "test_a.py::test_rate_again"}
    assert any("box = <" in task.statement for task in tasks)
    assert not any("0x" in task.statement for task in tasks)
    assert list(tasks[0].tree) == sorted(SHARING), "a listing must not start with the broken file"
    hidden = mendgym("inject", tmp_path / "lib", "-o", tmp_path / "h.jsonl", "--hide-tests", *HERE)
    assert "its tests cannot be hidden" in hidden.stdout


def test_what_cannot_be_injected_gets_its_cause_and_costs_no_earlier_output(made, tmp_path):
    commit(
        tmp_path / "far", {"far.py": "def f():\n    return 1\n", "test_far.py": "def test_nothing():\n    assert 1\n"}
    )
    kept = {name: (made.folder / name).read_text() for name in ("tasks.jsonl", "tasks.skipped.jsonl")}
    write_files(tmp_path / "out", kept)
    output = "-o", tmp_path / "out/tasks.jsonl", *HERE
    assert "reach none of its functions" in mendgym("inject", tmp_path / "far", *output, "--overwrite", status=1).stderr
    junit = "--overwrite", "--test-command", "pytest --junitxml={report}"
    assert "a JUnit command cannot" in mendgym("inject", tmp_path / "far", *output, *junit, status=2).stderr
    other_tests = "--resume", "--tests", "tests/test_text.py"
    assert "choice of tests" in mendgym("inject", made.folder / "stock", *output, *other_tests, status=2).stderr
    assert read_files(tmp_path / "out") == kept


def test_the_first_screen_of_the_readme(made, tmp_path):
    script = next(block for block in examples_of("README.md", "sh") if "mendgym inject" in block)
    (line,) = (line for line in script.split("\n") if line.startswith("mendgym inject"))
    shell(line.replace("../your-repo", str(made.folder / "stock")).replace("1000", "3"), tmp_path)
    tasks = list(load_tasks(tmp_path / "tasks.jsonl"))
    assert [(task.runtime.build, "pytest" in " ".join(task.runtime.lock)) for task in tasks] == [(True, True)] * 3


@pytest.mark.parametrize("target", ["b/tests", "./b/...", "b/tests/test_b.py::test_it"])
def test_the_named_tests_decide_which_project_of_several_is_broken(target):
    modules = ["a/tests/test_a.py", "a/tests/test_more.py", "b/tests/test_b.py"]
    assert (measuring._among([target], modules), measuring._among([], modules)) == (modules[2:], modules)
