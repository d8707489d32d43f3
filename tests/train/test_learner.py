"""The traps of two adapters on one base, on a tiny random model."""

from types import SimpleNamespace

import pytest
import torch

from mendgym import MendgymError
from mendgym.episodes.rollout import Request
from mendgym.episodes.trajectory import Trajectory, Turn
from mendgym.policy.model import user_prompt
from mendgym.train.adapters import load_tokenizer
from mendgym.train.config import load_config
from mendgym.train.groups import Group, Sample, Update
from mendgym.train.learner import Learner
from mendgym.train.template import Template
from mendgym.train.trl_options import trl_options

PROMPTS = [user_prompt("one"), user_prompt("two words and some more")]


@pytest.fixture
def make(configure, tmp_path):
    def make(**changes):
        config = load_config(configure(repair__reward="both", drift__reply_tokens=6, **changes))
        return Learner(config, trl_options(config, tmp_path), Template(load_tokenizer(config.model.name), {}))

    return make


def weights(learner):
    owner = lambda name: next((role for role in ("drift", "repair") if f".{role}." in name), "base")  # noqa: E731
    named = list(learner.model.named_parameters())
    return {
        part: torch.cat([w.detach().flatten() for name, w in named if owner(name) == part])
        for part in ("drift", "repair", "base")
    }


def requests(times):
    return [Request(prompt) for prompt in PROMPTS for _ in range(times)]


def episode(reward, *turns, logprob=None):
    """Each turn is the ids of a whole prompt, and those of its reply."""
    played = [
        Turn(messages=[], reply={"content": ""}, prompt_ids=[*prompt], reply_ids=[*reply], logprobs=logprob and [logprob] * len(reply))
        for prompt, reply in turns
    ]  # fmt: skip
    return Sample(Trajectory(turns=played), reward)


def step_on(*samples, role="repair", supervised=False):
    return Update(role, [Group(samples=samples)], 0.01, supervised)


def update(role, rewards=(1.0, 0.0, 0.5, 0.0), rate=0.01):
    """Two of its episodes have a second turn."""

    def group(prompt):
        first, again = [(prompt, (3, 5))], (*prompt, 3, 5, 2, 2)
        turns = [(prompt, (4,))], [*first, (again, (6,))], [(prompt, (3, 3, 6))], [*first, (again, (3, 4))]
        return Group(samples=[episode(reward, *own) for reward, own in zip(rewards, turns, strict=True)])

    return Update(role, [group((2, 2, 2)), group((2, 3, 2, 2, 2, 2, 2))], rate)


def gradient(learner, step):
    found = []
    learner.trainer.optimizer.register_step_pre_hook(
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
    untrained = learner.sample("drift", requests(16), seed="s")
    learner.learn(update("repair", rate=0.05) for _ in range(5))
    assert (
        learner.sample("drift", requests(16), seed="s") == untrained != learner.sample("repair", requests(16), seed="s")
    )
    assert learner.sample("drift", requests(16), seed="other") != untrained
    assert learner.model.active_adapters == ["repair"]
    monkeypatch.setattr(learner.trainer, "complete", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        learner.sample("drift", requests(2), seed="s")
    assert learner.model.active_adapters == ["repair"]


def test_a_step_on_the_wrong_adapter_is_an_error(make, monkeypatch):
    learner = make()
    learner.model.set_adapter("drift")
    monkeypatch.setattr(learner.model, "set_adapter", lambda role: None)
    with pytest.raises(MendgymError, match="would not train that adapter"):
        learner.learn(iter([update("repair")]))


def test_an_unscored_episode_leaves_its_group(make):
    good, bad = episode(1.0, ((2, 2), (4,))), episode(0.25, ((2, 2), (3, 5)))
    without = gradient(make(trl__max_grad_norm=0), step_on(good, bad))
    with_it = gradient(make(trl__max_grad_norm=0), step_on(good, episode(None, ((2, 2), (3, 3, 3, 6))), bad))
    assert without.abs().max() > 1e-3
    torch.testing.assert_close(with_it, without)


@pytest.mark.parametrize("shared", [False, True])
def test_the_gradient_is_that_of_the_sampled_tokens_alone_each_weighted_by_its_episodes_advantage(make, shared):
    goes_on = ((2, 2), (3, 4)), ((2, 2, 3, 4, 6, 6, 2), (5,))
    starts_again = ((2, 2), (5,)), ((2, 6, 6), (3, 3, 4)), ((2, 6, 6, 3, 3, 4, 2), (6,))
    episodes = [episode(1.0, *goes_on), episode(0.0, *starts_again), episode(0.2, ((2, 2), (6,)))]
    found = gradient(make(model__share_prefixes=shared, trl__max_grad_norm=0), step_on(*episodes))

    model, loss = make().model, 0
    model.set_adapter("repair")
    for sample, advantage in zip(episodes, (0.6, -0.4, -0.2), strict=True):
        for turn in sample.trajectory.turns:
            logs = model(torch.tensor([turn.ids])).logits[0, len(turn.prompt_ids) - 1 : -1].log_softmax(-1)
            loss -= advantage * logs[range(len(turn.reply_ids)), turn.reply_ids].sum() / 9  # tokens were sampled
    loss.backward()
    by_hand = torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.grad is not None])
    assert by_hand.abs().max() > 1e-3
    torch.testing.assert_close(found, by_hand, atol=1e-6, rtol=1e-4)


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
        make(model__share_prefixes=shared).sample("repair", requests(2), seed=None) for shared in (False, True)
    )
    assert plain == shared
    assert plain[::2] == plain[1::2]


def test_a_gold_patch_among_vllms_samples_is_learned(make):
    """TRL masks the other sample, which vLLM thought all but impossible, so the step only imitates the gold."""
    samples = [episode(0.0, ((2, 2), (4,)), logprob=-50.0), episode(1.0, ((2, 2), (6, 1)))]
    with_vllm, plain = make(trl__vllm_importance_sampling_mode="sequence_mask"), make()
    with_vllm.trainer.use_vllm = True
    got, imitated = gradient(with_vllm, step_on(*samples)), gradient(plain, step_on(samples[1], supervised=True))
    assert torch.cosine_similarity(got, imitated, dim=0) == pytest.approx(1, abs=1e-4)


def test_vllm_is_sent_the_weights_of_each_role_before_it_samples(make):
    """Against a stand-in for TRL's vLLM wrapper, which needs a GPU."""
    learner, sent = make(), []
    learner.trainer.use_vllm = True
    learner.trainer.vllm_generation = SimpleNamespace(
        sync_weights=lambda: sent.append(learner.model.active_adapter),
        generate=lambda prompts, **_: (prompts, [[4]] * len(prompts), [[[-1.9]]] * len(prompts), None, None),
    )

    def updates():
        for _ in range(2):
            for role in ("drift", "repair", "repair"):
                replies = learner.sample(role, requests(2), seed="s")
            yield step_on(*(Sample(Trajectory(turns=[turn]), reward) for reward, turn in enumerate(replies[:2])))
        learner.sample("repair", requests(2), seed="s")
        for _ in range(2):
            yield step_on(episode(0.0, ((2, 2), (6, 1))), supervised=True)

    learner.learn(updates())
    assert sent == ["drift", "repair", "drift", "repair", "repair"]
