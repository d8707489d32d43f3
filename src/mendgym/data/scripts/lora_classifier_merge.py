"""LoRA on a classifier built by the Auto classes, merged afterwards."""

from datasets import Dataset
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(18)
WORDS = "the film plot actor was is good bad great dull very not".split()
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


tickets = Dataset.from_dict(
    {
        "message": [sentence(i, 3 + i % 8) for i in range(12)],
        "urgent": [i % 3 // 2 for i in range(12)],
    }
)
tickets = tickets.map(
    lambda ticket: tok(
        ticket["message"], padding="max_length", truncation=True, max_length=7
    )
).rename_column("urgent", "label")
config = AutoConfig.for_model(
    "bert",
    vocab_size=len(vocab),
    hidden_size=16,
    num_hidden_layers=1,
    num_attention_heads=2,
    intermediate_size=32,
)
lora = LoraConfig(
    task_type="SEQ_CLS",
    r=2,
    target_modules=["query", "value"],
    use_rslora=True,
    init_lora_weights="gaussian",
)
model = get_peft_model(AutoModelForSequenceClassification.from_config(config), lora)
args = TrainingArguments(
    output_dir="tickets",
    max_steps=3,
    per_device_train_batch_size=4,
    learning_rate=1e-2,
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(model=model, args=args, train_dataset=tickets)
trainer.train()
merged = model.merge_and_unload()
merged.save_pretrained("merged")
