"""Columns and endings in other spellings give what a clean file gives, or a message that names them."""

import csv
import json
from dataclasses import replace

import pytest
from support import EXAMPLES, read_rows, write_rows

from mendgym import DataError, load_tasks
from mendgym.integrations.scoring import read_task
from mendgym.sources.replies import read_replies
from mendgym.sources.taskfile import task_from_row

RUNTIME = {"runner": "pytest", "timeout_s": 9}
OURS = read_rows(EXAMPLES / "tasks.jsonl")[0] | {"test_runtime": RUNTIME}
PLAIN = {name: value for name, value in OURS.items() if name != "mendgym_task"}
REPLY = {"instance_id": "median", "model_patch": "x", "model_name_or_path": "m", "finish_reason": "length"}
SPELLINGS = {
    "lower": str.lower,
    "upper": str.upper,
    "title": str.title,
    "spaces": lambda name: name.title().replace("_", " "),
    "hyphens": lambda name: name.lower().replace("_", "-"),
    "camel": lambda name: name[0].lower() + name.title().replace("_", "")[1:],
}


def spelled(row, spell):
    return {spell(name): spelled(value, spell) if name == "test_runtime" else value for name, value in row.items()}


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        cells = ([value if isinstance(value, str) else json.dumps(value) for value in row] for row in rows)
        csv.writer(file).writerows(cells)
    return path


def files_of(tmp_path, row):
    return write_rows(tmp_path / "rows.jsonl", [row]), write_csv(tmp_path / "rows.csv", [row, row.values()])


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("row", [OURS, PLAIN], ids=["ours", "plain"])
def test_a_task(tmp_path, row, spell):
    clean, row = task_from_row(row), spelled(row, spell)
    assert (len(clean.pass_to_pass), clean.runtime.timeout_s) == (2, 9)
    assert [next(load_tasks(path)) for path in files_of(tmp_path, row)] == [clean, clean]
    assert read_task(json.dumps(row)) == clean


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_a_reply(tmp_path, spell):
    for path in files_of(tmp_path, spelled(REPLY, spell)):
        assert [reply[1:] for reply in read_replies(path)] == [("median", "x", "m", True, "", None)]


@pytest.mark.parametrize("twin", [None, [], "", json.dumps(OURS["PASS_TO_PASS"])])
def test_a_second_spelling_that_is_empty_or_agrees(twin):
    for row in (OURS | {"pass_to_pass": twin}, OURS | {"PASS_TO_PASS": twin, "pass_to_pass": OURS["PASS_TO_PASS"]}):
        assert task_from_row(row) == task_from_row(OURS)


def test_other_columns_keep_their_spelling():
    others = {"Created At": 1, "created_at": 2, "PASS_TO_FAIL": [], "old_patch": "x"}
    assert task_from_row({"patch": OURS["patch"]} | others).extra == others


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (OURS | {"pass_to_pass": ["other"]}, "'PASS_TO_PASS' and 'pass_to_pass' both stand for"),
        (OURS | {"test_runtime": RUNTIME | {"Runner": "go"}}, "'runner' and 'Runner' both stand for"),
        (spelled(OURS, lambda name: name.replace("PASS_TO_PASS", "PASS_TO_PAS")), "'PASS_TO_PAS' .* 'PASS_TO_PASS'"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, row, message):
    with pytest.raises(DataError, match=f"line 1: {message}"):
        next(load_tasks(write_rows(tmp_path / "t.jsonl", [row])))


def test_a_csv_column_that_comes_twice(tmp_path):
    path = write_csv(tmp_path / "r.csv", [["id", "completion", "completion"], ["a", "x", ""], ["a", "x", "y"]])
    first, second = read_replies(path)
    assert (first.text, "two columns are named 'completion'" in second.problem) == ("x", True)


@pytest.mark.parametrize(
    ("ending", "cut_off", "is_an_attempt"),
    [
        *(({"finish_reason": name}, True, True) for name in ("LENGTH", " Length", "MAX_TOKENS", "max_output_tokens")),
        ({"finishReason": "FinishReason.MAX_TOKENS"}, True, True),
        ({"finish_reason": {"type": "length", "length": 9}}, True, True),
        ({"stop_reason": "max_tokens"}, True, True),
        ({"finish_reason": "STOP", "stop_reason": "limit"}, False, True),
        ({"stop_reason": "error"}, False, True),
        *(({"finish_reason": name}, False, False) for name in ("SAFETY", "Content_Filter", "ERROR")),
    ],
)
def test_an_ending(tmp_path, ending, cut_off, is_an_attempt):
    rows = {"id": "a", "completion": "x"} | ending, {"custom_id": "a", "choices": [{"text": "x"} | ending]}
    replies = read_replies(write_rows(tmp_path / "r.jsonl", rows))
    assert [(reply.cut_off, not reply.problem) for reply in replies] == [(cut_off, is_an_attempt)] * 2


@pytest.mark.parametrize(
    "extra",
    [
        {"test_path": "tests/test_a.py"},
        {"test_runtime_ms": 120, "test_runtime_s": 1.2, "test_run_time": 1.2},
        {"Files": 3, "Patch": "v2", "Repo": 4, "pass_to_pass": 12},
        {"ID": 7, "id": "q"},
        {"Image": "shot.png"},
    ],
    ids=lambda extra: next(iter(extra)),
)
def test_a_column_of_another_shape_or_an_unused_id_is_extra(tmp_path, extra):
    row = {name: OURS[name] for name in ("instance_id", "problem_statement", "files", "patch")}
    for path in files_of(tmp_path, row | extra):
        (task,) = load_tasks(path)
        assert (replace(task, extra={}), task.extra.keys()) == (task_from_row(row), extra.keys())


def test_a_slip_that_holds_a_diff_is_named():
    with pytest.raises(ValueError, match=r"'test_path' .* 'test_patch'"):
        task_from_row({"patch": OURS["patch"], "test_path": OURS["patch"]})


@pytest.mark.parametrize(("ids", "is_read"), [({"instance_id": "a"}, True), ({"custom_id": "a"}, True), ({}, False)])
def test_ids_of_a_reply_clash_only_if_they_are_used(tmp_path, ids, is_read):
    (reply,) = read_replies(write_rows(tmp_path / "r.jsonl", [ids | {"completion": "x", "ID": 1, "id": 2}]))
    assert (reply.task_id == "a", "both stand for 'id'" not in reply.problem) == (is_read, is_read)
