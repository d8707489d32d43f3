import json
import sys
import tomllib
from itertools import cycle

import pytest
from library import BROKEN_CLAMP, CLAMP_FIX, make_library
from loopback import model_server
from support import EXAMPLES, ROOT, bash, examples_of, read_rows, shell, write_rows

from mendgym import load_tasks

REPAIR, DRIFT = examples_of("docs/integrations/verifiers.md", "sh")


def evaluate(script, answer, folder):
    with model_server(answer) as server:
        shell(
            script,
            folder,
            {"MODEL": "scripted", "URL": server.url, "OPENAI_API_KEY": "none", "PRIME_RUNS_MODE": "disabled"},
        )
    (path,) = folder.glob("out/*/*/traces.jsonl")
    return read_rows(path)


def test_repair_rollouts_earn_the_rewards_of_the_command(scored, tmp_path):
    tasks = list(load_tasks(EXAMPLES / "tasks.jsonl"))
    first = {task.id: [row for row in scored[True] if row["instance_id"] == task.id][:3] for task in tasks}
    answers = {
        name: [
            *(row["completion"] for row in rows[1:]),
            {"message": {"content": rows[0]["completion"]}, "finish_reason": "length"},
        ]
        for name, rows in first.items()
    }
    episodes = evaluate(
        REPAIR.replace("-r 2", "-r 3"),
        lambda request: answers[next(t.id for t in tasks if t.statement in request["text"])].pop(),
        tmp_path,
    )
    assert [episode["ok"] for episode in episodes] == [True] * 6
    found = [
        (e["task"]["data"]["id"], t["info"]["outcome"], t["rewards"]["mendgym"]["score"])
        for e in episodes
        for t in e["traces"]
    ]
    wanted = [(name, row["outcome"], row["reward"]) for name, rows in first.items() for row in rows[1:]]
    assert sorted(found) == sorted(wanted + [(name, "truncated", -0.1) for name in first])
    assert "test_median_even" not in json.dumps(episodes)


@pytest.mark.parametrize(
    "limit", ["--env.taskset.task.turns 2", pytest.param("--env.agent.max-turns 2", marks=pytest.mark.long)]
)
def test_an_agent_that_uses_up_its_turns_is_graded_on_its_files(tmp_path, bubblewrap, limit):
    (script,) = examples_of("docs/integrations/agents.md", "sh")

    def model(request):
        fixes = "Small statistics" in request["text"]
        return (EXAMPLES / "reply.md").read_text() if fixes else bash("head -1 *.py")

    episodes = evaluate(script.replace("--env.taskset.task.turns 40", limit), model, tmp_path)
    assert sorted(
        (e["ok"], t["info"]["outcome"], t["rewards"]["mendgym"]["score"], t["metrics"]["turns"])
        for e in episodes
        for t in e["traces"]
    ) == [(True, "abstained", 0, 2), (True, "resolved", 1, 2)]


def test_an_unscored_rollout_is_not_ok(tmp_path):
    write_rows(tmp_path / "untested.jsonl", [read_rows(EXAMPLES / "tasks.jsonl")[0] | {"FAIL_TO_PASS": []}])
    (episode,) = evaluate(
        REPAIR.replace("examples/tasks", "untested").replace("-n 2 -r 2", "-n 1 -r 1"),
        lambda request: "No idea.",
        tmp_path,
    )
    assert not episode["ok"]
    assert "no FAIL_TO_PASS" in json.dumps(episode)


@pytest.mark.parametrize(
    ("side", "old", "new"),
    [("script", "fit", "train"), pytest.param("library", "train", "fit", marks=pytest.mark.long)],
)
def test_the_generator_is_paid_by_the_repairs(tmp_path, bubblewrap, side, old, new):
    proposal = {"primitive_type": "RenameApiCall", "params": {"old_name": "train", "new_name": "fit"}}
    proposals, repairs = [json.dumps(proposal), "{"], cycle([f"@@\n-trainer.{old}()\n+trainer.{new}()\n", "No idea."])
    script = DRIFT.replace("-n 1", f"--select.include.ids 'sft_text api_drift' --env.taskset.side {side}")
    episodes = evaluate(
        script, lambda request: proposals.pop() if "primitive_type" in request["text"] else next(repairs), tmp_path
    )
    assert [episode["ok"] for episode in episodes] == [True, True]
    invalid, valid = sorted(
        (
            sorted((t["agent"]["name"], t["info"]["outcome"], t["rewards"]["mendgym"]["score"]) for t in e["traces"])
            for e in episodes
        ),
        key=len,
    )
    assert invalid == [("drift", "malformed", -1)]
    assert valid == [
        ("drift", "valid", pytest.approx(0.75, abs=0.25)),
        ("repair", "malformed", -0.1),
        ("repair", "resolved", 1),
    ]


def test_the_prime_rl_source_loads(monkeypatch):
    from verifiers.v1.utils.loaders import load_environment, resolve_env_config

    monkeypatch.chdir(ROOT)
    orchestrator = tomllib.loads((EXAMPLES / "prime-rl.toml").read_text())["orchestrator"]
    (source,) = orchestrator["train"]["source"]
    tasks = list(load_environment(resolve_env_config(source["env"])).taskset)
    assert [(task.key, task.config.run) for task in tasks] == [("median", True), ("retry", True)]
    assert "id" in type(tasks[0].data).__annotations__, "the verifiers that prime-rl pins has no such field"
    assert orchestrator["renderer"] == {"name": "default"}


def test_the_generator_breaks_a_repository_between_real_tasks(tmp_path, bubblewrap):
    make_library(tmp_path / "stock")
    name, repairs = "stock stock/numbers.py::clamp condition", cycle([CLAMP_FIX, "No idea."])
    options = (
        """--env.taskset.repos '["stock"]' --env.taskset.real-tasks examples/tasks.jsonl --env.taskset.real-share 0.5"""
    )
    options += """ --env.taskset.clones '["stock"]' --env.taskset.task.mount '["stock"]'"""
    ids = " ".join(f"'{one}'" for one in (name, *(f"{real} after {name} 0" for real in ("median", "retry"))))
    script = DRIFT.replace("-n 1", f"--select.include.ids {ids} {options} --env.taskset.task.python {sys.executable}")
    episodes = evaluate(
        script, lambda request: BROKEN_CLAMP if "Write a bug" in request["text"] else next(repairs), tmp_path
    )
    played = {tuple(sorted((t["agent"]["name"], t["info"]["outcome"]) for t in e["traces"])) for e in episodes}
    assert all(episode["ok"] for episode in episodes)
    assert {tuple(role for role, _ in traces) for traces in played} == {
        ("drift", "repair", "repair"),
        ("repair", "repair"),
    }
    assert any({("drift", "valid"), ("repair", "resolved")} <= {*traces} for traces in played)
