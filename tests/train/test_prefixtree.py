from collections import Counter
from copy import deepcopy

import pytest
import torch
from transformers import AutoModelForCausalLM, GPT2Config, LlamaConfig, MistralConfig, Qwen2Config

from mendgym.train import prefixtree
from mendgym.train.treeattention import attend_by_tree, supports_trees

SIZES = {
    "vocab_size": 6,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.3,
}


@pytest.fixture(params=[LlamaConfig, Qwen2Config])
def model(request):
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(request.param(**SIZES, eos_token_id=None, pad_token_id=0)).eval()


def for_trees(model):
    copy = deepcopy(model)
    assert attend_by_tree(copy)
    return copy


def greedy(model, prompt, count):
    for _ in range(count):
        prompt = [*prompt, int(model(torch.tensor([prompt])).logits[0, -1].argmax())]
    return prompt


def test_rows_in_a_tree_continue_as_they_would_alone(model):
    prompts = [
        [1, 2, 3],
        [1, 2, 4, 5],
        [5],
        [1, 2, 3],
        greedy(model, [5], 3),
    ]  # the last is what the third runs on into
    assert prefixtree.generate(for_trees(model), prompts, 20, 0, ()) == [
        greedy(model, p, 20)[len(p) :] for p in prompts
    ]


@pytest.mark.parametrize("prompt", [[1, 2], [1, 2, 3, 4, 1, 2]], ids=["nothing to guess", "3 and 4 are guessed"])
def test_samples_follow_the_model_and_end_at_a_stop(model, prompt):
    def after(*tokens):
        return (model(torch.tensor([[*prompt, *tokens]])).logits[0, -1] / 1.5).softmax(-1).tolist()

    found = Counter(map(tuple, prefixtree.generate(for_trees(model), [prompt] * 4000, 2, 1.5, {0})))
    wanted = {(a, b): p * q for a, p in enumerate(after()) if a for b, q in enumerate(after(a))} | {(0,): after()[0]}
    assert found.keys() <= wanted.keys()
    assert all(abs(found[tokens] / 4000 - chance) < 0.025 for tokens, chance in wanted.items())


def test_right_guesses_save_passes(model):
    prompt, passes = greedy(model, [1], 30), []
    model = for_trees(model)
    model.register_forward_hook(lambda *_: passes.append(1))
    assert len(prefixtree.generate(model, [prompt], 40, 0, ())[0]) == 40
    assert len(passes) < 30


def test_log_probabilities_entropies_and_their_gradients_are_those_of_separate_rows(model):
    ids = torch.tensor([[0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 5, 0], [1, 2, 4, 3, 4, 4], [0, 0, 5, 1, 0, 0]])
    mask = (ids > 0).long()
    tree_model = for_trees(model)
    found, entropy = prefixtree.log_probabilities(tree_model, ids, mask, 3, 2.0)
    logits = model(ids, attention_mask=mask, position_ids=(mask.cumsum(1) - 1).clamp(0)).logits[:, -4:-1]
    wanted = (logits / 2).log_softmax(-1).gather(-1, ids[:, -3:, None])[..., 0] * mask[:, -3:]
    torch.testing.assert_close(found, wanted)
    wanted_entropy = torch.distributions.Categorical(logits=logits / 2).entropy() * mask[:, -3:]
    torch.testing.assert_close(entropy, wanted_entropy)
    (found + entropy + wanted + wanted_entropy).sum().backward()  # trl.entropy_coef needs the entropy's gradient
    for ours, theirs in zip(tree_model.parameters(), model.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-4)


def test_models_whose_layers_would_ignore_the_mask_are_known(model):
    assert supports_trees(model.config)
    for config in (MistralConfig(**SIZES, sliding_window=4), GPT2Config(n_embd=8, n_layer=1, n_head=1, vocab_size=6)):
        assert not supports_trees(AutoModelForCausalLM.from_config(config).config)


def test_bfloat16_on_a_cpu_attends_as_float32_does(model):
    ids = torch.tensor([[1, 2, 3, 4, 5], [1, 2, 3, 5, 5], [4, 4, 1, 2, 3]])
    exact, rounded = (
        prefixtree.log_probabilities(for_trees(model).to(dtype), ids, torch.ones_like(ids), 2, 1.0)[0]
        for dtype in (torch.float32, torch.bfloat16)
    )
    assert exact.std() > 0.5
    torch.testing.assert_close(rounded, exact, atol=0.15, rtol=0)
