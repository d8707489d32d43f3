"""Each long command, stopped at seeded points or by a full disk, keeps its rows and resumes to the same result."""

import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from loopback import model_server
from support import EXAMPLES, command, commit, mendgym, needs, read_rows, write_rows

pytestmark = pytest.mark.xdist_group("faults")

FILL = 'mount -t tmpfs -o size=8k none "$0" || exit 99; "$@"; status=$?; cp -r "$0/." "$0.kept"; exit $status'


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


@pytest.mark.parametrize("name", ["score", "validate", "mine", "filter", "solve"])
def test_stopping_and_a_full_disk(jobs, tmp_path, bubblewrap, name):
    arguments, output, grows = jobs[name]

    def into(folder):
        return [*arguments, "-j2", "--resume", "-o", tmp_path / folder / output]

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
        assert wanted.startswith(whole_lines(path))
        for child in psutil.wait_procs(children, timeout=10)[1]:
            with suppress(psutil.NoSuchProcess):
                assert child.status() == psutil.STATUS_ZOMBIE
    mendgym(*into("stopped"))
    assert path.read_bytes() == wanted

    needs(shutil.which("unshare"), "unshare is not installed")
    (tmp_path / "full").mkdir()
    filled = subprocess.run(
        [
            "unshare",
            "-Urm",
            "sh",
            "-c",
            FILL,
            tmp_path / "full",
            *command(*into("full"), "--sandbox", "unisolated" if name in ("validate", "solve") else "bubblewrap"),
        ],
        capture_output=True,
        text=True,
        env={"MENDGYM_CACHE": str(tmp_path / "cache"), "PATH": "/usr/bin:/bin"},
    )
    assert (filled.returncode, "No space left on device" in filled.stderr, "Traceback" in filled.stderr) == (
        1,
        True,
        False,
    ), filled.stderr
    mendgym(*into("full.kept"))
    assert (tmp_path / "full.kept" / grows).read_bytes() == wanted
