"""A random two-layer model whose tokens are whole replies, so that it earns varied rewards without any training."""

import json

TEMPLATE = (
    "{% for m in messages %}{{ m.role }} {{ m.content }} {% endfor %}{% if add_generation_prompt %}assistant{% endif %}"
)


def tiny_model(folder, replies):
    """Each of `replies` is one token that also ends the completion. A newline token does not."""
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    words = ["[PAD]", "[EOS]", "[UNK]", "\n", *replies]
    backend = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, unk_token="[UNK]"))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.WhitespaceSplit(), decoders.Fuse()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="[PAD]", eos_token="[EOS]", unk_token="[UNK]", chat_template=TEMPLATE
    )
    tokenizer.add_tokens(list(replies))
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=len(words), pad_token_id=0, eos_token_id=1, bos_token_id=None, initializer_range=0.1, **sizes
        )
    )
    model.generation_config.eos_token_id = [1, *range(4, len(words))]
    model.save_pretrained(folder)
    return folder


def write_config(path, **tables):
    """Dotted keys are written with double underscores."""
    path.write_text(
        "".join(f"{key.replace('__', '.')} = {json.dumps(value, default=str)}\n" for key, value in tables.items())
    )
    return path


CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def byte_tokenizer(template=CHATML):
    """It spells any text, so that scripted replies and real tool output both survive it."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({byte: at for at, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>", "bos_token": "<|im_start|>"}
    return PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=template, **special)


def scripted_game(config, data, grader, settings=None, categories=(), agent=None, **replies):
    """A run's game without a model. `replies` has, for each role, a function from a request and its place to a text."""
    from mendgym.drift import Curriculum
    from mendgym.episodes.model import EpisodeSettings
    from mendgym.train.arena import Arena
    from mendgym.train.rounds import Game
    from mendgym.train.rules import RepairRules
    from mendgym.train.state import State
    from mendgym.train.template import Template

    template = Template(byte_tokenizer(), {})

    def sample(role, requests, seed):
        texts = (replies[role](request, at) for at, request in enumerate(requests))
        pairs = zip(requests, texts, strict=True)
        return [template.demonstration(one.messages, {"role": "assistant", "content": text}) for one, text in pairs]

    arena = Arena(sample, RepairRules(settings or EpisodeSettings(), grader, agent), grader, 1, 1_000)
    return Game(config, data, arena, template, State(Curriculum(categories)))


def in_rotation(texts):
    return lambda request, at: texts[at % len(texts)]


def load_recipe(path):
    """One of the examples, with a stand-in for the repositories that its user would name."""
    from mendgym.train.config import load_config

    return load_config(path, ['inject.repos=["clone"]'] if "[inject]" in path.read_text() else [])
