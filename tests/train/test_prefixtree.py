from collections import Counter

import pytest
import torch
from transformers import AutoModelForCausalLM, GPT2Config, LlamaConfig, MistralConfig, Qwen2Config

from mendgym.train import prefixtree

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
    assert prefixtree.generate(model, prompts, 7, 0, ()) == [greedy(model, p, 7)[len(p) :] for p in prompts]


def test_samples_follow_the_model_and_end_at_a_stop(model):
    def after(*tokens):
        return (model(torch.tensor([[1, 2, *tokens]])).logits[0, -1] / 1.5).softmax(-1).tolist()

    found = Counter(map(tuple, prefixtree.generate(model, [[1, 2]] * 4000, 2, 1.5, {0})))
    wanted = {(a, b): p * q for a, p in enumerate(after()) if a for b, q in enumerate(after(a))} | {(0,): after()[0]}
    assert found.keys() <= wanted.keys()
    assert all(abs(found[tokens] / 4000 - chance) < 0.025 for tokens, chance in wanted.items())


def test_models_whose_layers_would_ignore_the_mask_are_known(model):
    assert prefixtree.supports_trees(model.config)
    for config in (MistralConfig(**SIZES, sliding_window=4), GPT2Config(n_embd=8, n_layer=1, n_head=1, vocab_size=6)):
        assert not prefixtree.supports_trees(AutoModelForCausalLM.from_config(config).config)
