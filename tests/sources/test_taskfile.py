import bz2
import csv
import gzip
import io
import json
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import commit, diff, write_rows

from mendgym import DataError, load_tasks, repair_prompt, score
from mendgym.prompts.excerpts import estimate_tokens
from mendgym.sources.taskfile import task_from_row, task_to_row

FILES = {"é.py": "x = 1\n"}
GOLD = diff(FILES, {"é.py": "x = 2\n"})
ROWS = [
    {"instance_id": name, "problem_statement": "x\u2028is off", "patch": GOLD, "files": FILES, "FAIL_TO_PASS": ["a b"]}
    for name in ("один", "two")
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def parquet(rows):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows), sink)
    return sink.getvalue().to_pybytes()


def as_csv(encoding="utf-8", **dialect):
    text = io.StringIO()
    rows = [ROWS[0], *([json.dumps(v) if k == "files" else v for k, v in row.items()] for row in ROWS)]
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


def changed(**columns):
    return "".join(json.dumps(row | columns) + "\n" for row in ROWS).encode()


SAVED = {
    "bom": LINES.encode("utf-8-sig"),
    "crlf and blank lines": ("\n" + LINES.replace("\n", "\r\n\r\n")).encode(),
    "utf-16": LINES.encode("utf-16"),
    "utf-16 without a bom": LINES.encode("utf-16-le"),
    "gzip": gzip.compress(LINES.encode()),
    "bzip2": bz2.compress(LINES.encode()),
    "zstandard": pa.compress(LINES.encode(), "zstd", asbytes=True),
    "csv": as_csv(),
    "csv from a spreadsheet": as_csv("utf-8-sig", delimiter=";"),
    "tabs in utf-16": as_csv("utf-16", delimiter="\t"),
    "nan in empty cells": changed(repo=math.nan, test_patch=math.nan, PASS_TO_PASS=math.nan),
    "json list": json.dumps(ROWS).encode(),
    "indented json list": json.dumps(ROWS, indent=2).encode(),
    "indented objects": "\n".join(json.dumps(row, indent=1) for row in ROWS).encode(),
    "keyed by id": json.dumps(
        {r["instance_id"]: {k: v for k, v in r.items() if k != "instance_id"} for r in ROWS}
    ).encode(),
    "wrapped list": json.dumps({"data": ROWS}).encode(),
    "parquet": parquet(ROWS),
    "gzipped parquet": gzip.compress(parquet(ROWS)),
    "files as records": changed(files=[{"path": "é.py", "content": "x = 1\n"}]),
    "columns as strings": changed(files=json.dumps(FILES), FAIL_TO_PASS='["a b"]'),
    "nulls": changed(files=FILES | {"gone.py": None}, repo=None, PASS_TO_PASS=None),
}


@pytest.mark.parametrize("name", SAVED)
def test_the_way_a_file_is_saved_does_not_matter(tmp_path, name):
    (tmp_path / "TASKS.JSONL").write_bytes(SAVED[name])
    assert list(load_tasks(tmp_path / "TASKS.JSONL")) == [task_from_row(row) for row in ROWS]


def test_a_folder_of_shards_is_one_table_unless_it_mixes_splits(tmp_path):
    for number, row in enumerate(ROWS):
        (tmp_path / f"train-0000{number}-of-00002.parquet").write_bytes(parquet([row]))
    assert list(load_tasks(tmp_path)) == [task_from_row(row) for row in ROWS]
    (tmp_path / "test-00000-of-00001.parquet").write_bytes(parquet(ROWS))
    with pytest.raises(DataError, match=r"several splits \(test, train\)"):
        list(load_tasks(tmp_path))


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"PK\x03\x04" + bytes(40), "zip archive or an Excel workbook"),
        (b"version https://git-lfs.invalid/spec/v1\n", "Git LFS pointer"),
        (gzip.compress(LINES.encode())[:-20], "cannot be read"),
        (as_csv()[:-3], "line .*not valid CSV|'FAIL_TO_PASS'"),
        ('{{"a": {0}, "a": {0}}}'.format(json.dumps(ROWS[0])).encode(), "already used"),
    ],
)
def test_what_is_refused_has_its_cause_named(tmp_path, saved, cause):
    (tmp_path / "t").write_bytes(saved)
    with pytest.raises(DataError, match=cause):
        list(load_tasks(tmp_path / "t"))


def test_rows_round_trip_with_unknown_columns():
    task = task_from_row(ROWS[0] | {"version": "4.1"})
    assert task.extra == {"version": "4.1"}
    assert task_from_row(json.loads(json.dumps(task_to_row(task)))) == task


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"instance_id": "x", ', "not valid JSON"),
        (b"3", "expected a JSON object"),
        (b'{"instance_id": "caf\xe9"}', "not UTF-8"),
        (b'{"instance_id": "x"}', "no gold patch"),
        (json.dumps(ROWS[0]).encode(), "already used at .*line 1"),
        (json.dumps(ROWS[0] | {"files": ["a.py"]}).encode(), "'files' must"),
        (json.dumps(ROWS[0] | {"FAIL_TO_PASS": "a, b"}).encode(), "'FAIL_TO_PASS' is a string"),
        (json.dumps(ROWS[0] | {"mendgym_task": 99}).encode(), "Upgrade"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(tmp_path, line, cause):
    (tmp_path / "t.jsonl").write_bytes(LINES.encode() + b"\n" + line + b"\n")
    with pytest.raises(DataError, match=rf"t\.jsonl, line 4: .*{cause}"):
        list(load_tasks(tmp_path / "t.jsonl"))


def prime_prompt(issue, files):
    def listing(path, text):
        *lines, last = text.split("\n")
        numbered = "".join(f"{n} {line}\n" for n, line in enumerate(lines, 1)) + f"{len(lines) + 1} {last}".rstrip()
        return f"Path: `{path}`\nContent:\n```\n{numbered}\n```\n"

    body = "".join(listing(*item) for item in files.items())
    return f"Solve.\n--- BEGIN ISSUE ---\n{issue}\n\n--- END ISSUE ---\n\n--- BEGIN FILES ---\n{body}--- END FILES ---\n```diff\n{GOLD}```"


@pytest.mark.parametrize("gold", [{"golden_diff": GOLD}, {"verification_info": json.dumps({"golden_diff": GOLD})}])
def test_prime_rl_rows(tmp_path, gold):
    files = FILES | {
        "a.md": "```\n\n  7 up\nPath: `x`\n--- END FILES ---\n```\n",
        "open.txt": "no newline",
        "empty.py": "",
    }
    issue = "Quotes\n--- END ISSUE ---\n--- BEGIN FILES ---\nthe markers"
    rows = [
        {"prompt": prime_prompt(issue, files)} | gold,
        {"prompt": [{"role": "user", "content": prime_prompt("B", FILES)}]} | gold,
    ]
    first, second = load_tasks(write_rows(tmp_path / "t.jsonl", rows))
    assert (first.statement, first.files, second.files) == (issue, files, FILES)
    assert [task.id for task in load_tasks(write_rows(tmp_path / "r.jsonl", rows[::-1]))] == [second.id, first.id]
    assert score(first, GOLD).similarity == 1


def test_base_files_come_from_clones_on_request(tmp_path):
    clone = tmp_path / "clones" / "project"
    commit(tmp_path / "clones" / "another", {"a": "a\n"})
    commit(clone, FILES | {"latin.py": "# caf\udce9\ny = 1\n"})
    (clone / "link").symlink_to("..")
    base = commit(clone, {})
    commit(clone, {"é.py": "later\n"})
    path = write_rows(
        tmp_path / "t.jsonl", [{"instance_id": "a", "repo": "o/project", "base_commit": base, "patch": GOLD}]
    )
    (task,) = load_tasks(path, clones=tmp_path / "clones")
    assert (score(task, GOLD).similarity, score(task, GOLD).from_diffs) == (1, False)
    assert score(task, "latin.py\n<<<<<<< SEARCH\ny = 1\n=======\ny = 2\n>>>>>>> REPLACE").outcome == "scored"
    assert score(task, diff({}, {"link/x": "x\n"})).outcome == "unsafe_path"
    assert "1 | x = 1" in repair_prompt(task)
    with pytest.raises(DataError, match="line 1: no given clone holds"):
        list(load_tasks(path, clones=tmp_path / "clones" / "another"))


@pytest.mark.parametrize("budget", [400, 1_000, 5_000])
def test_the_prompt_keeps_its_budget_and_the_lines_that_the_issue_names(budget):
    text = "".join(f"value_{n} = {n}\n" for n in range(3_000))
    task = task_from_row({"patch": GOLD, "files": {"big.py": text}, "problem_statement": "value_2222 is wrong"})
    prompt = repair_prompt(task, max_tokens=budget)
    assert estimate_tokens(prompt) <= budget
    assert "2223 | value_2222 = 2222\n" in prompt
    assert "x = 2" not in prompt


def test_a_long_issue_is_cut_in_the_middle():
    task = task_from_row(ROWS[0] | {"problem_statement": "Title " + "word " * 9_000 + "FinalError"})
    prompt = repair_prompt(task, max_tokens=300, count_tokens=lambda text: len(text.split()))
    assert len(prompt.split()) <= 300
    assert all(part in prompt for part in ("Title", "FinalError", "1 | x = 1"))
