import json

import pytest
from support import EXAMPLES, mendgym, read_rows, write_rows

from mendgym import DataError
from mendgym.sources.replies import read_replies

TEXT = "--- a/m\n+++ b/m\n@@ -1 +1 @@\n-a\n+b\n"
SAID = {"role": "assistant", "content": TEXT}
CHAT = {"model": "m", "choices": [{"message": SAID, "finish_reason": "stop"}]}
ROWS = {
    "messages as JSON": {"instance_id": "t", "completion": json.dumps([SAID])},
    "messages as Python prints them": {"instance_id": "t", "completion": repr([SAID])},
    "a part that is reasoning": {"instance_id": "t", "completion": [SAID | {"content": [{"type": "reasoning", "text": "A draft"}, {"type": "text", "text": TEXT}]}]},
    "a whole conversation": {"instance_id": "t", "messages": [{"role": "user", "content": "Fix it"}, SAID]},
    "a batch": {"id": "batch_req_1", "custom_id": "t", "response": {"status_code": 200, "body": CHAT}, "error": None},
    "vLLM's generate": {"request_id": "t", "prompt": "Fix it", "outputs": [{"text": TEXT, "finish_reason": "stop"}]},
}  # fmt: skip


def read(tmp_path, *rows):
    return list(read_replies(write_rows(tmp_path / "r.jsonl", rows)))


@pytest.mark.parametrize("name", ROWS)
def test_the_shape_of_a_row_does_not_matter(tmp_path, name):
    assert [(reply.task_id, reply.text, reply.problem) for reply in read(tmp_path, ROWS[name])] == [("t", TEXT, "")]


def test_each_choice_is_a_reply_and_one_that_failed_is_not_the_models(tmp_path):
    choices = [{"message": SAID, "finish_reason": ending} for ending in ("stop", "length", "content_filter")]
    failed = {"custom_id": "t", "response": None, "error": {"code": "batch_expired"}}
    replies = read(tmp_path, {"custom_id": "t", "response": {"body": {"choices": choices}}}, failed)
    assert [(reply.cut_off, bool(reply.problem)) for reply in replies] == [
        (False, False),
        (True, False),
        (False, True),
        (False, True),
    ]
    assert "batch_expired" in replies[-1].problem


def test_a_repeated_key_loses_no_reply(tmp_path):
    (tmp_path / "r.json").write_text('{"t": {"model_patch": "a"}, "t": {"model_patch": "b"}}')
    assert [(reply.task_id, reply.text) for reply in read_replies(tmp_path / "r.json")] == [("t", "a"), ("t", "b")]


def test_a_csv_file_as_people_type_it(tmp_path):
    typed = 'Instance ID, Completion, finish_reason\n  \nt, "a, b", length\n'
    (tmp_path / "r.csv").write_text(typed)
    assert [(r.task_id, r.text, r.cut_off) for r in read_replies(tmp_path / "r.csv")] == [("t", "a, b", True)]
    (tmp_path / "r.csv").write_text(f"Results of May\n{typed}")
    with pytest.raises(DataError, match="Remove the lines above 'Instance ID"):
        list(read_replies(tmp_path / "r.csv"))


def test_a_dash_is_standard_input(tmp_path):
    replies = EXAMPLES / "replies.jsonl"
    mendgym("score", EXAMPLES / "tasks.jsonl", "-", "-o", tmp_path / "s.jsonl", input=replies.read_text())
    assert len(read_rows(tmp_path / "s.jsonl")) == len(read_rows(replies))
