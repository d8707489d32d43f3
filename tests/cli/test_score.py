import gzip
import json

import pytest
from support import EXAMPLES, mendgym, read_rows, write_rows

from mendgym import Verdict, load_tasks, score

TASKS, REPLIES = EXAMPLES / "tasks.jsonl", EXAMPLES / "replies.jsonl"


def test_many_workers_give_the_rows_of_the_python_function_in_order(tmp_path):
    replies = read_rows(REPLIES) * 40
    done = mendgym("score", TASKS, write_rows(tmp_path / "r.jsonl", replies), "-o", tmp_path / "o.jsonl", "-j", 2)
    tasks = {task.id: task for task in load_tasks(TASKS)}
    expected = [score(tasks[reply["instance_id"]], reply["completion"]) for reply in replies]
    assert [Verdict.from_row(row) for row in read_rows(tmp_path / "o.jsonl")] == expected
    assert "syntax_error" in done.stdout


def test_one_reply_is_explained():
    shown = mendgym("score", TASKS, "--reply", EXAMPLES / "reply.md", "--id", "median").stdout
    assert all(part in shown for part in ("location", "repaired indentation", "+    if not len(ordered) % 2:"))


def test_predictions_keyed_by_id_with_a_null_patch(tmp_path):
    gold = read_rows(TASKS)[0]["patch"]
    (tmp_path / "p.json").write_text(
        json.dumps({"median": {"model_patch": gold}, "retry": {"model_patch": None}}, indent=2)
    )
    mendgym("score", TASKS, tmp_path / "p.json", "-o", tmp_path / "o.jsonl")
    assert [(row["outcome"], row["reward"]) for row in read_rows(tmp_path / "o.jsonl")] == [
        ("scored", 1),
        ("abstained", 0),
    ]


def test_a_reply_that_hit_the_token_limit_is_truncated(tmp_path):
    replies = write_rows(tmp_path / "r.jsonl", [read_rows(REPLIES)[0] | {"finish_reason": "length"}])
    assert "truncated" in mendgym("score", TASKS, replies).stdout


def test_faults_of_the_data_are_named_and_never_scored(tmp_path):
    median, retry = read_rows(TASKS)
    tasks = write_rows(
        tmp_path / "t.jsonl", [median, retry, retry, median | {"instance_id": "stale", "files": {"stats.py": "x\n"}}]
    )
    good = read_rows(REPLIES)[0]
    replies = write_rows(
        tmp_path / "r.jsonl", [good | {"instance_id": name} for name in ("median", "absent", "retry", "stale")]
    )
    replies.write_text(replies.read_text() + '{"cut\n{"instance_id": "median"}\n' + json.dumps(good))
    done = mendgym("score", tasks, replies, "-o", tmp_path / "o.jsonl", status=2)
    assert [row["reward"] for row in read_rows(tmp_path / "o.jsonl")] == [1, None, None, None, None, None, 1]
    for fault in (
        "t.jsonl, line 3: the id",
        "r.jsonl, line 2: no task",
        "line 4: task stale: the gold",
        "line 5: not valid JSON",
        "line 6",
    ):
        assert fault in done.stderr


@pytest.mark.parametrize("workers", [1, 2])
def test_rows_before_a_break_in_the_input_are_kept(tmp_path, workers):
    (tmp_path / "r.gz").write_bytes(gzip.compress(REPLIES.read_bytes() * 50)[:-8])
    done = mendgym("score", TASKS, tmp_path / "r.gz", "-o", tmp_path / "o.jsonl", "-j", workers, status=2)
    assert "r.gz: cannot be read" in done.stderr
    assert len(read_rows(tmp_path / "o.jsonl")) >= 490


def test_an_output_is_resumed_but_never_silently_replaced_or_mixed(tmp_path):
    out = tmp_path / "o.jsonl"
    mendgym("score", TASKS, REPLIES, "-o", out)
    whole = out.read_bytes()
    out.write_bytes(whole[: len(whole) // 2])
    assert "already exists" in mendgym("score", TASKS, REPLIES, "-o", out, status=2).stderr
    assert (
        "other replies or settings"
        in mendgym("score", TASKS, REPLIES, "-o", out, "--resume", "--power", 2, status=2).stderr
    )
    mendgym("score", TASKS, tmp_path / "absent.jsonl", "-o", out, "--overwrite", status=2)
    assert "also an input" in mendgym("score", TASKS, out, "-o", out, "--overwrite", status=2).stderr
    assert out.read_bytes() == whole[: len(whole) // 2]
    mendgym("score", TASKS, REPLIES, "-o", out, "--resume")
    assert out.read_bytes() == whole


def test_model_text_cannot_drive_the_terminal(tmp_path):
    (tmp_path / "r").write_text("--- /dev/null\n+++ b/a.py\n@@ -0,0 +1 @@\n+x = '\x1b[2J[/bold]'\n")
    assert "\\x1b[2J[/bold]" in mendgym("score", TASKS, "--reply", tmp_path / "r", "--id", "retry").stdout


def test_prompts(tmp_path):
    mendgym("prompt", TASKS, "-o", tmp_path / "p.jsonl")
    assert "8 | def median(values):" in read_rows(tmp_path / "p.jsonl")[0]["prompt"]


def test_an_empty_file_of_replies_is_named(tmp_path):
    (tmp_path / "none.jsonl").touch()
    assert "none.jsonl holds no reply" in mendgym("score", EXAMPLES / "tasks.jsonl", tmp_path / "none.jsonl").stderr
