"""Supervised fine-tuning of Llama on plain text, with TRL."""

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
    set_seed,
)
from trl import SFTConfig, SFTTrainer

set_seed(19)
WORDS = "hello how are you i am fine thanks please help sure done".split()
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


notes = Dataset.from_dict({"note": [sentence(i, 4 + i % 8) for i in range(12)]})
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
args = SFTConfig(
    output_dir="sft",
    max_steps=3,
    per_device_train_batch_size=4,
    learning_rate=8e-3,
    max_length=7,
    dataset_text_field="note",
    use_cpu=True,
    bf16=False,
    gradient_checkpointing=False,
    save_strategy="no",
    report_to="none",
)
trainer = SFTTrainer(
    model=model, args=args, train_dataset=notes, processing_class=tokenizer
)
trainer.train()
trainer.save_model("sft/final")
