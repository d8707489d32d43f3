"""A plain Accelerate loop with gradient accumulation and clipping."""

import torch
from accelerate import Accelerator
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.utils.data import DataLoader
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    PreTrainedTokenizerFast,
    set_seed,
)

set_seed(23)
WORDS = "the film plot actor was is good bad great dull very not".split()
vocab = {word: i for i, word in enumerate(["[PAD]", "[UNK]", "[EOS]", *WORDS])}
backend = Tokenizer(models.WordLevel(vocab, unk_token="[UNK]"))
backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer = PreTrainedTokenizerFast(
    tokenizer_object=backend,
    pad_token="[PAD]",
    unk_token="[UNK]",
    eos_token="[EOS]",
    model_input_names=["input_ids", "attention_mask"],
)


def sentence(i, length):
    return " ".join(WORDS[(i * 5 + j * 7) % len(WORDS)] for j in range(length))


accelerator = Accelerator(gradient_accumulation_steps=2, mixed_precision="no")
data = Dataset.from_dict(
    {
        "sentence": [sentence(i, 3 + i % 9) for i in range(12)],
        "polarity": [i % 2 for i in range(12)],
    }
)


def collate(rows):
    batch = tokenizer(
        [row["sentence"] for row in rows],
        padding="longest",
        truncation=True,
        max_length=9,
        return_tensors="pt",
    )
    return {**batch, "labels": torch.tensor([row["polarity"] for row in rows])}


model = BertForSequenceClassification(
    BertConfig(
        vocab_size=len(vocab),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=40,
    )
)
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
model, optimizer, loader = accelerator.prepare(
    model, optimizer, DataLoader(data, batch_size=2, collate_fn=collate)
)
model.train()
for batch in loader:
    with accelerator.accumulate(model):
        accelerator.backward(model(**batch).loss)
        if accelerator.sync_gradients:
            accelerator.clip_grad_norm_(model.parameters(), max_norm=0.2)
        optimizer.step()
        optimizer.zero_grad()
accelerator.unwrap_model(model).save_pretrained("classifier")
