"""Masked language modelling with BERT."""

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    BertConfig,
    BertForMaskedLM,
    DataCollatorForLanguageModeling,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(11)
WORDS = "the film plot actor was is good bad great dull very not".split()
vocab = {
    word: i for i, word in enumerate(["[PAD]", "[UNK]", "[EOS]", "[MASK]", *WORDS])
}
backend = Tokenizer(models.WordLevel(vocab, unk_token="[UNK]"))
backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer = PreTrainedTokenizerFast(
    tokenizer_object=backend,
    pad_token="[PAD]",
    unk_token="[UNK]",
    eos_token="[EOS]",
    mask_token="[MASK]",
    model_input_names=["input_ids", "attention_mask"],
)


def sentence(i, length):
    return " ".join(WORDS[(i * 5 + j * 7) % len(WORDS)] for j in range(length))


reviews = Dataset.from_dict({"review": [sentence(i, 6 + i % 7) for i in range(12)]})
reviews = reviews.map(
    lambda batch: tokenizer(
        batch["review"], truncation=True, max_length=10, return_special_tokens_mask=True
    ),
    batched=True,
    remove_columns=["review"],
)
collator = DataCollatorForLanguageModeling(
    tokenizer=tokenizer, mlm_probability=0.4, pad_to_multiple_of=4
)
model = BertForMaskedLM(
    BertConfig(
        vocab_size=len(vocab),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=40,
        hidden_dropout_prob=0.2,
    )
)
args = TrainingArguments(
    output_dir="mlm",
    max_steps=3,
    per_device_train_batch_size=4,
    learning_rate=9e-3,
    lr_scheduler_type="polynomial",
    logging_strategy="epoch",
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(model=model, args=args, train_dataset=reviews, data_collator=collator)
trainer.train()
tokenizer.save_pretrained("mlm/tokenizer")
