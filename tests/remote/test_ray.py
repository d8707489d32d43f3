"""A real cluster on loopback, with usage reporting and cloud look-ups off. No node sees another's cache, or our files."""

import json
import os
import subprocess
import sys

import pytest
from elsewhere import episode, ray_cluster
from library import make_library
from loopback import in_turn, model_server
from support import EXAMPLES, ROOT, bash, examples_of, mendgym, read_rows, shell, write_rows

from mendgym import Grader, load_tasks
from mendgym.sources.taskfile import task_to_row

pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module")
def cluster(private, bubblewrap):
    with ray_cluster(private) as cluster:
        yield cluster


def driving(cluster, script, *arguments):
    """A process of its own, since it can join only one cluster."""
    env = os.environ | cluster.env | {"PYTHONPATH": str(ROOT / "tests"), "HF_HUB_DISABLE_TELEMETRY": "1"}
    return subprocess.Popen(
        [sys.executable, "-c", script, *map(str, arguments)], stdout=subprocess.PIPE, text=True, env=env
    )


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


@pytest.mark.long
def test_inject_gives_what_one_machine_gives(cluster, private, tmp_path):
    make_library(private / "library")
    arguments = "inject", private / "library", "--limit", 16, "--python", sys.executable
    mendgym(*arguments, "-o", tmp_path / "here.jsonl")
    mendgym(*arguments, "-o", tmp_path / "there.jsonl", "--ray", cluster.address, env=cluster.env)
    assert len(read_rows(tmp_path / "here.jsonl")) == 16
    assert read_rows(tmp_path / "there.jsonl") == read_rows(tmp_path / "here.jsonl")


@pytest.mark.long
def test_the_examples_give_what_one_machine_gives_and_either_resumes_the_other(cluster, tmp_path):
    (script,) = examples_of("docs/integrations/ray.md", "sh")
    alone = script.replace('--remote "$RAY_ADDRESS"', "")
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


@pytest.mark.long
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


@pytest.mark.long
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


TRAIN = """
import json, sys, trl, mendgym
from pathlib import Path
from mendgym.integrations.trl import Reward, dataset
from tiny import tiny_model
tasks, address, folder = sys.argv[1:]
model = tiny_model(Path(folder), [next(mendgym.load_tasks(tasks)).gold, "No idea."])
remote, local, pairs = Reward(run=True, remote=address), Reward(run=True), []
def reward(**batch):
    rewards = remote(**batch)
    pairs.extend(zip(rewards, local(**batch)))
    return rewards
small = dict(use_cpu=True, bf16=False, report_to=[], max_steps=2, max_completion_length=4, save_strategy="no")
arguments = trl.GRPOConfig(folder, num_generations=8, per_device_train_batch_size=8, **small)
trl.GRPOTrainer(str(model), reward_funcs=reward, train_dataset=dataset(tasks), args=arguments).train()
print(json.dumps(pairs))
"""


def test_trl_gets_the_local_rewards(cluster, mounting, tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [task_to_row(mounting)])
    with driving(cluster, TRAIN, tasks, cluster.address, tmp_path / "model") as driver:
        remote, local = zip(*json.loads(driver.stdout.readlines()[-1]), strict=True)
    assert (remote, len(remote), 1 in remote, None in remote) == (local, 16, True, False)


EPISODES = """
import json, sys, threading, mendgym
from concurrent.futures import ThreadPoolExecutor
from elsewhere import steady
task, all_open = next(mendgym.load_tasks(sys.argv[1])), threading.Barrier(64)
def play(number):
    with grader.workspace(task) as workspace:
        all_open.wait(200)
        workspace.run(f"sed -i 's/a - b/a + b + {number % 2}  # {number % 4}/' calc.py")
        return steady(workspace.grade()).to_row()
with mendgym.connect(sys.argv[2]) as grader, ThreadPoolExecutor(64) as pool:
    print(json.dumps([*pool.map(play, range(64))]))
"""


@pytest.mark.long
def test_64_episodes_at_once_get_the_local_verdicts_and_each_node_was_sent_the_task_once(cluster, task, tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [task_to_row(task)])
    with driving(cluster, EPISODES, tasks, cluster.address) as driver, Grader() as grader:
        local = [json.loads(json.dumps(episode(grader, task, number).to_row())) for number in range(4)]
        assert json.loads(driver.stdout.read()) == local * 16
    assert [row["outcome"] for row in local] == ["resolved", "unresolved"] * 2
    for cache in cluster.caches:
        assert [path.read_text().count(task.base_commit) for path in cache.glob("clones/*/whole")].count(1) == 1


HARNESS = """
import sys, mendgym, till
task, endpoint = next(mendgym.load_tasks(sys.argv[1])), mendgym.Endpoint(sys.argv[3])
with mendgym.connect(sys.argv[2]) as grader:
    print(mendgym.run_harness(task, till.harness_of(till.LOOP), endpoint, grader=grader)[0].outcome)
"""


@pytest.mark.long
def test_a_harness_runs_on_a_node(cluster, task, tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [task_to_row(task)])
    with (
        model_server(in_turn("sed -i 's/a - b/a + b/' calc.py", "done")) as model,
        driving(cluster, HARNESS, tasks, cluster.address, model.url) as driver,
    ):
        assert driver.stdout.read() == "resolved\n"


WARM = """
import sys, mendgym
task = next(mendgym.load_tasks(sys.argv[1]))
with mendgym.connect(sys.argv[2]) as grader:
    for _ in range(4):
        with grader.workspace(task) as workspace:
            print(workspace.run("stat -c %i calc.py").output, end="")
"""


def test_a_task_goes_back_to_the_node_that_has_it(cluster, task, tmp_path):
    tasks = write_rows(tmp_path / "tasks.jsonl", [task_to_row(task)])
    with driving(cluster, WARM, tasks, cluster.address) as driver:
        inodes = driver.stdout.read().split()
    assert inodes == inodes[:1] * 4 != []


LOSING = """
import sys, mendgym
from concurrent.futures import ThreadPoolExecutor
from elsewhere import adding
task = next(mendgym.load_tasks(sys.argv[1]))
with mendgym.connect(sys.argv[2]) as grader, ThreadPoolExecutor(4) as pool:
    workspaces = [grader.workspace(task) for _ in range(2)]
    for workspace in workspaces:
        workspace.run("sed -i 's/a - b/b + a/' calc.py")
    for verdict in pool.map(lambda n: grader.grade(task, adding(f"a + b + {n} % 2")), range(24)):
        print(verdict.outcome, flush=True)
    print(*sorted(str(workspace.grade().reward) for workspace in workspaces))
"""


def test_killing_a_node_in_the_middle_gives_no_wrong_reward(cluster, task, tmp_path):
    """It must come last. A reply is graded again elsewhere, and a workspace is lost with its node."""
    tasks = write_rows(tmp_path / "tasks.jsonl", [task_to_row(task)])
    with driving(cluster, LOSING, tasks, cluster.address) as driver:
        outcomes = [driver.stdout.readline().strip() for _ in range(5)]
        cluster.kill_second()
        *outcomes, rewards = outcomes + driver.stdout.read().splitlines()
    assert (outcomes, rewards) == (["resolved", "unresolved"] * 12, "1.0 None")


def test_no_cluster_is_started():
    assert (
        "running cluster"
        in mendgym("score", EXAMPLES / "tasks.jsonl", "--gold", "--run", "--ray", "local", status=2).stderr
    )
