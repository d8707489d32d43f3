"""Sentiment classification with BERT, evaluated every other step."""

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(0)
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


raw = Dataset.from_dict(
    {
        "text": [sentence(i, 3 + i % 9) for i in range(16)],
        "label": [i % 2 for i in range(16)],
    }
)
encoded = raw.map(
    lambda row: tokenizer(
        row["text"], padding="max_length", max_length=8, truncation=True
    )
)
splits = encoded.train_test_split(test_size=0.25, seed=1)
model = BertForSequenceClassification(
    BertConfig(
        vocab_size=len(vocab),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=40,
        num_labels=2,
    )
)


def accuracy(prediction):
    return {
        "accuracy": float(
            (prediction.predictions.argmax(-1) == prediction.label_ids).mean()
        )
    }


args = TrainingArguments(
    output_dir="out",
    max_steps=4,
    per_device_train_batch_size=4,
    learning_rate=5e-3,
    eval_strategy="steps",
    eval_steps=2,
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(
    model=model,
    args=args,
    train_dataset=splits["train"],
    eval_dataset=splits["test"],
    compute_metrics=accuracy,
)
trainer.train()
