"""`solve`, `filter`, `export`, `report` and `compare` around a harness."""

import json

import pytest
from loopback import in_turn, model_server
from support import mendgym, read_rows, write_rows
from till import FIX, LOOP, command_of

from mendgym.cli import main
from mendgym.report.read import read_report
from mendgym.sources.taskfile import task_to_row

pytestmark = [pytest.mark.usefixtures("bubblewrap"), pytest.mark.xdist_group("harnesses")]

AGENT = "--harness-command", command_of(LOOP)
TESTS = "```python\nfrom till.prices import price\n\ndef test_before():\n    assert price(2) == 5\n\ndef test_after():\n    assert price(2) == 6\n```"


@pytest.fixture
def tasks(task, tmp_path):
    return write_rows(tmp_path / "tasks.jsonl", [task_to_row(task)])


def solve(tasks, server, *flags, run="run", status=0):
    return mendgym("solve", tasks, "-o", tasks.parent / run, "--base-url", server.url, *flags, status=status)


def learner(request):
    """It writes tests, and gets the fix right only once it has seen a wrong one fail them."""
    if request["text"].startswith("Write tests"):
        return TESTS
    if len(request["messages"]) > 1:
        return "done"
    has_learned = "+    return count * 4" in request["text"] and "assert 8 == 6" in request["text"]
    return f"cat tests/test_reproduction.py; {FIX if has_learned else FIX.replace('* 3', '* 4')}"


def test_memory_and_reproduction_tests_work_around_it_and_every_command_reads_its_run(tasks):
    folder = tasks.parent
    (folder / "mine.toml").write_text(f"command = {json.dumps(AGENT[1])}")
    with model_server(learner) as server:
        solve(tasks, server, "--harness", folder / "mine.toml", "--header", "X-Session: 7")
        solve(tasks, server, *AGENT, "--memory", "none", "--attempts", 1, run="forgetful", status=1)
    assert {headers["x-session"] for _, headers in server.received[:5]} == {"7"}
    (entry,) = read_report(folder / "run", None, 10).entries
    attempts = [step for step in entry["steps"] if step["kind"] == "attempt"]
    assert [(step["outcome"], step["ending"], len(step["turns"])) for step in attempts] == [
        ("failing", "finished", 2),
        ("solved", "finished", 2),
    ]
    assert ("def test_after" in attempts[1]["turns"][0]["outputs"][0], "reproduction" in entry["patch"]) == (
        True,
        False,
    )

    mendgym("export", folder / "run", "--to", "sft", "-o", folder / "sft.jsonl")
    (row,) = read_rows(folder / "sft.jsonl")
    assert [message["content"][-14:] for message in row["messages"][1::2]] == [FIX[-14:], "done"]
    assert "--to sft" in mendgym("export", folder / "run", "--to", "tokens", "-o", folder / "t.jsonl", status=2).stderr

    both = read_rows(folder / "run/predictions.jsonl") + read_rows(folder / "forgetful/predictions.jsonl")
    mendgym("score", tasks, write_rows(folder / "both.jsonl", both), "--run", "-o", folder / "scores.jsonl")
    models = json.loads(mendgym("compare", folder / "scores.jsonl", "--json").stdout)["models"]
    assert [(model["model"], model["rate"], model["mean_tokens"]) for model in models] == [
        ("scripted+mine", 1, 550),
        ("scripted+command", 0, 330),
    ]


@pytest.mark.long
def test_a_resumed_run_keeps_finished_episodes_and_plays_a_broken_one_anew(tasks):
    def failing_in_the_second_episode(request):
        return (401, {}, {"error": "Expired."}) if len(server.requests) == 5 else learner(request)

    with model_server(failing_in_the_second_episode) as server:
        assert "Expired." in solve(tasks, server, *AGENT, status=1).stderr
        assert "another harness" in solve(tasks, server, *AGENT, "--episode-timeout", 99, status=2).stderr
        solve(tasks, server, *AGENT)
    assert len(server.requests) == 7
    (entry,) = read_report(tasks.parent / "run", None, 10).entries
    assert (entry["outcome"], [len(step["turns"]) for step in entry["steps"][1:]]) == ("solved", [2, 2])


@pytest.mark.long
def test_a_budget_pauses_an_episode_that_has_nothing_to_show(tasks):
    flags = *AGENT, "--no-test-generation"
    with model_server(in_turn("ls", FIX, "done")) as server:
        for _ in range(2):
            assert "out_of_tokens" in solve(tasks, server, *flags, "--task-tokens", 50, status=1).stdout
        assert len(server.requests) == 1
        assert "unverified" in solve(tasks, server, *flags).stdout
    assert read_rows(tasks.parent / "run/predictions.jsonl")[0]["tokens"] == 330


def test_a_harness_that_cannot_start_is_never_scored(tasks):
    with model_server(str) as server:
        done = solve(tasks, server, "--harness-command", "echo Log in first.; exit 3", "--no-test-generation", status=1)
    assert "Log in first." in done.stderr
    mendgym("score", tasks, tasks.parent / "run/predictions.jsonl", "-o", tasks.parent / "scores.jsonl", status=2)
    assert read_rows(tasks.parent / "scores.jsonl")[0]["reward"] is None


@pytest.mark.long
def test_filter_measures_tasks_in_a_harness(tasks):
    with model_server(in_turn(FIX, "done")) as server:
        flags = "--base-url", server.url, "--endpoint-api", "unchanged", *AGENT
        mendgym("filter", tasks, "--run", "-k", 2, "-o", tasks.parent / "kept.jsonl", *flags)
    (row,) = read_rows(tasks.parent / "kept.jsonl")
    assert (row["solve_rate"], row["solved_by"], [*server.received[0][0]]) == (
        0.5,
        "scripted+command",
        ["model", "messages"],
    )


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--harness", "codex"), "--base-url"),
        (("--harness", "codex", "--agent"), "only one of"),
        (("--harness", "codexx", "--base-url", "URL"), "Choose from codex, mini-swe-agent, opencode, pi"),
        (("--endpoint-api", "messages"), "needs --harness"),
    ],
)
def test_bad_usage(tasks, capsys, flags, said):
    assert main(["solve", str(tasks), "-o", str(tasks.parent / "run"), *flags]) == 2
    assert said in capsys.readouterr().err
