"""Topic classification with DistilBERT, dynamic padding and named classes."""

from datasets import ClassLabel, Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    DataCollatorWithPadding,
    DistilBertConfig,
    DistilBertForSequenceClassification,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(1)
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


topics = ClassLabel(names=["money", "sport", "weather"])
news = Dataset.from_dict(
    {
        "headline": [sentence(i, 3 + i % 8) for i in range(12)],
        "topic": [topics.names[i % 3] for i in range(12)],
    }
)


def prepare(batch):
    encoding = tok(batch["headline"], truncation=True, max_length=7)
    return {
        "input_ids": encoding["input_ids"],
        "labels": topics.str2int(batch["topic"]),
    }


train_set = news.map(prepare, batched=True, remove_columns=["headline", "topic"])
model = DistilBertForSequenceClassification(
    DistilBertConfig(
        vocab_size=len(vocab),
        dim=16,
        n_layers=1,
        n_heads=2,
        hidden_dim=32,
        num_labels=3,
    )
)
args = TrainingArguments(
    output_dir="topics",
    num_train_epochs=1,
    per_device_train_batch_size=3,
    learning_rate=2e-3,
    lr_scheduler_type="cosine",
    weight_decay=0.05,
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(
    model=model,
    args=args,
    train_dataset=train_set,
    processing_class=tok,
    data_collator=DataCollatorWithPadding(tok),
)
trainer.train()
trainer.save_model("topics/final")
