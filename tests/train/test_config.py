import pytest
from support import EXAMPLES, mendgym, read_rows, write_rows
from tiny import load_recipe

from mendgym import DataError
from mendgym.train.config import load_config
from mendgym.train.run import train
from mendgym.train.trl_options import trl_options


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"round": 3}, "unknown key round; rounds is nearest"),
        ({"repair__zzz": 3}, "unknown key repair.zzz; the keys are groups,"),
        ({"sandbox__limits__timeout": 3}, "unknown key sandbox.limits.timeout; timeout_s is nearest"),
        ({"rounds": "3"}, "rounds must be a whole number, not '3'"),
        ({"rounds": True}, "rounds must be a whole number, not True"),
        ({"repair__group_size": 1}, "repair.group_size must be from 2, not 1"),
        ({"repair__retry_share": 1}, "repair.retry_share must be at most 0.9, not 1"),
        ({"repair__tasks": "a.jsonl"}, "repair.tasks must be a list"),
        ({"repair__tasks": [1]}, r"repair.tasks\[0\] must be a string"),
        (
            {"repair__reward": "luck"},
            "repair.reward must be one of 'similarity', 'tests', 'both', 'swe-rl' or 'prime-rl', not 'luck'",
        ),
        ({"sandbox__kind": "jail"}, "unknown sandbox 'jail'; choose from auto, bubblewrap"),
        ({"sandbox__sandbox": "podman"}, "unknown key sandbox.sandbox; the keys are kind, python,"),
        ({"sandbox__mounts": "/opt"}, "sandbox.mounts"),
        ({"drift__grups": 2}, "unknown key drift.grups; groups is nearest"),
        ({"shaping": 1}, "shaping must be a table"),
        ({"shaping__power": 0}, "power must be a finite number above 0"),
        ({"repair__tasks": []}, "nothing to train on"),
        ({"inject__tasks": 5}, "name the repositories to train on, with --repos"),
        ({"inject__repos": ["a"], "inject__kinds": ["typo"]}, r"inject.kinds\[0\] must be one of 'condition'"),
        ({"agent__turns": 5}, r"an \[agent\] is paid by the tests"),
        (
            {"agent__turns": 5, "repair__reward": "tests", "warm_start__repair": 1},
            "warm_start.repair is for whole replies",
        ),
        ({"warm_start__repair": 1, "warm_start__repair_share": 0.5}, "say the same thing"),
        ({"warm_start__drift": 2}, r"needs a \[drift\] table"),
        ({"repair__gold_when_stuck": True}, "gold_when_stuck goes by the tests"),
        ({"drift__groups": 2}, "self-play pays the generator by solve rates"),
        ({"repair__reward": "both", "drift__seeded_share": 0.9, "drift__real_share": 0.1}, "less than 1"),
    ],
)
def test_a_bad_setting_is_named(configure, changes, message):
    with pytest.raises(DataError, match=f"run.toml: .*{message}"):
        load_config(configure(**changes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trl__temperatur": 1}, "unknown key trl.temperatur; temperature is nearest"),
        ({"trl__beta": 0.1}, "trl.beta cannot be set: .* no KL term"),
        ({"trl__loss_type": "nonsense"}, "trl.loss_type"),
        ({"repair__tasks": ["absent.jsonl"]}, "absent.jsonl"),
        ({"repair__tasks": ["tasks.jsonl", "tasks.jsonl"]}, "'tasks0' is in two"),
        ({"evaluation__tasks": ["tasks.jsonl"]}, "is also in the held-out set tasks"),
        ({"repair__reward": "tests"}, "has no tests"),
        ({"repair__reward": "both", "agent__turns": 2}, "has no tests, which an agent is paid by"),
        ({"evaluation__tasks": ["held.jsonl", "held.jsonl"]}, "two sets called 'held'"),
        ({"warm_start__repair": 6}, "asks for 6 examples, and the tasks give 5"),
        ({"warm_start__episodes": ["held.jsonl"]}, "held.jsonl, line 1: 'completion' must be text"),
        ({"model__prompt_tokens": 5}, "model.prompt_tokens: a budget of 5"),
    ],
)
def test_a_dry_run_finds_it_without_loading_the_model(configure, tmp_path, monkeypatch, changes, message):
    monkeypatch.setattr("mendgym.train.learner.load_model", None)
    with pytest.raises(DataError, match=message):
        train(load_config(configure(**changes)), tmp_path / "run", 1, lambda event: None, dry=True)


def test_a_dry_run_finds_a_gold_patch_that_does_not_pass(configure, tmp_path, bubblewrap):
    row = read_rows(EXAMPLES / "tasks.jsonl")[0]
    write_rows(tmp_path / "tasks.jsonl", [row | {"FAIL_TO_PASS": [row["FAIL_TO_PASS"][0] + "_gone"]}])
    assert (
        "does not resolve it here"
        in mendgym("train", configure(repair__reward="tests", evaluation__tasks=[]), "--dry-run", status=1).stderr
    )


def test_overrides_and_relative_paths(configure, tmp_path):
    config = load_config(configure(), ["seed=4", "repair.reward=tests", 'trl.report_to=["tensorboard"]'])
    assert (config.seed, config.repair.reward, config.trl) == (4, "tests", {"report_to": ["tensorboard"]})
    assert config.repair.tasks == (tmp_path / "tasks.jsonl",)
    sandbox = load_config(configure(sandbox__kind="podman", sandbox__mounts=["data"])).sandbox
    assert (sandbox.sandbox, sandbox.mounts) == ("podman", (str(tmp_path / "data"),))
    with pytest.raises(DataError, match="learning_rate must be finite"):
        load_config(configure(), ["repair.learning_rate=inf"])


@pytest.mark.parametrize(
    "recipe", sorted({*EXAMPLES.glob("*.toml")} - {EXAMPLES / "prime-rl.toml"}), ids=lambda path: path.name
)
def test_every_recipe_is_valid(recipe, tmp_path):
    assert trl_options(load_recipe(recipe), tmp_path).beta == 0
