"""A run goes on only where it is the same run, and the only one."""

from contextlib import closing

import pytest
from loopback import in_turn, model_server
from support import EXAMPLES, mendgym, read_rows, write_rows

from mendgym.runs.output import Output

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


@pytest.mark.parametrize("command", [["solve", "--no-test-generation"], ["filter", "-k", 1, "--max-rate", 1]])
def test_asking_a_model_notices_a_changed_task(tmp_path, bubblewrap, command):
    with model_server(in_turn(MEDIAN["patch"])) as server:
        for changes, status in (({}, 0), ({"note": "ours"}, 0), ({"problem_statement": "Another median"}, 2)):
            tasks = write_rows(tmp_path / "t.jsonl", [MEDIAN | changes])
            done = mendgym(*command, tasks, "--base-url", server.url, "-o", tmp_path / "out", "--resume", status=status)
    assert ("task median has changed" in done.stderr, len(server.requests)) == (True, 1)
