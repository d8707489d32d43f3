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
