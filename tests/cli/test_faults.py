"""Each long command, stopped at seeded points or by a full disk, keeps its rows and resumes to the same result."""

import random
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from loopback import model_server
from support import EXAMPLES, command, commit, mendgym, on_a_small_disk, read_rows, write_rows

pytestmark = pytest.mark.xdist_group("faults")


def answer(request):
    time.sleep(0.05)
    return read_rows(EXAMPLES / "replies.jsonl")[0]["completion"]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """Each command's arguments, with what it takes for its output, and the file that grows there."""
    folder, median = tmp_path_factory.mktemp("faults"), read_rows(EXAMPLES / "tasks.jsonl")[0]
    few, many = (
        write_rows(folder / f"{count}.jsonl", (median | {"instance_id": f"t{n}"} for n in range(count)))
        for count in (10, 40)
    )
    replies = write_rows(folder / "replies.jsonl", read_rows(EXAMPLES / "replies.jsonl") * 600)
    for n in range(150):
        commit(folder / "repo", {"m.py": f"def f():\n    return {n}\n"}, f"Return {n}")
    with model_server(answer) as server:
        model = ["--base-url", server.url]
        yield {
            "score": (["score", EXAMPLES / "tasks.jsonl", replies], "rows.jsonl", "rows.jsonl"),
            "validate": (["validate", few, "--repeats", 1], "rows.jsonl", "rows.jsonl"),
            "mine": (["mine", folder / "repo", "--python", sys.executable], "rows.jsonl", "rows.jsonl"),
            "filter": (["filter", many, "-k", 1, "--max-rate", 1, *model], "rows.jsonl", "rows.jsonl"),
            "solve": (["solve", many, "--no-test-generation", *model], "", "predictions.jsonl"),
        }


def whole_lines(path):
    return path.read_bytes().rpartition(b"\n")[0] if path.exists() else b""


@pytest.mark.parametrize("name", ["score", pytest.param("validate", marks=pytest.mark.long), "mine", "filter", "solve"])
def test_stopping_and_a_full_disk(jobs, tmp_path, bubblewrap, name):
    arguments, output, grows = jobs[name]
    resuming = [] if name == "solve" else ["--resume"]

    def into(folder):
        return [*arguments, "-j2", *resuming, "-o", tmp_path / folder / output]

    mendgym(*into("whole"))
    wanted, path = (tmp_path / "whole" / grows).read_bytes(), tmp_path / "stopped" / grows
    for how, share in zip(
        (signal.SIGKILL, signal.SIGINT), sorted(random.Random(name).sample(range(1, 50), 2)), strict=True
    ):
        with psutil.Popen(
            command(*into("stopped")), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            size = max(len(whole_lines(path)) + 1, len(wanted) * share // 100)
            while len(whole_lines(path)) < size and process.poll() is None:
                time.sleep(0.005)
            children = process.children(recursive=True)
            process.send_signal(how)
            assert "Traceback" not in process.stderr.read()
        assert {*whole_lines(path).splitlines()} <= {*wanted.splitlines()}
        for child in psutil.wait_procs(children, timeout=10)[1]:
            with suppress(psutil.NoSuchProcess):
                assert child.status() == psutil.STATUS_ZOMBIE
    mendgym(*into("stopped"))
    assert path.read_bytes() == wanted

    sandbox = "unisolated" if name in ("validate", "solve") else "bubblewrap"
    on_a_small_disk(tmp_path / "full", "8k", *into("full"), "--sandbox", sandbox, cache=tmp_path / "cache")
    mendgym(*into("full.kept"))
    assert (tmp_path / "full.kept" / grows).read_bytes() == wanted


@pytest.mark.parametrize(
    "arguments", [["prompt"], ["split", "--test-repo", "r0"], ["export", "--to", "hf"]], ids=lambda a: a[0]
)
def test_a_command_that_cannot_resume_writes_all_or_nothing(tmp_path, arguments):
    median = read_rows(EXAMPLES / "tasks.jsonl")[0]
    rows = [
        median
        | {"instance_id": f"t{n}", "repo": f"r{n % 2}", "problem_statement": random.Random(n).randbytes(500).hex()}
        for n in range(40)
    ]
    good, bad = (
        write_rows(tmp_path / "good.jsonl", rows),
        write_rows(tmp_path / "bad.jsonl", [*rows, {"instance_id": "no gold"}]),
    )
    kept = on_a_small_disk(
        tmp_path / "full", "8k", *arguments, good, "-o", tmp_path / "full/out", cache=tmp_path / "cache"
    )
    assert not [path for path in kept.rglob("*") if path.is_file()]

    def written():
        return {path: path.read_bytes() for path in (tmp_path / "old").rglob("*") if path.is_file()}

    mendgym(*arguments, good, "-o", tmp_path / "old/out")
    before = written()
    assert "line 41" in mendgym(*arguments, bad, "-o", tmp_path / "old/out", "--overwrite", status=2).stderr
    assert written() == before


@pytest.mark.parametrize(("name", "advice"), [("score", "go on with --resume"), ("solve", "a run in the same folder")])
def test_a_full_disk_says_how_this_command_goes_on(jobs, tmp_path, name, advice):
    arguments, output, _ = jobs[name]
    (tmp_path / (output or "log.jsonl")).symlink_to("/dev/full")
    assert advice in mendgym(*arguments, "-o", tmp_path / output, status=1).stderr


def test_prompts_can_go_to_a_pipe_and_through_a_link(tmp_path):
    (tmp_path / "link.jsonl").symlink_to("real.jsonl")
    mendgym("prompt", EXAMPLES / "tasks.jsonl", "-o", tmp_path / "link.jsonl")
    assert mendgym("prompt", EXAMPLES / "tasks.jsonl", "-o", "/dev/stdout").stdout.startswith(
        (tmp_path / "real.jsonl").read_text()
    )
