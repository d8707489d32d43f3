"""Keys of a recipe that no other test sets."""

import json

import pytest
from support import DATA, commit, diff, read_rows, write_rows

from mendgym import load_tasks
from mendgym.drift.corpus import SCRIPTS
from mendgym.episodes.rollout import Request
from mendgym.policy.model import user_prompt
from mendgym.train.adapters import load_tokenizer
from mendgym.train.config import load_config
from mendgym.train.learner import Learner
from mendgym.train.run import train
from mendgym.train.template import Template
from mendgym.train.trl_options import trl_options


def groups_of(recipe, folder):
    train(load_config(recipe), folder, 1, lambda event: None)
    return [event for event in read_rows(folder / "log.jsonl") if event["kind"] == "group"]


def test_the_adapters_size_the_clones_and_the_shaping(configure, tmp_path):
    base = commit(tmp_path / "clones/m", {"m.py": "only_in_the_clone = 1\n"})
    gold = diff({"m.py": "only_in_the_clone = 1\n"}, {"m.py": "only_in_the_clone = 2\n"})
    write_rows(tmp_path / "tasks.jsonl", [{"instance_id": "t", "patch": gold, "base_commit": base}])
    keys = {"model__lora_rank": 3, "model__lora_alpha": 5, "repair__clones": ["clones"], "shaping__format_penalty": 0.7}
    groups = groups_of(configure(rounds=1, evaluation__tasks=[], **keys), tmp_path / "run")
    assert "only_in_the_clone" in groups[0]["messages"][0]["content"]
    assert min(sample["reward"] for group in groups for sample in group["samples"]) == -0.7
    adapter = json.loads((tmp_path / "run/adapters/repair/adapter_config.json").read_text())
    assert (adapter["r"], adapter["lora_alpha"]) == (3, 5)


@pytest.mark.parametrize("evidence", [True, False])
def test_evidence_in_drift_prompts(configure, tmp_path, evidence):
    recipe = configure(rounds=0, model__evidence=evidence, evaluation__tasks=[DATA / "formats/task-1-library.jsonl"])
    (group,) = groups_of(recipe, tmp_path / "run")
    assert ("SFTSettings" in group["messages"][0]["content"]) is evidence


def test_a_run_goes_on_with_as_many_unscored_samples_as_it_allows(configure, tmp_path, monkeypatch):
    monkeypatch.setattr("mendgym.grade.grader.score_changes", lambda *_, **__: 1 / 0)
    groups = groups_of(configure(rounds=1, max_unscored=1.0, evaluation__tasks=[]), tmp_path / "run")
    rewards = [sample["reward"] for group in groups for sample in group["samples"]]
    assert rewards.count(None) > 0.2 * len(rewards)
    assert (tmp_path / "run/checkpoints/round-00001").is_dir()


def test_the_model_samples_a_batch_at_a_time(configure, tmp_path):
    config = load_config(configure(model__sample_batch=4))
    learner, rows = (
        Learner(config, trl_options(config, tmp_path), Template(load_tokenizer(config.model.name), {})),
        set(),
    )
    learner.model.get_input_embeddings().register_forward_hook(lambda module, inputs, output: rows.add(len(output)))
    learner.sample("repair", [Request(user_prompt("one"))] * 8, seed="any")
    assert rows == {4}


def seeded_tasks(configure, tmp_path, **keys):
    self_play = {"repair__reward": "both", "repair__tasks": [], "drift__scripts": [SCRIPTS / "sft_text.py"]}
    no_others = {"drift__real_share": 0, "evaluation__real": False, "evaluation__seeded_tasks": 0}
    train(load_config(configure(**self_play, **no_others, **keys)), tmp_path / "run", 1, lambda event: None, dry=True)
    return list(load_tasks(tmp_path / "run/tasks/seeded-train.jsonl"))


@pytest.mark.long
def test_the_side_and_the_number_of_changes(configure, tmp_path, bubblewrap):
    (task,) = seeded_tasks(configure, tmp_path, drift__side="library", drift__changes=2, drift__seeded_tasks=1)
    assert (task.extra["side"], task.extra["changes"]) == ("library", 2)


@pytest.mark.long
def test_removed_methods_without_their_suffix(configure, tmp_path, bubblewrap):
    tasks = seeded_tasks(configure, tmp_path, drift__suffix=False, drift__seeded_tasks=8)
    removals = [task for task in tasks if task.extra["primitive"] == "RemoveDeprecatedMethod"]
    assert {"_DEPRECATED" in task.gold for task in removals} == {False}
