"""Distil a frozen teacher into a smaller student."""

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    PreTrainedTokenizerFast,
    set_seed,
)

set_seed(25)
WORDS = "markets team wins loses rates rise fall cup bank vote city storm".split()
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


texts = Dataset.from_dict({"document": [sentence(i, 4 + i % 7) for i in range(12)]})
teacher = BertForSequenceClassification(
    BertConfig(
        vocab_size=len(vocab),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=40,
        num_labels=3,
        initializer_range=0.3,
    )
).eval()
student = BertForSequenceClassification(
    BertConfig(
        vocab_size=len(vocab),
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=40,
        num_labels=3,
    )
).train()
optimizer = torch.optim.RMSprop(student.parameters(), lr=1e-3, alpha=0.9)
for batch in texts.iter(batch_size=4):
    inputs = tokenizer(
        batch["document"],
        padding="max_length",
        max_length=8,
        truncation=True,
        return_tensors="pt",
    )
    with torch.no_grad():
        targets = teacher(**inputs).logits.softmax(-1)
    guesses = student(**inputs)
    torch.nn.functional.kl_div(
        guesses.logits.log_softmax(-1), targets, reduction="batchmean"
    ).backward()
    optimizer.step()
    optimizer.zero_grad()
student.save_pretrained("student")
