"""A real cluster of two nodes on loopback, with usage reporting and cloud look-ups off."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest
from library import make_library
from loopback import model_server
from support import EXAMPLES, bash, command, diff, examples_of, mendgym, read_rows, shell, write_rows

from mendgym import load_tasks

pytestmark = pytest.mark.xdist_group("ray")

# Prints the address, removes the second node when told to, and ends when its input does.
CLUSTER = """
import sys
from ray.cluster_utils import Cluster
node = {"num_cpus": 1, "num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
second = cluster.add_node(**node)
print(cluster.address, flush=True)
for line in sys.stdin:
    cluster.remove_node(second, allow_graceful=False)
    print("removed", flush=True)
cluster.shutdown()
"""


@pytest.fixture(scope="module")
def cluster(bubblewrap):
    with tempfile.TemporaryDirectory() as home:  # short, for Ray's sockets
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        env = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        with subprocess.Popen(
            [sys.executable, "-c", CLUSTER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | env,
        ) as process:
            process.address = process.stdout.readline().strip()
            assert process.address.startswith("127.0.0.1:")
            process.env = env | {"RAY_ADDRESS": process.address}
            yield process


def answer(request):
    tried = len(request["messages"]) > 1
    return (
        next(task.gold for task in load_tasks(EXAMPLES / "tasks.jsonl") if task.statement in request["text"])
        if tried
        else "No idea."
    )


def steady(rows):
    """Without what differs between any two runs: timings in the output, and the order in which tasks interleave."""
    return [row | {"output": ""} for row in sorted(rows, key=lambda row: row["instance_id"] if "kind" in row else "")]


def test_inject_gives_what_one_machine_gives(cluster, tmp_path):
    make_library(tmp_path / "stock")
    arguments = "inject", tmp_path / "stock", "--limit", 16, "--python", sys.executable
    mendgym(*arguments, "-o", tmp_path / "here.jsonl")
    mendgym(*arguments, "-o", tmp_path / "there.jsonl", "--ray", cluster.address, env=cluster.env)
    assert len(read_rows(tmp_path / "here.jsonl")) == 16
    assert read_rows(tmp_path / "there.jsonl") == read_rows(tmp_path / "here.jsonl")


def test_the_examples_give_what_one_machine_gives_and_either_resumes_the_other(cluster, tmp_path):
    (script,) = examples_of("docs/integrations/ray.md", "sh")
    alone = script.replace('--ray "$RAY_ADDRESS"', "")
    with model_server(answer) as server:
        env = cluster.env | {"URL": server.url}
        shell(script, tmp_path, env)
        shell(alone.replace("out/", "local/"), tmp_path, env)
        asked = len(server.requests)
        for name in ("scores.jsonl", "valid.jsonl", "run/log.jsonl"):  # as a kill would leave them
            lines = (tmp_path / "local" / name).read_text().splitlines(keepends=True)
            (tmp_path / "half" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "half" / name).write_text("".join(lines[:-1]) + lines[-1][:30])
        shell(script.replace("-o out/run", "-o half/run").replace("-o out/", "--resume -o half/"), tmp_path, env)
        assert len(server.requests) == asked
    for name in ("scores.jsonl", "valid.jsonl", "run/predictions.jsonl", "run/log.jsonl"):
        spread, local, resumed = (steady(read_rows(tmp_path / folder / name)) for folder in ("out", "local", "half"))
        assert spread == local == resumed != []


def test_agents_give_what_one_machine_gives(cluster, tmp_path):
    def agent(request):
        return bash("submit") if len(request["messages"]) > 3 else answer(request)

    with model_server(agent) as server:
        flags = "--agent", "--protocol", "text", "--no-test-generation", "--base-url", server.url
        for name, where in (("spread", ["--ray", cluster.address]), ("local", [])):
            mendgym("solve", EXAMPLES / "tasks.jsonl", "-o", tmp_path / name, *flags, *where, env=cluster.env)
    spread, local = (steady(read_rows(tmp_path / name / "log.jsonl")) for name in ("spread", "local"))
    assert spread == local
    assert sum(event["kind"] == "turn" for event in spread) == 6


def test_similarity_goes_in_batches_and_keeps_its_order(cluster, tmp_path):
    replies = write_rows(
        tmp_path / "replies.jsonl",
        [*read_rows(EXAMPLES / "replies.jsonl"), {"instance_id": "absent", "completion": ""}] * 30,
    )
    for name, where in (("spread", ["--ray", cluster.address]), ("local", ["-j1"])):
        mendgym("score", EXAMPLES / "tasks.jsonl", replies, "-o", tmp_path / name, *where, env=cluster.env, status=2)
    assert (tmp_path / "spread").read_bytes() == (tmp_path / "local").read_bytes()


def test_a_limit_ends_the_run_while_calls_are_under_way(cluster, tmp_path):
    tasks = write_rows(
        tmp_path / "t.jsonl", (read_rows(EXAMPLES / "tasks.jsonl")[0] | {"instance_id": f"t{n}"} for n in range(9))
    )
    mendgym(
        "validate",
        tasks,
        "--limit",
        1,
        "--ray",
        cluster.address,
        "--ray-actors",
        5,
        "-o",
        tmp_path / "v.jsonl",
        env=cluster.env,
        timeout=200,
    )
    assert [row["instance_id"] for row in read_rows(tmp_path / "v.jsonl")] == ["t0"]


@pytest.mark.long
def test_losing_a_worker_and_then_a_node_loses_and_duplicates_no_row(cluster, tmp_path):
    def patch(value):
        return diff({"m.py": "x = -1\n"}, {"m.py": f"x = {value}\n"})

    test = "import time, m\n\n\ndef test_even():\n    time.sleep(0.5)\n    assert m.x % 2 == 0\n"
    task = {
        "instance_id": "t",
        "files": {"m.py": "x = -1\n"},
        "patch": patch(0),
        "test_patch": diff({}, {"test_m.py": test}),
        "FAIL_TO_PASS": ["test_m.py::test_even"],
    }
    replies = [{"instance_id": "t", "model_name_or_path": str(n), "completion": patch(n)} for n in range(36)]
    files, output = (
        (write_rows(tmp_path / "t.jsonl", [task]), write_rows(tmp_path / "r.jsonl", replies)),
        tmp_path / "scores.jsonl",
    )

    def wait_for(rows):
        while not output.exists() or output.read_bytes().count(b"\n") < rows:
            assert run.poll() is None
            time.sleep(0.05)

    with subprocess.Popen(
        command("score", *files, "--run", "--ray", cluster.address, "-o", output), env=os.environ | cluster.env
    ) as run:
        wait_for(6)
        actors = [
            child
            for child in psutil.Process(cluster.pid).children(recursive=True)
            if child.name().startswith("ray::_Actor")
        ]
        assert len({actor.ppid() for actor in actors}) == 2  # one on each node
        sandboxes = [child for actor in actors for child in actor.children()]
        os.kill(actors[0].pid, signal.SIGKILL)
        wait_for(18)
        print(file=cluster.stdin, flush=True)
        assert cluster.stdout.readline() == "removed\n"
        assert run.poll() is None
    assert run.returncode == 0
    assert [(row["model_name_or_path"], row["outcome"]) for row in read_rows(output)] == [
        (str(n), "unresolved" if n % 2 else "resolved") for n in range(36)
    ]
    assert sandboxes
    assert [
        child for child in psutil.wait_procs(sandboxes, timeout=20)[1] if child.status() != psutil.STATUS_ZOMBIE
    ] == []


def test_what_cannot_be_spread_is_refused(tmp_path):
    tasks = EXAMPLES / "tasks.jsonl"
    assert "running cluster" in mendgym("score", tasks, "--gold", "--ray", "local", status=2).stderr
    assert "needs --base-url" in mendgym("solve", tasks, "-o", tmp_path, "--ray", "127.0.0.1:1", status=2).stderr
