"""A run goes on only where it is the same run, and the only one."""

from contextlib import closing

import pytest
from loopback import in_turn, model_server
from support import EXAMPLES, mendgym, read_rows, write_rows

from mendgym.runs.output import Output
from mendgym.verdict import REWARD_VERSION

MEDIAN = read_rows(EXAMPLES / "tasks.jsonl")[0]
REPLY = {"instance_id": "median", "completion": MEDIAN["patch"]}


@pytest.mark.parametrize("flag", ["--resume", "--overwrite"])
def test_a_second_run_on_an_output_is_refused_and_spoils_nothing(tmp_path, flag):
    with closing(Output(tmp_path / "s.jsonl", "overwrite")) as first:
        first.write({"first": 1})
        done = mendgym("score", EXAMPLES / "tasks.jsonl", "--gold", "-o", first.path, flag, status=2)
    assert ("in use by another run" in done.stderr, read_rows(first.path)) == (True, [{"first": 1}])


@pytest.mark.parametrize(
    ("task", "reply"),
    [
        ({"patch": MEDIAN["patch"].replace("/ 2", "/ 2.0")}, {}),
        ({"PASS_TO_PASS": []}, {}),
        ({}, {"finish_reason": "length"}),
    ],
)
def test_score_notices_a_changed_task_or_ending(tmp_path, task, reply):
    def score(task, reply, status):
        files = write_rows(tmp_path / "t.jsonl", [MEDIAN | task]), write_rows(tmp_path / "r.jsonl", [REPLY | reply])
        return mendgym("score", *files, "-o", tmp_path / "s.jsonl", "--resume", status=status).stderr

    score({}, {}, 0)
    assert "has changed" in score(task, reply, 2)


@pytest.mark.parametrize(
    "command", [["solve", "--no-test-generation"], ["filter", "-k", 1, "--max-rate", 1, "--resume"]]
)
def test_asking_a_model_notices_a_changed_task(tmp_path, bubblewrap, command):
    with model_server(in_turn(MEDIAN["patch"])) as server:
        for changes, status in (({}, 0), ({"note": "ours"}, 0), ({"problem_statement": "Another median"}, 2)):
            tasks = write_rows(tmp_path / "t.jsonl", [MEDIAN | changes])
            done = mendgym(*command, tasks, "--base-url", server.url, "-o", tmp_path / "out", status=status)
    assert ("task median has changed" in done.stderr, len(server.requests)) == (True, 1)


def scored_earlier(tmp_path, versions):
    """An output with a row of each of these versions, and the command that resumes it for three replies."""
    replies, out = write_rows(tmp_path / "r.jsonl", [REPLY] * 3), tmp_path / "s.jsonl"
    score = "score", EXAMPLES / "tasks.jsonl", replies, "-o", out, "--resume"
    mendgym(*score)
    write_rows(out, [read_rows(out)[0] | {"reward_version": version, "reward": 0.5} for version in versions])
    return out, score


@pytest.mark.parametrize(("versions", "aside"), [([2], "reward-2"), ([1, 2, 2], "reward-1-2")])
def test_scores_of_another_reward_are_set_aside_and_made_again(tmp_path, versions, aside):
    out, score = scored_earlier(tmp_path, versions)
    earlier, taken = out.read_bytes(), write_rows(tmp_path / f"s.jsonl.{aside}", [{"mine": 1}])
    assert f"s.jsonl.{aside}-1 has the earlier scores" in " ".join(mendgym(*score).stderr.split())
    assert [(row["reward_version"], row["reward"]) for row in read_rows(out)] == [(REWARD_VERSION, 1)] * 3
    assert ((tmp_path / f"s.jsonl.{aside}-1").read_bytes(), read_rows(taken)) == (earlier, [{"mine": 1}])


def test_complete_scores_of_another_reward_stay(tmp_path):
    out, score = scored_earlier(tmp_path, [2, 2, 2])
    earlier = out.read_bytes()
    assert "version 2 of the reward" in " ".join(mendgym(*score).stderr.split())
    mendgym(*score, "--power", 2, status=2)
    assert (out.read_bytes(), [*tmp_path.glob("*reward*")]) == (earlier, [])


def test_filter_adds_nothing_to_solve_rates_of_another_reward(tmp_path):
    tasks, out = write_rows(tmp_path / "t.jsonl", [MEDIAN]), tmp_path / "kept.jsonl"
    with model_server(in_turn(MEDIAN["patch"])) as server:
        resume = "filter", tasks, "-k", 1, "--max-rate", 1, "--base-url", server.url, "-o", out, "--resume"
        mendgym(*resume)
        (row,) = read_rows(out)
        earlier = write_rows(out, [row | {"made_from": row["made_from"].split()[0]}]).read_bytes()
        mendgym(*resume)
        write_rows(tasks, [MEDIAN, MEDIAN | {"instance_id": "more"}])
        assert "another version of the reward" in mendgym(*resume, status=2).stderr
    assert (out.read_bytes(), len(server.requests)) == (earlier, 1)
