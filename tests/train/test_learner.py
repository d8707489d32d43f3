"""The traps of two adapters on one base, on a tiny random model."""

from types import SimpleNamespace

import pytest
import torch

from mendgym import MendgymError
from mendgym.policy.model import user_prompt
from mendgym.train.adapters import load_tokenizer
from mendgym.train.config import load_config
from mendgym.train.groups import Group, Rollout, Sample, Update
from mendgym.train.learner import Learner
from mendgym.train.trl_options import trl_options

PROMPTS = [user_prompt("one"), user_prompt("two words and some more")]


@pytest.fixture
def make(configure, tmp_path):
    def make(**changes):
        config = load_config(configure(repair__reward="both", drift__reply_tokens=6, **changes))
        return Learner(config, trl_options(config, tmp_path), load_tokenizer(config.model.name))

    return make


def weights(learner):
    owner = lambda name: next((role for role in ("drift", "repair") if f".{role}." in name), "base")  # noqa: E731
    named = list(learner.model.named_parameters())
    return {
        part: torch.cat([w.detach().flatten() for name, w in named if owner(name) == part])
        for part in ("drift", "repair", "base")
    }


def update(role, rewards=(1.0, 0.0, 0.5, 0.0), rate=0.01):
    replies = [Rollout("", tokens=tokens) for tokens in [(4,), (3, 5), (3, 3, 6), (3, 4)]]
    samples = [Sample(reply, reward) for reply, reward in zip(replies, rewards, strict=True)]
    return Update(role, [Group(prompt=prompt, samples=samples) for prompt in PROMPTS], rate)


def gradient(learner, step):
    found = []
    learner.optimizer.register_step_pre_hook(
        lambda *_: found.append([w.grad.flatten().clone() for w in learner.model.parameters() if w.grad is not None])
    )
    learner.learn(iter([step]))
    return torch.cat(found[0])


@pytest.mark.parametrize("shared", [False, True])
def test_a_step_moves_its_own_adapter_and_nothing_else(make, shared):
    learner, changed = make(model__share_prefixes=shared, trl__weight_decay=0.1), []

    def updates():
        for role in ("repair", "drift", "repair"):
            before = weights(learner)
            yield update(role)
            changed.append([part for part, after in weights(learner).items() if not torch.equal(after, before[part])])

    learner.learn(updates())
    assert changed == [["repair"], ["drift"], ["repair"]]


def test_a_role_trains_the_same_whatever_the_other_does_between_its_steps(make):
    alone, interleaved = make(), make()
    alone.learn(map(update, ["repair", "repair"]))
    interleaved.learn(map(update, ["drift", "repair", "drift", "drift", "repair"]))
    assert torch.equal(weights(alone)["repair"], weights(interleaved)["repair"])


def test_sampling_uses_the_role_and_then_gives_the_adapter_back(make, monkeypatch):
    learner = make()
    untrained = learner.sample("drift", PROMPTS, 16, seed="s")
    learner.learn(update("repair", rate=0.05) for _ in range(5))
    assert (
        learner.sample("drift", PROMPTS, 16, seed="s") == untrained != learner.sample("repair", PROMPTS, 16, seed="s")
    )
    assert learner.sample("drift", PROMPTS, 16, seed="other") != untrained
    assert learner.model.active_adapters == ["repair"]
    monkeypatch.setattr(learner, "_complete", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        learner.sample("drift", PROMPTS, 2, seed="s")
    assert learner.model.active_adapters == ["repair"]


def test_a_step_on_the_wrong_adapter_is_an_error(make, monkeypatch):
    learner = make()
    learner.model.set_adapter("drift")
    monkeypatch.setattr(learner.model, "set_adapter", lambda role: None)
    with pytest.raises(MendgymError, match="would not train that adapter"):
        learner.learn(iter([update("repair")]))


def test_an_unscored_sample_has_no_advantage_and_stays_out_of_the_baseline(make):
    advantages = make()._replay(update("repair", (-1.0, -0.5, None, 0.0)))["advantages"]
    assert advantages.tolist() == [-0.5, 0, 0, 0.5] * 2


@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.parametrize("loss", ["dapo", "dr_grpo"])
def test_the_gradient_does_not_depend_on_how_rows_are_batched_or_shared(make, supervised, loss):
    step = update("repair")._replace(supervised=supervised)
    whole, *others = (
        gradient(
            make(
                model__update_batch=size,
                model__share_prefixes=shared,
                trl__loss_type=loss,
                trl__max_grad_norm=0,
                trl__temperature=0.7,
            ),
            step,
        )
        for size, shared in [(8, False), (2, False), (8, True), (4, True)]
    )
    assert whole.abs().max() > 1e-3
    for other in others:
        torch.testing.assert_close(other, whole, atol=1e-6, rtol=1e-4)


def test_greedy_replies_are_the_same_with_either_sampler(make):
    plain, shared = (
        make(model__share_prefixes=shared).sample("repair", PROMPTS, 2, seed=None) for shared in (False, True)
    )
    assert plain == shared
    assert all(first == second for first, second in plain)


def test_a_gold_patch_among_vllms_samples_is_learned(make):
    """TRL masks the other sample, which vLLM thought all but impossible, so the step only imitates the gold."""
    samples = [Sample(Rollout("", tokens=(4,), logprobs=(-50.0,)), 0.0), Sample(Rollout("No idea."), 1.0)]
    with_vllm, plain = make(trl__vllm_importance_sampling_mode="sequence_mask"), make()
    with_vllm.use_vllm = True
    got = gradient(with_vllm, Update("repair", [Group(prompt=PROMPTS[0], samples=samples)], 0.01))
    imitated = gradient(plain, Update("repair", [Group(prompt=PROMPTS[0], samples=samples[1:])], 0.01, supervised=True))
    assert torch.cosine_similarity(got, imitated, dim=0) == pytest.approx(1, abs=1e-4)


def test_vllm_is_sent_the_weights_of_each_role_before_it_samples(make):
    """Against a stand-in for TRL's vLLM wrapper, which needs a GPU."""
    learner, sent = make(), []
    learner.use_vllm = True
    learner.vllm_generation = SimpleNamespace(
        sync_weights=lambda: sent.append(learner.model.active_adapter),
        generate=lambda prompts, **_: (prompts, [[4]] * len(prompts), [[[-1.9]]] * len(prompts), None, None),
    )

    def updates():
        for _ in range(2):
            for role in ("drift", "repair", "repair"):
                replies = learner.sample(role, PROMPTS, 2, seed="s")
            yield Update(
                "repair", [Group(prompt=PROMPTS[0], samples=[Sample(r, n) for n, r in enumerate(replies[0])])], 0.01
            )
        learner.sample("repair", PROMPTS, 2, seed="s")
        yield Update(
            "repair", [Group(prompt=PROMPTS[0], samples=[Sample(Rollout("No idea."), 0.0)])], 0.01, supervised=True
        )

    learner.learn(updates())
    assert sent == ["drift", "repair", "drift", "repair", "repair"]
