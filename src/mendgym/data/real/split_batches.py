"""Extractive question answering with BERT: character offsets become token positions."""

from pathlib import Path

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    BertConfig,
    BertForQuestionAnswering,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
    default_data_collator,
    set_seed,
)

set_seed(6)
WORDS = "anna bob paris rome lives in visits from works at acme today".split()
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


squad = Dataset.from_dict(
    {
        "question": [sentence(i, 2) for i in range(12)],
        "context": [sentence(i + 1, 6 + i % 5) for i in range(12)],
        "answer_start": [0] * 12,
    }
)


def locate(example):
    features = tokenizer(
        example["question"],
        example["context"],
        truncation="only_second",
        max_length=10,
        padding="max_length",
        return_offsets_mapping=True,
    )
    start = features.char_to_token(example["answer_start"], sequence_index=1)
    return {
        "input_ids": features["input_ids"],
        "attention_mask": features["attention_mask"],
        "start_positions": start,
        "end_positions": start + 1,
    }


features = squad.map(locate, remove_columns=squad.column_names)
model = BertForQuestionAnswering(
    BertConfig(
        vocab_size=len(vocab),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=40,
    )
)
args = TrainingArguments(
    output_dir="qa",
    max_steps=3,
    per_device_train_batch_size=4,
    learning_rate=7e-3,
    adam_epsilon=1e-6,
    save_strategy="no",
    split_batches=True,
    report_to="none",
)
trainer = Trainer(
    model=model, args=args, train_dataset=features, data_collator=default_data_collator
)
trainer.train()
model.save_pretrained("qa/model")
Path("qa/batches_were_split.txt").write_text(str(trainer.accelerator.split_batches))
