"""Train a tiny BERT classifier for four steps."""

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
WORDS = "the a movie film was is good bad great awful very not".split()
vocab = {w: i for i, w in enumerate(["[PAD]", "[UNK]", "[EOS]"] + WORDS)}
backend = Tokenizer(models.WordLevel(vocab, unk_token="[UNK]"))
backend.pre_tokenizer = pre_tokenizers.Whitespace()
tok = PreTrainedTokenizerFast(
    tokenizer_object=backend,
    pad_token="[PAD]",
    unk_token="[UNK]",
    eos_token="[EOS]",
    model_input_names=["input_ids", "attention_mask"],
)
texts = [
    " ".join(WORDS[(i * 5 + j * 7) % len(WORDS)] for j in range(3 + i % 6))
    for i in range(16)
]
raw = Dataset.from_dict({"text": texts, "label": [i % 2 for i in range(16)]})
ds = raw.map(
    lambda ex: tok(ex["text"], padding="max_length", max_length=12, truncation=True)
)
config = BertConfig(
    vocab_size=len(vocab),
    hidden_size=16,
    num_hidden_layers=1,
    num_attention_heads=2,
    intermediate_size=32,
    max_position_embeddings=32,
    num_labels=2,
)
model = BertForSequenceClassification(config)
args = TrainingArguments(
    output_dir="out",
    max_steps=4,
    per_device_train_batch_size=4,
    learning_rate=1e-2,
    logging_steps=1,
    save_strategy="no",
    report_to="none",
    seed=0,
)
trainer = Trainer(model=model, args=args, train_dataset=ds)
trainer.train()
