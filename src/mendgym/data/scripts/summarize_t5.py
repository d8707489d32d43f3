"""Summarisation with T5, evaluated by generating."""

import json
from pathlib import Path

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    DataCollatorForSeq2Seq,
    PreTrainedTokenizerFast,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    T5Config,
    T5ForConditionalGeneration,
    set_seed,
)

set_seed(13)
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


stories = Dataset.from_dict(
    {
        "article": [sentence(i, 7 + i % 5) for i in range(9)],
        "summary": [sentence(i, 2 + i % 3) for i in range(9)],
    }
)


def encode(story):
    inputs = tokenizer(story["article"], max_length=9, truncation=True)
    inputs["labels"] = tokenizer(
        text_target=story["summary"], max_length=3, truncation=True
    )["input_ids"]
    return inputs


stories = stories.map(encode, remove_columns=["article", "summary"])
model = T5ForConditionalGeneration(
    T5Config(
        vocab_size=len(vocab),
        d_model=16,
        d_kv=8,
        d_ff=32,
        num_layers=1,
        num_heads=2,
        decoder_start_token_id=0,
        eos_token_id=2,
    )
)
args = Seq2SeqTrainingArguments(
    output_dir="summaries",
    max_steps=3,
    per_device_train_batch_size=3,
    learning_rate=3e-3,
    predict_with_generate=True,
    generation_max_length=4,
    save_strategy="no",
    report_to="none",
)
trainer = Seq2SeqTrainer(
    model=model,
    args=args,
    train_dataset=stories,
    processing_class=tokenizer,
    data_collator=DataCollatorForSeq2Seq(tokenizer, model=model),
)
trainer.train()
output = trainer.predict(stories.select(range(2)))
Path("summaries.json").write_text(
    json.dumps(tokenizer.batch_decode(output.predictions))
)
