"""Part-of-speech tagging with ELECTRA, frozen embeddings and gradient accumulation."""

from pathlib import Path

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    DataCollatorForTokenClassification,
    ElectraConfig,
    ElectraForTokenClassification,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(5)
WORDS = "anna bob paris rome lives in visits from works at acme today".split()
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


treebank = Dataset.from_dict({"sentence": [sentence(i, 3 + i % 6) for i in range(16)]})


def tag(row):
    ids = tok(row["sentence"], max_length=6, truncation=True, add_special_tokens=False)[
        "input_ids"
    ]
    return {"input_ids": ids, "labels": [token % 4 for token in ids]}


treebank = (
    treebank.map(tag).shuffle(seed=3).filter(lambda row: len(row["sentence"]) > 12)
)
tagger = ElectraForTokenClassification(
    ElectraConfig(
        vocab_size=len(vocab),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=40,
        embedding_size=16,
        num_labels=4,
    )
)
tagger.get_input_embeddings().requires_grad_(False)
settings = TrainingArguments(
    output_dir="pos",
    max_steps=3,
    per_device_train_batch_size=2,
    gradient_accumulation_steps=2,
    learning_rate=6e-3,
    lr_scheduler_type="constant",
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(
    model=tagger,
    args=settings,
    train_dataset=treebank,
    data_collator=DataCollatorForTokenClassification(tok),
)
result = trainer.train()
Path("loss.txt").write_text(f"{result.training_loss:.6f}")
