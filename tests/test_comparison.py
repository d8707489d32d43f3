"""What `compare` and `score` say about models, and how tables fit the terminal."""

import json
import os
import pty
import random
import subprocess
import termios
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from support import DATA, EXAMPLES, command, mendgym, read_rows, write_rows

from mendgym.cli import display, train
from mendgym.cli.layout import table_lines
from mendgym.runs.comparison import compare
from mendgym.runs.records import Record
from mendgym.verdict import REWARD_VERSION

OLD_SCORES = DATA / "formats/score-1.jsonl"
QWEN = "Qwen/Qwen2.5-Coder-32B-Instruct"
LONGER = "my-lab/Meta-Llama-3.1-405B-Instruct-FP8-mendgym-grpo-2026-12-30-step-1200"


def rows_of(model, cases, *, run, **columns):
    """Each case is an outcome and a reward, for the tasks t0, t1 and so on. None leaves a task unanswered."""
    first = read_rows(OLD_SCORES)[0] | {"run": run, "reward_version": REWARD_VERSION, "model_name_or_path": model}
    return [
        first | columns | {"instance_id": f"t{n}", "outcome": case[0], "reward": case[1]}
        for n, case in enumerate(cases)
        if case
    ]


def untested(model, rewards, **columns):
    return rows_of(model, [None if reward is None else ("scored", reward) for reward in rewards], run=False, **columns)


def compared(*rows):
    records = {}
    for row in rows:
        records.setdefault(row["model_name_or_path"], Record()).add(row)
    return compare(records, {row["instance_id"]: row.get("repo", "") for row in rows})


def figures(found, *keys):
    return [[model[key] for key in keys] for model in found["models"]]


def test_unscored_and_untested_tasks_are_left_out_of_the_rate_and_unanswered_ones_are_not(tmp_path):
    cases = [("resolved", 1), ("unresolved", 0), ("malformed", -0.1), None, ("error", None), ("bad_input", None)]
    tested = write_rows(tmp_path / "a.jsonl", rows_of("m", cases, run=True, gold="x"))
    rest = rows_of("m", [None] * 6 + [("scored", 0.9), ("malformed", -0.1)], run=False)
    other = write_rows(tmp_path / "b.jsonl", rest + rows_of("full", [("unresolved", 0)] * 8, run=True))
    found = json.loads(mendgym("compare", tested, other, "--json").stdout)
    keys = "tasks", "answered", "unscored", "untested", "rated", "rate", "mean_reward"
    assert figures(found, *keys)[0] == [8, 7, 2, 2, 4, 0.25, pytest.approx(0.3)]
    assert found["pairs"][0]["shared"] == 3
    header, _, row = mendgym("compare", tested, other, env={"COLUMNS": "200"}).stdout.split("\n")[2:5]
    assert header.split() == ["model", "tasks", "unanswered", "unscored", "untested", "reward", "tasks", "resolved"]
    assert row.split()[:7] == ["m", "8", "1", "2", "2", "0.300", "25.0%"]


def test_a_model_without_a_tested_reply_has_no_rate(capsys):
    found = compared(*rows_of("unlucky", [("error", None)] * 2, run=True), *untested("dry", [0.5, 0.5]))
    assert figures(found, "model", "rate", "mean_reward") == [["dry", None, 0.5], ["unlucky", None, None]]
    display.comparison(found)
    said = capsys.readouterr().out
    assert ("No tests were run" in said, "No reply to these tasks was scored" in said) == (True, True)
    assert "resolved" not in said


def test_a_refusal_in_an_older_file_has_failed_only_if_the_file_had_tests(tmp_path):
    rows = [
        rows_of(name, [("malformed", -0.1), last], run=None)
        for name, last in (("tested", ("resolved", 1)), ("dry", ("scored", 1)))
    ]
    files = (write_rows(tmp_path / f"{n}.jsonl", some) for n, some in enumerate(rows))
    found = json.loads(mendgym("compare", *files, "--json").stdout)
    assert figures(found, "model", "rate", "untested") == [["tested", 0.5, 0], ["dry", None, 2]]


def test_score_says_what_each_rate_is_a_share_of_and_leaves_out_unscored_tasks(capsys):
    rows = rows_of("m", [("resolved", 1), ("unresolved", 0), ("error", None)], run=True)
    summary = display.ScoreSummary()
    for row in [*rows, rows[1], rows[1]]:
        summary.add(row)
    summary.show()
    summary.show_models(["t0", "t1", "t2"], were_run=True)
    said = " ".join(capsys.readouterr().out.split())
    assert "share of replies" in said.partition("resolved 1 20.0%")[0]
    assert "tasks resolved" in said.partition("m 3 0 1 0.500 50.0%")[0]
    assert ("resolved 1 20.0%" in said, "m 3 0 1 0.500 50.0%" in said) == (True, True)
    assert ("Unscored replies: 1." in said, "pass@1: 50.0% of 2 tasks" in said) == (True, True)


def test_without_tests_models_are_sorted_and_paired_on_shared_tasks(tmp_path):
    """`picky` answers only the easy tasks, and does worse on each of them."""
    picky = untested("picky", [0.7] * 10)
    thorough = untested("thorough", [0.8] * 10 + [0.1] * 10)
    rows = [row | {"repo": "acme/geo" if row["instance_id"] == "t0" else "acme/maps"} for row in picky + thorough]
    scores = write_rows(tmp_path / "s.jsonl", rows + [rows[-1]] * 5)
    found = json.loads(mendgym("compare", scores, "--json").stdout)
    assert figures(found, "model", "shared", "mean_reward") == [["thorough", 10, 0.8], ["picky", 10, 0.7]]
    assert all(low < mean < high for mean, (low, high) in figures(found, "mean_reward", "reward_interval"))
    assert found["models"][0]["repositories"]["acme/maps"]["shared"] == 9
    (pair,) = found["pairs"]
    assert (pair["measure"], pair["shared"], pair["first_better"], pair["p"]) == ("reward", 10, 10, 2 / 1024)
    assert 0 < pair["interval"][0] < pair["difference"] == pytest.approx(0.1)
    said = " ".join(mendgym("compare", scores).stdout.split())
    for expected in ("mean over 10 shared tasks", "acme/maps picky 9 0.700", "reward is +0.100", "thorough is better"):
        assert expected in said


def test_a_task_counts_once_however_many_replies_it_has():
    found = compared(*untested("m", [1.0, 0.0]), *untested("m", [1.0]) * 8)
    assert figures(found, "mean_reward") == [[0.5]]


def test_models_that_share_no_task_are_not_ranked_together():
    found = compared(*untested("a", [0.1, 0.1]), *untested("b", [None, None, 0.9]), *untested("c", [0.5]))
    assert found["cohorts"] == [["b"], ["c", "a"]]
    assert [(pair["first"], pair["second"]) for pair in found["pairs"]] == [("c", "a")]


def test_many_narrow_wins_do_not_make_the_model_with_the_lower_mean_better():
    found = compared(*untested("narrow", [0.11] * 15 + [0.0] * 2), *untested("wide", [0.1] * 15 + [1.0] * 2))
    assert found["pairs"][0]["verdict"] == "narrow wins more tasks, but its mean is no higher"


@pytest.mark.parametrize("tasks", [5, 30])
def test_the_intervals_of_rewards_hold_the_true_value(tasks):
    rng, trials, holds_mean, holds_gap = random.Random(0), 300, 0, 0
    first, second = (untested(name, [0.0] * tasks) for name in "ab")
    for _ in range(trials):
        found = compared(*(row | {"reward": rng.betavariate(0.5, 1.5)} for row in first + second))
        low, high = next(model for model in found["models"] if model["model"] == "a")["reward_interval"]
        holds_mean += low <= 0.25 <= high
        low, high = found["pairs"][0]["interval"]
        holds_gap += low <= 0 <= high
    assert min(holds_mean, holds_gap) > 0.92 * trials


def test_rewards_of_different_kinds_are_never_ranked_together():
    tested = rows_of("tested", [("unresolved", 0.2)], run=True)
    found = compared(*untested("new", [0.5]), *untested("old", [0.9], reward_version=2), *tested)
    assert (found["cohorts"], found["pairs"]) == ([["tested"], ["old"], ["new"]], [])
    versions, tests = found["warnings"]
    assert (f"version 2 for old; version {REWARD_VERSION} for new, tested" in versions, "with tests" in tests) == (
        True,
        True,
    )
    mixed = compared(*untested("m", [0.5]), *untested("m", [None, 0.9], reward_version=2))
    assert (figures(mixed, "mean_reward"), "The scores of m are mixed" in mixed["warnings"][-1]) == ([[0.5]], True)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_older_scores_are_compared_with_a_warning(tmp_path, flags):
    new = write_rows(tmp_path / "s.jsonl", rows_of("new", [("resolved", 1)], run=True))
    assert "different versions of the reward" in mendgym("compare", OLD_SCORES, new, *flags).stderr
    assert mendgym("compare", OLD_SCORES, *flags).stderr == ""


def test_training_prints_the_held_out_reward_and_cheating(capsys):
    *_, last = (event for event in read_rows(DATA / "formats/train-1/log.jsonl") if event["kind"] == "evaluation")
    train._show(last)
    assert "seeded/reward -0.30, seeded/outcome/cheated 0.25" in capsys.readouterr().err


def on_a_terminal(*arguments, columns):
    reader, writer = pty.openpty()
    termios.tcsetwinsize(writer, (24, columns))
    env = {name: value for name, value in os.environ.items() if name != "COLUMNS"} | {"NO_COLOR": "1"}
    said = b""
    with subprocess.Popen(command(*arguments), stdout=writer, env=env) as process:
        os.close(writer)
        with suppress(OSError):  # Linux ends a terminal's output with EIO
            while chunk := os.read(reader, 4096):
                said += chunk
    os.close(reader)
    assert process.returncode == 0
    return said.decode()


def test_score_keeps_long_names_whole_on_a_terminal_and_in_a_pipe(tmp_path, monkeypatch):
    replies = [
        {"instance_id": task["instance_id"], "model_name_or_path": name, "completion": task["patch"]}
        for task in read_rows(EXAMPLES / "tasks.jsonl")
        for name in (QWEN, LONGER, "short")
    ]
    score = "score", EXAMPLES / "tasks.jsonl", write_rows(tmp_path / "r.jsonl", replies)
    said = on_a_terminal(*score, columns=80)
    assert max(map(len, said.splitlines())) <= 80
    assert (said.split().count(QWEN), said.split().count(LONGER), said.count("1.000 (")) == (1, 1, 3)
    monkeypatch.delenv("COLUMNS", raising=False)
    piped = [line.split()[:5] for line in mendgym(*score).stdout.splitlines()[-3:]]
    assert piped == [[name, "2", "0", "0", "1.000"] for name in (QWEN, LONGER, "short")]


def test_compare_keeps_long_names_and_repositories_whole(tmp_path):
    repos = "scikit-learn-contrib/imbalanced-learn", "acme/geo"
    rows = [row for name in (QWEN, LONGER) for row in rows_of(name, [("resolved", 1)] * 2, run=True)]
    scores = write_rows(tmp_path / "s.jsonl", (row | {"repo": repos[n % 2]} for n, row in enumerate(rows)))
    said = mendgym("compare", scores, env={"COLUMNS": "80"}).stdout
    assert max(map(len, said.splitlines())) <= 80
    assert [said.count(text) for text in (QWEN, LONGER, repos[0], "100.0% (")] == [4, 4, 2, 6]


WORDS = st.text("ab-/.1模", min_size=1, max_size=20)
CELLS = st.lists(WORDS, min_size=1, max_size=3).map(" ".join)


@given(st.lists(st.tuples(CELLS, WORDS, CELLS), max_size=4), st.integers(50, 120), st.booleans())
def test_no_table_breaks_a_word_or_outgrows_its_width(rows, width, numeric):
    lines = table_lines(("name", "size", "about"), rows, width, numeric=numeric, rule="=")
    shown = [word for word in " ".join(lines).split() if set(word) <= set("ab-/.1模")]
    assert shown == " ".join(cell for row in rows for cell in row).split()
    assert all(cell_len(line) <= width for line in lines if line.isascii())
