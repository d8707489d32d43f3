"""LoRA on Qwen2, saving only the adapter."""

from datasets import Dataset
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    DataCollatorForLanguageModeling,
    PreTrainedTokenizerFast,
    Qwen2Config,
    Qwen2ForCausalLM,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(17)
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


chats = Dataset.from_dict({"dialogue": [sentence(i, 4 + i % 8) for i in range(12)]})
chats = chats.map(
    lambda chat: tokenizer(chat["dialogue"], truncation=True, max_length=9),
    remove_columns=["dialogue"],
)
base = Qwen2ForCausalLM(
    Qwen2Config(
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
model = get_peft_model(
    base,
    LoraConfig(
        r=4,
        lora_alpha=16,
        lora_dropout=0.1,
        target_modules=["q_proj", "v_proj"],
        bias="none",
        task_type="CAUSAL_LM",
    ),
)
args = TrainingArguments(
    output_dir="lora",
    max_steps=3,
    per_device_train_batch_size=4,
    learning_rate=2e-2,
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(
    model=model,
    args=args,
    train_dataset=chats,
    data_collator=DataCollatorForLanguageModeling(tokenizer, mlm=False),
)
trainer.train()
model.save_pretrained("adapter")
