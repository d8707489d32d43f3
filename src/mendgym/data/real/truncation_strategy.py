"""Question answering with DistilBERT in a plain PyTorch loop."""

import json
from pathlib import Path

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    DistilBertConfig,
    DistilBertForQuestionAnswering,
    PreTrainedTokenizerFast,
    get_scheduler,
    set_seed,
)

set_seed(7)
WORDS = "markets team wins loses rates rise fall cup bank vote city storm".split()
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


data = Dataset.from_dict(
    {
        "query": [sentence(i, 2) for i in range(8)],
        "passage": [sentence(i + 2, 5 + i) for i in range(8)],
        "span": [[2 + i % 3, 3 + i % 3] for i in range(8)],
    }
)
reader = DistilBertForQuestionAnswering(
    DistilBertConfig(
        vocab_size=len(vocab), dim=16, n_layers=1, n_heads=2, hidden_dim=32
    )
)
optimizer = torch.optim.AdamW(reader.parameters(), lr=4e-3, weight_decay=0.1)
schedule = get_scheduler(
    name="linear", optimizer=optimizer, num_warmup_steps=0, num_training_steps=4
)
reader.train()
for rows in data.iter(batch_size=2):
    inputs = tok(
        rows["query"],
        rows["passage"],
        padding="longest",
        truncation_strategy="only_second",
        max_length=11,
        return_tensors="pt",
    )
    starts, ends = torch.tensor(rows["span"]).T
    outputs = reader(**inputs, start_positions=starts, end_positions=ends)
    outputs.loss.backward()
    optimizer.step()
    schedule.step()
    optimizer.zero_grad()
Path("starts.json").write_text(json.dumps(outputs.start_logits.argmax(-1).tolist()))
