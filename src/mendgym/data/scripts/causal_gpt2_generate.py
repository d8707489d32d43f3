"""Train GPT-2 with SGD, then generate a continuation."""

from pathlib import Path

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast, set_seed

set_seed(10)
WORDS = "hello how are you i am fine thanks please help sure done".split()
vocab = {word: i for i, word in enumerate(["[PAD]", "[UNK]", "[EOS]", *WORDS])}
backend = Tokenizer(models.WordLevel(vocab, unk_token="[UNK]"))
backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tok = PreTrainedTokenizerFast(
    tokenizer_object=backend,
    pad_token="[PAD]",
    unk_token="[UNK]",
    eos_token="[EOS]",
    model_input_names=["input_ids", "attention_mask"],
)


def sentence(i, length):
    return " ".join(WORDS[(i * 5 + j * 7) % len(WORDS)] for j in range(length))


lines = Dataset.from_dict({"line": [sentence(i, 4 + i % 7) for i in range(9)]})
model = GPT2LMHeadModel(
    GPT2Config(
        vocab_size=len(vocab),
        n_embd=16,
        n_layer=1,
        n_head=2,
        n_positions=32,
        bos_token_id=2,
        eos_token_id=2,
        activation_function="gelu_new",
    )
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
model.train()
for batch in lines.iter(batch_size=3):
    inputs = tok(
        batch["line"], padding=True, truncation=True, max_length=8, return_tensors="pt"
    )
    labels = inputs.input_ids.masked_fill(inputs["attention_mask"] == 0, -100)
    model(**inputs, labels=labels).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
model.eval()
prompt = tok("hello how", return_tensors="pt")
generated = model.generate(
    **prompt,
    max_new_tokens=3,
    do_sample=False,
    pad_token_id=0,
    return_dict_in_generate=True,
)
Path("sample.txt").write_text(
    tok.decode(generated.sequences[0], skip_special_tokens=True)
)
