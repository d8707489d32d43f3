"""Whole runs of the tiny model, paid by similarity."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import DATA, diff, mendgym, on_a_small_disk, read_rows, write_rows
from transformers import TrainerCallback
from transformers.integrations.integration_utils import INTEGRATION_TO_CALLBACK

from mendgym import DataError, MendgymError, load_tasks, score_baseline
from mendgym.train.config import load_config
from mendgym.train.log import TrainingLog, started_with
from mendgym.train.metrics import warnings
from mendgym.train.run import train
from mendgym.verdict import REWARD_VERSION

ADAPTER = "adapters/repair/adapter_model.safetensors"


def run(path, folder, on_event=lambda event: None):
    train(load_config(path, (), started_with(folder)), folder, 1, on_event)
    return read_rows(folder / "log.jsonl")


def series(log, kind, name):
    return [event["metrics"][name] for event in log if event["kind"] == kind]


def timeless(log):
    return [e | {"metrics": {k: v for k, v in e.get("metrics", {}).items() if "seconds" not in k}} for e in log[1:]]


@pytest.mark.parametrize("shuffled", [False, True])
def test_it_learns_from_true_rewards_only(configure, tmp_path, shuffled):
    log = run(configure(rounds=12, shuffle_rewards=shuffled, evaluation__every=100), tmp_path / "run")
    rewards = series(log, "round", "repair/reward")
    assert rewards[0] < 0.5
    assert (sum(rewards[-3:]) / 3 > 0.7) is not shuffled


def test_a_warm_start_teaches_the_gold_and_the_adapter_serves_the_solver(configure, model, tmp_path):
    changes = {"warm_start__repair": 5, "warm_start__epochs": 8, "warm_start__learning_rate": 0.02}
    log = run(configure(rounds=0, **changes), tmp_path / "run")
    assert [event["stage"] for event in log if event["kind"] == "evaluation"] == ["base", "warm_start"]
    assert series(log, "evaluation", "held/similarity") == [0, 1]
    plain = shutil.copytree(model, tmp_path / "plain")  # whose replies are not also stop tokens
    (plain / "generation_config.json").write_text('{"eos_token_id": 1}')
    options = [
        "--model",
        plain,
        "--adapter",
        tmp_path / "run/adapters/repair",
        "--no-test-generation",
        "--temperature",
        "0",
        "--reply-tokens",
        "6",
    ]
    mendgym("solve", tmp_path / "held.jsonl", "-o", tmp_path / "solved", *options)
    assert all("+    return x + 1" in row["model_patch"] for row in read_rows(tmp_path / "solved/predictions.jsonl"))


def test_a_warm_start_from_exported_episodes(configure, tmp_path):
    answer = [{"role": "assistant", "content": "No idea."}]
    write_rows(
        tmp_path / "sft.jsonl",
        [{"mendgym_sft": 1, "prompt": [{"role": "user", "content": "a b c"}], "completion": answer}],
    )
    changes = {"warm_start__episodes": ["sft.jsonl"], "warm_start__epochs": 10, "warm_start__learning_rate": 0.02}
    log = run(configure(rounds=0, **changes), tmp_path / "run")
    assert {
        s["reply"] for e in log if (e["kind"], e.get("stage")) == ("group", "warm_start") for s in e["samples"]
    } == {"No idea."}


def test_a_run_can_start_from_anothers_adapters(configure, tmp_path):
    run(configure(), tmp_path / "first")
    run(configure(rounds=0, seed=5, warm_start__adapters="first/adapters"), tmp_path / "second")
    assert (tmp_path / "second" / ADAPTER).read_bytes() == (tmp_path / "first" / ADAPTER).read_bytes()


@pytest.mark.parametrize("baseline", ["swe-rl", "prime-rl"])
def test_a_published_reward_can_be_trained_on_while_tests_judge_the_result(configure, tmp_path, bubblewrap, baseline):
    tests = {
        "test_patch": diff({}, {"test_m.py": "import m\ndef test_f():\n    assert m.f(1) == 2\n"}),
        "FAIL_TO_PASS": ["test_m.py::test_f"],
    }
    for name in ("tasks.jsonl", "held.jsonl"):
        write_rows(tmp_path / name, [row | tests for row in read_rows(tmp_path / name)])
    path = configure(
        rounds=1,
        repair__reward=baseline,
        evaluation__run_tests=True,
        warm_start__repair=2,
        warm_start__epochs=10,
        warm_start__learning_rate=0.02,
    )
    log = run(path, tmp_path / "run")
    (figures,) = (event["metrics"] for event in log if event["kind"] == "round")
    assert "repair/resolved" not in figures
    assert figures["repair/applied"] == figures["repair/outcome/scored"]
    groups = [event for event in log if event["kind"] == "group"]
    task = next(load_tasks(tmp_path / "tasks.jsonl"))
    trained = [sample for group in groups if group["stage"] == "training" for sample in group["samples"]]
    assert [s["reward"] for s in trained] == [score_baseline(baseline, task, s["reply"]).reward for s in trained]
    assert {s["outcome"] for group in groups if group["stage"] == "grpo" for s in group["samples"]} == {"resolved"}


class StopError(Exception):
    pass


@pytest.mark.parametrize(("kind", "number"), [("warm_start", 0), ("group", 2), ("evaluation", 2), ("round", 3)])
def test_a_stopped_run_resumes_to_the_same_result(configure, tmp_path, bubblewrap, kind, number):
    def stop(event):
        if (event["kind"], event.get("round")) == (kind, number):
            raise StopError

    path = configure(warm_start__repair=2, repair__retry_share=0.34)
    whole = run(path, tmp_path / "whole")
    with pytest.raises(StopError):
        run(path, tmp_path / "parts", stop)
    assert timeless(run(path, tmp_path / "parts")) == timeless(whole)
    assert (tmp_path / "parts" / ADAPTER).read_bytes() == (tmp_path / "whole" / ADAPTER).read_bytes()
    assert sorted(os.listdir(tmp_path / "parts/checkpoints")) == ["round-00002", "round-00003"]
    retry = next(event for event in whole if event.get("source") == "retry")
    assert [message["role"] for message in retry["messages"]] == ["user", "assistant", "user"]
    assert retry["messages"][-1]["content"].startswith("Attempt 1: ")


def test_a_run_that_fills_its_disk_resumes_to_the_same_result(configure, tmp_path):
    path = configure()
    kept = on_a_small_disk(tmp_path / "full", "512k", "train", path, "-o", tmp_path / "full", cache=tmp_path / "cache")
    assert (kept / "checkpoints/round-00001").exists()
    assert timeless(run(path, kept)) == timeless(run(path, tmp_path / "whole"))
    assert (kept / ADAPTER).read_bytes() == (tmp_path / "whole" / ADAPTER).read_bytes()


def test_a_run_goes_on_with_more_rounds_but_not_with_other_settings_or_tasks(configure, tmp_path):
    folder = tmp_path / "run"
    run(configure(rounds=1), folder)
    log = run(configure(rounds=2), folder)
    assert [event["round"] for event in log if event["kind"] == "round"] == [1, 2]
    with pytest.raises(DataError, match=r"another repair.groups \(3\)"):
        run(configure(repair__groups=2), folder)
    write_rows(tmp_path / "tasks.jsonl", read_rows(tmp_path / "tasks.jsonl")[1:])
    with pytest.raises(DataError, match="other tasks"):
        run(configure(), folder)
    assert read_rows(folder / "log.jsonl") == log


def test_nothing_is_lost_to_a_mistaken_folder(configure, tmp_path):
    folder = tmp_path / "run"
    held = TrainingLog(folder, print)
    with pytest.raises(DataError, match="in use"):
        run(configure(), folder)
    held.close()
    solver_log = write_rows(folder / "log.jsonl", [{"mendgym_run": 1}])
    with pytest.raises(DataError, match="line 1: not a training log"):
        run(configure(), folder)
    assert read_rows(solver_log) == [{"mendgym_run": 1}]
    solver_log.unlink()
    run(configure(rounds=1), folder)
    shutil.rmtree(folder / "checkpoints")
    with pytest.raises(DataError, match="holds adapters but no checkpoint"):
        run(configure(), folder)


def test_too_many_unscored_samples_stop_the_run_before_the_step(configure, tmp_path, monkeypatch):
    monkeypatch.setattr("mendgym.grade.grader.score_changes", lambda *_, **__: 1 / 0)
    with pytest.raises(MendgymError, match=r"round 1: \d+ of 24 samples could not be scored.*ZeroDivisionError"):
        run(configure(repair__refills=0), tmp_path / "run")
    assert os.listdir(tmp_path / "run/checkpoints") == ["round-00000"]


def test_figures_reach_the_loggers_of_report_to(configure, tmp_path, monkeypatch):
    seen = []

    class Logger(TrainerCallback):
        def on_log(self, args, state, control, logs, **_):
            seen.append((state.global_step, logs))

    monkeypatch.setitem(INTEGRATION_TO_CALLBACK, "clearml", Logger)
    run(configure(rounds=1, trl__report_to=["clearml"]), tmp_path / "run")
    log = run(configure(rounds=2, trl__report_to=["clearml"]), tmp_path / "run")
    assert [(step, logs["repair/reward"]) for step, logs in seen if "round" in logs] == [
        *enumerate(series(log, "round", "repair/reward"), 1)
    ]
    assert {"repair/grad_norm", "repair/entropy", "repair/no_signal", "eval_held/applied"} <= {
        name for _, logs in seen for name in logs
    }


def test_a_collapse_is_reported_once():
    history = [{"drift/commonest": 0.3}, *[{"drift/commonest": 1.0}] * 8]
    said = [(count, message) for count in range(1, 10) for message in warnings(history[:count])]
    assert said == [(6, "For 5 rounds, the generator has collapsed to one proposal.")]


def test_two_processes_take_the_same_supervised_steps_as_one_then_learn_and_exit_cleanly(configure, tmp_path):
    path = configure(
        rounds=10, keep_checkpoints=20, warm_start__repair=4, warm_start__batch_size=2, evaluation__every=100
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    done = subprocess.run(
        [*launch, Path(__file__).with_name("watched_exit.py"), "train", path, "-o", tmp_path / "two"],
        capture_output=True,
        text=True,
        timeout=400,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.count("The adapters are in") == 1
    assert sum(series(read_rows(tmp_path / "two/log.jsonl"), "round", "repair/reward")[-3:]) / 3 > 0.7
    run(configure(rounds=0, warm_start__repair=4, warm_start__batch_size=2), tmp_path / "one")
    one, two = (
        load_file(tmp_path / name / "checkpoints/round-00000/repair/adapter_model.safetensors")
        for name in ("one", "two")
    )
    assert max(weight.abs().max() for name, weight in one.items() if "lora_B" in name) > 1e-4
    assert all((one[name] - two[name]).abs().max() < 1e-5 for name in one)


def test_a_version_1_checkpoint_resumes(model, tmp_path, monkeypatch):
    folder = shutil.copytree(DATA / "formats/checkpoint-1", tmp_path / "run")
    stored = read_rows(folder / "log.jsonl")
    shutil.copytree(model, tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    log = run(folder / "run.toml", folder)
    assert (log[: len(stored)], log[-1]["round"]) == (stored, 2)
    before, after = (load_file(folder / f"checkpoints/round-0000{n}/repair/adapter_model.safetensors") for n in (1, 2))
    assert all(
        (before[name] - after[name]).abs().max() < 0.02 for name in before
    )  # one step on from the stored weights
    assert {
        int(state["step"])
        for state in torch.load(folder / "checkpoints/round-00002/optimizer.pt")["optimizer"]["state"].values()
    } == {2}


def test_a_run_of_an_earlier_reward_goes_on_and_its_log_tells_the_versions_apart(configure, tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("mendgym.train.log.REWARD_VERSION", 2)
        train(load_config(configure(rounds=1, evaluation__tasks=[])), tmp_path / "run", 1, lambda event: None)
    for rounds in (2, 3):
        train(load_config(configure(rounds=rounds, evaluation__tasks=[])), tmp_path / "run", 1, lambda event: None)
    events = [event for event in read_rows(tmp_path / "run/log.jsonl") if event["kind"] in ("round", "warning")]
    assert [(event["kind"], event["reward_version"]) for event in events] == [
        ("round", 2),
        *((kind, REWARD_VERSION) for kind in ("warning", "round", "round")),
    ]
