"""What each flag does, for those that no other test passes."""

import re
import threading
from itertools import cycle

import pyarrow.parquet
import pytest
from loopback import in_turn, model_server
from support import DATA, EXAMPLES, bash, commit, diff, mendgym, read_rows, task_for, write_rows

from mendgym import load_tasks, score, score_baseline
from mendgym.sources.taskfile import task_to_row

TASKS, DRIFT_TASK = EXAMPLES / "tasks.jsonl", DATA / "formats/task-1-library.jsonl"
MEDIAN = next(load_tasks(TASKS))
NEEDS_REPAIRS = (EXAMPLES / "reply.md").read_text()


def scores(tmp_path, replies, *flags):
    rows = write_rows(tmp_path / "replies.jsonl", [{"instance_id": "median", "completion": text} for text in replies])
    mendgym("score", TASKS, rows, "-o", tmp_path / "scores.jsonl", "--overwrite", *flags)
    return read_rows(tmp_path / "scores.jsonl")


def test_shaping(tmp_path):
    flags = "--power", 2, "--exact-bonus", 1, "--format-penalty", 0.5, "--repair-cost", 0.05
    exact, repaired, unusable = scores(tmp_path, [MEDIAN.gold, NEEDS_REPAIRS, "No idea."], *flags)
    assert (exact["reward"], unusable["reward"], len(repaired["repairs"])) == (2, -0.5, 2)
    assert repaired["reward"] == pytest.approx(repaired["similarity"] ** 2 - 2 * 0.05, abs=1e-6)


def test_strict_refuses_a_patch_that_needs_a_repair(tmp_path):
    assert [row["reward"] for row in scores(tmp_path, [MEDIAN.gold, NEEDS_REPAIRS], "--strict")] == [1, -0.1]
    (tmp_path / "stats.py").write_text(MEDIAN.files["stats.py"])
    mendgym("apply", EXAMPLES / "reply.md", "--dir", tmp_path, "--strict", status=1)
    assert (tmp_path / "stats.py").read_text() == MEDIAN.files["stats.py"]


def test_a_baseline_replaces_our_reward(tmp_path):
    (row,) = scores(tmp_path, [NEEDS_REPAIRS], "--baseline", "swe-rl")
    assert row["reward"] == score_baseline("swe-rl", MEDIAN, NEEDS_REPAIRS).reward
    assert row["reward"] != score(MEDIAN, NEEDS_REPAIRS).reward


@pytest.mark.parametrize(("flags", "others"), [([], "not_run"), (["--all-tests"], "passed")])
def test_all_tests_run_though_no_target_passes(tmp_path, bubblewrap, flags, others):
    (row,) = scores(tmp_path, [MEDIAN.gold.replace(") / 2", ") / 3")], "--run", *flags)
    assert [result["status"] for result in row["results"]] == ["failed", others, others]


HUNGRY_TESTS = """\
import threading
from pathlib import Path
import m

def test_fix():
    assert m.x == 2

def test_mount():
    assert Path({shared!r}).read_text() == "shared"

def test_disk(tmp_path):
    try:
        (tmp_path / "big").write_bytes(bytes(20_000_000))
    finally:
        (tmp_path / "big").unlink()

def test_threads():
    done = threading.Event()
    try:
        for _ in range(24):
            threading.Thread(target=done.wait).start()
    finally:
        done.set()
"""


def test_mounts_and_limits_reach_the_run(tmp_path, bubblewrap):
    shared = tmp_path / "shared.txt"
    shared.write_text("shared")
    task = task_for(
        {"m.py": "x = 1\n"},
        {"m.py": "x = 2\n"},
        test_patch=diff({}, {"test_m.py": HUNGRY_TESTS.format(shared=str(shared))}),
        fail_to_pass=("test_m.py::test_fix",),
        pass_to_pass=("test_m.py::test_mount", "test_m.py::test_disk", "test_m.py::test_threads"),
    )
    command = "score", write_rows(tmp_path / "t.jsonl", [task_to_row(task)]), "--gold", "--run"
    assert "t: resolved" in mendgym(*command, "--mount", shared).stdout
    shown = mendgym(*command, "--disk-mb", 10, "--processes", 16, status=1).stdout
    assert re.findall(r"(?m)^test_m.py::(\w+): failed$", shown) == ["test_mount", "test_disk", "test_threads"]


def test_collect_keeps_the_commonest_patches(tmp_path):
    rare, common = (MEDIAN.gold.replace("% 2 == 0", condition) for condition in ("% 2 < 1", "% 2 != 1"))
    rows = [row | {"outcome": "resolved"} for row in scores(tmp_path, [rare, common, common])]
    resolved = write_rows(tmp_path / "resolved.jsonl", rows)
    mendgym("collect", TASKS, resolved, "--max-patches", 1, "-o", tmp_path / "richer.jsonl")
    assert read_rows(tmp_path / "richer.jsonl")[0]["passing_patches"] == [common]


def test_split_holds_out_a_share_of_whole_repositories(tmp_path):
    rows = [task_to_row(MEDIAN) | {"instance_id": f"t{n}", "repo": f"acme/r{n % 100}"} for n in range(200)]
    mendgym("split", write_rows(tmp_path / "all.jsonl", rows), "-o", tmp_path, "--test-share", 0.2)
    train, test = ({row["repo"] for row in read_rows(tmp_path / f"{side}.jsonl")} for side in ("train", "test"))
    assert 10 <= len(test) <= 30
    assert (len(train | test), train & test) == (100, set())


def prompts(tmp_path, tasks, *flags):
    mendgym("prompt", tasks, "-o", tmp_path / "prompts.jsonl", "--overwrite", *flags)
    return [row["prompt"] for row in read_rows(tmp_path / "prompts.jsonl")]


def test_the_views_of_a_drift_task(tmp_path):
    (usual,) = prompts(tmp_path, DRIFT_TASK)
    (short,) = prompts(tmp_path, DRIFT_TASK, "--compact", "--no-evidence", "--hint")
    whole_script, evidence, category = "set_seed(19)", "SFTSettings", "api_drift"
    assert [part in usual for part in (whole_script, evidence, category)] == [True, True, False]
    assert [part in short for part in (whole_script, evidence, category)] == [False, False, True]


def test_prompts_and_their_export_keep_to_the_same_options(tmp_path):
    long_file = MEDIAN.files["stats.py"] + "".join(f"\n\ndef f{n}():\n    return {n}\n" for n in range(100))
    rows = [task_to_row(MEDIAN) | {"files": {"stats.py": long_file}}, *read_rows(DRIFT_TASK)]
    tasks, flags = write_rows(tmp_path / "t.jsonl", rows), ("--max-tokens", 400, "--compact", "--no-evidence")
    cut, compact = prompts(tmp_path, tasks, *flags)
    assert "def median" in cut
    assert len(cut) <= 3 * 400 < len(long_file)
    mendgym("export", tasks, "--to", "verl", "-o", tmp_path / "t.parquet", *flags)
    exported = pyarrow.parquet.read_table(tmp_path / "t.parquet")["prompt"].to_pylist()
    assert [messages[0]["content"] for messages in exported] == [cut, compact]


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    """A fix in each year, of which the last two are larger."""
    folder = tmp_path_factory.mktemp("flags") / "repo"
    history = {
        2020: ("Start", {"a.py": "a = 0\n", "b.py": "b = 0\n"}),
        2021: ("a is too small", {"a.py": "a = 1\n"}),
        2022: ("b is too small", {"b.py": "b = 1\n"}),
        2023: ("Both are too small", {"a.py": "a = 2\n", "b.py": "b = 2\n"}),
        2024: ("Letters are missing", {"a.py": "a = 2\nc = 3\nd = 4\ne = 5\nf = 6\ng = 7\n"}),
    }
    for year, (message, files) in history.items():
        commit(folder, files, message, dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{year}-06-01T12:00Z"))
    return folder


def mined(repo, tmp_path, *flags):
    mendgym("mine", repo, "-o", tmp_path / "mined.jsonl", *flags)
    return list(load_tasks(tmp_path / "mined.jsonl"))


@pytest.mark.parametrize(
    ("flags", "years"),
    [
        (["--rev", "HEAD~1", "--since", "2022-01-01"], ["2023", "2022"]),
        (["--max-files", 1, "--max-lines", 4], ["2022", "2021"]),
    ],
)
def test_mine_chooses_commits(repo, tmp_path, flags, years):
    assert [task.extra["created_at"][:4] for task in mined(repo, tmp_path, *flags)] == years


def test_mine_records_how_the_tests_run(repo, tmp_path):
    tests = "--runner", "junit", "--test-command", "make check", "--test-report", "out/*.xml", "--tests", "unit"
    (task,) = mined(repo, tmp_path, *tests, "--sandbox", "podman", "--image", "localhost/tools", "--limit", 1)
    runtime = task.runtime
    assert (runtime.runner, runtime.command, runtime.report) == ("junit", ("make", "check"), "out/*.xml")
    assert (runtime.targets, runtime.image) == (("unit",), "localhost/tools")


@pytest.fixture
def one_task(tmp_path):
    return write_rows(tmp_path / "one.jsonl", read_rows(TASKS)[:1])


def test_filter_goes_by_the_threshold_and_the_lowest_rate(one_task, tmp_path):
    """The second reply's similarity lies between the usual threshold and this one."""
    replies = cycle([MEDIAN.gold, NEEDS_REPAIRS])
    with model_server(lambda request: next(replies)) as server:
        flags = "-k", 2, "--threshold", 0.95, "--min-rate", 0.6
        mendgym("filter", one_task, "-o", tmp_path / "kept.jsonl", "--base-url", server.url, *flags)
    (skip,) = read_rows(tmp_path / "kept.skipped.jsonl")
    assert (skip["reason"], skip["detail"]) == ("solved too rarely", "1/2")


def test_the_key_and_the_seed_reach_the_endpoint(one_task, tmp_path):
    with model_server(in_turn("No idea.")) as server:
        command = "filter", one_task, "-k", 1, "-o", tmp_path / "kept.jsonl", "--overwrite", "--base-url", server.url
        keys = {"OPENAI_API_KEY": "usual", "OTHER_KEY": "other"}
        mendgym(*command, env=keys)
        mendgym(*command, "--api-key-env", "OTHER_KEY", "--seed", 7, env=keys)
    first, second = server.requests
    assert (first["key"], second["key"]) == ("Bearer usual", "Bearer other")
    assert first["seed"] != second["seed"]


def test_a_request_that_takes_too_long_is_sent_again(one_task, tmp_path):
    asked_again = threading.Event()

    def answer(request):
        if len(server.requests) > 1:
            asked_again.set()
        asked_again.wait(120)
        return "No idea."

    with model_server(answer) as server:
        flags = "--base-url", server.url, "--request-timeout", 1
        mendgym("filter", one_task, "-k", 1, "-o", tmp_path / "kept.jsonl", *flags)
    assert asked_again.is_set()


def test_an_agents_limits(one_task, tmp_path, bubblewrap):
    replies = in_turn(bash("sleep 600"), bash("seq 1000"), "Hmm. " * 2_000 + bash("true"), bash("submit"))
    limits = "--command-timeout", 2, "--output-chars", 20, "--episode-tokens", 2_000
    with model_server(replies) as server:
        agent = "--agent", "--protocol", "text", "--base-url", server.url, "--attempts", 1, "--no-test-generation"
        mendgym("solve", one_task, "-o", tmp_path / "run", *agent, *limits, status=1)
    _, after_sleeping, after_counting = (request["messages"][-1]["content"] for request in server.requests)
    assert after_sleeping == "[stopped after 2 seconds]"
    assert after_counting == "1\n2\n3\n4\n5\n\n[the middle of a long output is left out]\n\n999\n1000"


def test_solve_keeps_to_its_tries_at_tests_and_to_the_runs_tokens(tmp_path, bubblewrap):
    """Each call takes 110 tokens."""
    with model_server(in_turn("No idea.")) as server:
        flags = "--test-attempts", 2, "--run-tokens", 300, "--concurrency", 1
        mendgym("solve", TASKS, "-o", tmp_path, "--base-url", server.url, *flags, status=1)
    calls = [event for event in read_rows(tmp_path / "log.jsonl") if event["kind"] == "call"]
    assert [call["role"] for call in calls] == ["tests", "tests", "patch"]
    assert [row["stop_reason"] for row in read_rows(tmp_path / "predictions.jsonl")] == ["out_of_tokens"] * 2


def test_set_overrides_a_key_of_the_recipe():
    done = mendgym("train", EXAMPLES / "repair-smoke.toml", "--dry-run", "--set", "repair.groups=0", status=2)
    assert "repair.groups must be from 1, not 0" in done.stderr


def test_the_cache_is_under_xdg_cache_home_unless_it_is_named(tmp_path):
    assert (
        f"{tmp_path}/mendgym holds"
        in mendgym("cache", env={"MENDGYM_CACHE": "", "XDG_CACHE_HOME": str(tmp_path)}).stdout
    )


def test_a_run_on_the_first_tasks_goes_on_with_the_rest(tmp_path):
    rows = [task_to_row(MEDIAN) | {"instance_id": name} for name in "abc"]
    command = "solve", write_rows(tmp_path / "t.jsonl", rows), "-o", tmp_path / "run", "--attempts", 1
    with model_server(lambda request: "No idea.") as server:
        for flags, names in [(["--limit", 2], ["a", "b"]), ([], ["a", "b", "c"])]:
            mendgym(*command, "--no-test-generation", "--base-url", server.url, *flags, status=1)
            assert [row["instance_id"] for row in read_rows(tmp_path / "run/predictions.jsonl")] == names
            assert len(server.requests) == len(names)


def test_an_unknown_flag_points_to_the_commands_own_help():
    shown = mendgym("stats", TASKS, "--limit", 2, status=2).stderr
    assert shown == "mendgym: unrecognized arguments: --limit 2. See `mendgym stats --help`.\n"
