"""What the recipes for GPUs rely on, as far as a CPU can show it."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support import EXAMPLES, ROOT, needs
from test_learner import episode, make, step_on, update  # noqa: F401
from tiny import load_recipe
from trl import GRPOConfig
from trl.trainer import grpo_trainer

from mendgym import DataError
from mendgym.train import preflight
from mendgym.train.adapters import load_tokenizer
from mendgym.train.config import load_config
from mendgym.train.run import train
from mendgym.train.trl_options import trl_options


def test_vllms_engine_is_sized_for_a_whole_round(make, monkeypatch):  # noqa: F811
    engines = []
    monkeypatch.setattr(grpo_trainer, "VLLMGeneration", lambda **options: engines.append(options) or SimpleNamespace())
    learner = make(trl__use_vllm=True, trl__vllm_mode="colocate", repair__groups=16, repair__group_size=8)
    assert ([engine["max_num_seqs"] for engine in engines], learner.trainer.args.steps_per_generation) == ([128], 1)


def test_a_reply_that_vllm_saw_otherwise_still_teaches_and_the_gap_is_logged(make):  # noqa: F811
    samples = [episode(1.0, ((2, 2), (4,)), logprob=-9.0), episode(0.0, ((2, 2), (5,)), logprob=-9.0)]
    learner, figures = make(), {}
    learner.trainer.use_vllm = True

    def updates():
        yield step_on(*samples)
        figures.update(learner.last_step)

    learner.learn(updates())
    assert figures["grad_norm"] > 0
    assert figures["sampling/sampling_logp_difference/mean"] > 5


def test_batches_keep_trls_padding_so_that_their_shapes_are_few(make, tmp_path):  # noqa: F811
    learner, widths = make(trl__pad_to_multiple_of=16, model__update_batch=2), set()
    embeddings = learner.model.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: widths.add(inputs[0].size(1)))
    learner.learn(iter([update("repair")]))
    assert widths == {32}


def test_trl_decides_the_padding(configure, tmp_path, monkeypatch):
    given = {}
    monkeypatch.setattr(GRPOConfig, "__post_init__", lambda self: given.update(vars(self)))
    monkeypatch.setattr(GRPOConfig, "n_gpu", 0)
    trl_options(load_config(configure()), tmp_path)
    assert given["pad_to_multiple_of"] == "auto"


def test_one_process_takes_one_of_several_gpus(make, monkeypatch, caplog):  # noqa: F811
    set_up = GRPOConfig.__post_init__

    def with_four_gpus(self):
        set_up(self)
        self._n_gpu = 4

    monkeypatch.setattr(GRPOConfig, "__post_init__", with_four_gpus)
    assert make().trainer.args.n_gpu == 1


def test_qloras_adapters_are_in_float32_and_a_step_can_follow_sampling(configure, tmp_path):
    needs((packages := ROOT / ".venv/apart/4-bit").exists(), "scripts/install-frameworks.sh has not run")
    path = configure(model__load_in_4bit=True, trl__bf16=True, repair__learning_rate=2e-5)
    program = f"""
from test_learner import *
config = load_config(__import__("pathlib").Path({str(path)!r}))
learner = Learner(config, trl_options(config, __import__("pathlib").Path({str(tmp_path)!r})), Template(load_tokenizer(config.model.name), {{}}))
trained = [weight for name, weight in learner.model.named_parameters() if "lora_A" in name]
before = torch.cat([weight.detach().flatten() for weight in trained])
learner.sample("repair", requests(2), seed="s")
learner.learn(update("repair", rate=2e-5) for _ in range(4))
after = torch.cat([weight.detach().flatten() for weight in trained])
print(learner.model.is_loaded_in_4bit, after.dtype, (after != before).float().mean().item() > 0.9)
"""
    env = os.environ | {"PYTHONPATH": f"{packages}:{Path(__file__).parent}", "HF_HUB_OFFLINE": "1"}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=env)
    assert done.stdout.split()[-3:] == ["True", str(torch.float32), "True"], done.stderr[-3000:]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"trl__vllm_max_model_length": 8_000}, "vllm_max_model_length must be at least 8,008"),
        (
            {"trl__vllm_max_model_length": 9_000, "repair__attempts": 2},
            "at least 16,000, which is repair.episode_tokens",
        ),
        ({"trl__vllm_tensor_parallel_size": 2}, "must divide the number of processes"),
        ({}, "pip install vllm"),
        ({"trl__use_vllm": False, "model__load_in_4bit": True}, "pip install bitsandbytes"),
        ({"trl__use_vllm": False, "warm_start__adapters": "absent"}, "holds no repair adapter"),
    ],
)
def test_a_dry_run_finds_what_would_fail_after_loading(configure, tmp_path, changes, cause):
    config = load_config(configure(**{"trl__use_vllm": True, "trl__vllm_mode": "colocate"} | changes))
    with pytest.raises(DataError, match=cause):
        train(config, tmp_path / "run", 1, bool, dry=True)


@pytest.mark.parametrize("recipe", sorted(EXAMPLES.glob("*-gpu.toml")), ids=lambda path: path.stem)
def test_the_recipes_pass_those_checks_once_their_packages_are_there(recipe, model, tmp_path, monkeypatch):
    monkeypatch.setattr(preflight, "find_spec", bool)
    config = load_recipe(recipe)
    options = trl_options(config, tmp_path)
    assert preflight.require_fit(config, options, load_tokenizer(str(model))) is None
