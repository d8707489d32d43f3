"""Supervised fine-tuning of Mistral on completions only, with TRL and LoRA."""

from datasets import Dataset
from peft import LoraConfig
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    MistralConfig,
    MistralForCausalLM,
    PreTrainedTokenizerFast,
    set_seed,
)
from trl import SFTConfig, SFTTrainer

set_seed(20)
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


raw = Dataset.from_dict(
    {
        "instruction": [sentence(i, 3) for i in range(9)],
        "response": [sentence(i + 4, 2 + i % 5) for i in range(9)],
    }
)
examples = raw.map(
    lambda row: {"prompt": row["instruction"], "completion": " " + row["response"]},
    remove_columns=["instruction", "response"],
)
model = MistralForCausalLM(
    MistralConfig(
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
config = SFTConfig(
    output_dir="instruct",
    max_steps=3,
    per_device_train_batch_size=3,
    learning_rate=2e-2,
    completion_only_loss=True,
    max_length=8,
    lr_scheduler_type="cosine",
    use_cpu=True,
    bf16=False,
    gradient_checkpointing=False,
    save_strategy="no",
    report_to="none",
)
trainer = SFTTrainer(
    model=model,
    args=config,
    train_dataset=examples,
    processing_class=tok,
    peft_config=LoraConfig(r=2, lora_alpha=8, target_modules="all-linear"),
)
trainer.train()
