"""Masked language modelling with RoBERTa, on a stream mixed from two sources."""

from datasets import Dataset, concatenate_datasets
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    DataCollatorForLanguageModeling,
    PreTrainedTokenizerFast,
    RobertaConfig,
    RobertaForMaskedLM,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(12)
WORDS = "markets team wins loses rates rise fall cup bank vote city storm".split()
vocab = {
    word: i for i, word in enumerate(["[PAD]", "[UNK]", "[EOS]", "[MASK]", *WORDS])
}
backend = Tokenizer(models.WordLevel(vocab, unk_token="[UNK]"))
backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tok = PreTrainedTokenizerFast(
    tokenizer_object=backend,
    pad_token="[PAD]",
    unk_token="[UNK]",
    eos_token="[EOS]",
    mask_token="[MASK]",
    model_input_names=["input_ids", "attention_mask"],
)


def sentence(i, length):
    return " ".join(WORDS[(i * 5 + j * 7) % len(WORDS)] for j in range(length))


wire = Dataset.from_dict({"content": [sentence(i, 7 + i % 4) for i in range(8)]})
blogs = Dataset.from_dict({"content": [sentence(i + 20, 5 + i % 6) for i in range(8)]})
stream = concatenate_datasets([wire, blogs]).shuffle(seed=5).to_iterable_dataset()
stream = stream.map(
    lambda doc: tok(
        doc["content"], max_length=8, padding="max_length", truncation=True
    ),
    remove_columns=["content"],
)
model = RobertaForMaskedLM(
    RobertaConfig(
        vocab_size=len(vocab),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=40,
        pad_token_id=0,
    )
)
training_args = TrainingArguments(
    output_dir="stream",
    max_steps=3,
    per_device_train_batch_size=5,
    learning_rate=6e-3,
    optim="adamw_torch",
    weight_decay=0.02,
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(
    model=model,
    args=training_args,
    train_dataset=stream,
    data_collator=DataCollatorForLanguageModeling(tok, mlm_probability=0.35),
)
trainer.train()
