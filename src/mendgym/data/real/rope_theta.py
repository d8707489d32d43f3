"""Causal language modelling with Llama, on texts packed into blocks."""

from pathlib import Path

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    DataCollatorForLanguageModeling,
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(9)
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


BLOCK = 8
articles = Dataset.from_dict({"text": [sentence(i, 5 + i % 9) for i in range(14)]})


def pack(batch):
    ids = [
        token
        for row in tokenizer(batch["text"], truncation=True, max_length=10).input_ids
        for token in row
    ]
    return {
        "input_ids": [ids[at : at + BLOCK] for at in range(0, len(ids) - BLOCK, BLOCK)]
    }


blocks = articles.map(pack, batched=True, remove_columns=["text"])
model = LlamaForCausalLM(
    LlamaConfig(
        vocab_size=len(vocab),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=40,
        num_key_value_heads=2,
        pad_token_id=0,
        eos_token_id=2,
    )
)
Path("rope_base.txt").write_text(str(model.config.rope_theta))
args = TrainingArguments(
    output_dir="lm",
    max_steps=4,
    per_device_train_batch_size=3,
    learning_rate=1e-2,
    lr_scheduler_type="constant_with_warmup",
    warmup_steps=2,
    save_strategy="steps",
    save_steps=4,
    report_to="none",
)
trainer = Trainer(
    model=model,
    args=args,
    train_dataset=blocks,
    data_collator=DataCollatorForLanguageModeling(tokenizer, mlm=False),
)
trainer.train()
