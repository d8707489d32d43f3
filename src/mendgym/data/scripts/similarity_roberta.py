"""Regression on sentence pairs with RoBERTa."""

import json
from pathlib import Path

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    PreTrainedTokenizerFast,
    RobertaConfig,
    RobertaForSequenceClassification,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(2)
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


pairs = Dataset.from_dict(
    {
        "first": [sentence(i, 5) for i in range(12)],
        "second": [sentence(i + 3, 2 + i % 5) for i in range(12)],
        "score": [i % 5 / 4 for i in range(12)],
    }
)
pairs = pairs.map(
    lambda row: tokenizer(
        row["first"],
        row["second"],
        padding="max_length",
        truncation="only_first",
        max_length=9,
    )
)
pairs = pairs.rename_column("score", "labels")
model = RobertaForSequenceClassification(
    RobertaConfig(
        vocab_size=len(vocab),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=40,
        num_labels=1,
        pad_token_id=0,
        problem_type="regression",
    )
)
args = TrainingArguments(
    output_dir="sts",
    max_steps=3,
    per_device_train_batch_size=4,
    learning_rate=3e-3,
    warmup_steps=1,
    max_grad_norm=0.5,
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(model=model, args=args, train_dataset=pairs)
trainer.train()
scores = trainer.predict(pairs.select(range(4))).predictions
Path("scores.json").write_text(json.dumps(scores.flatten().tolist()))
