"""Direct preference optimisation of Llama, with TRL."""

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
    set_seed,
)
from trl import DPOConfig, DPOTrainer

set_seed(21)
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


votes = Dataset.from_dict(
    {
        "question": [sentence(i, 3) for i in range(6)],
        "better": [sentence(i + 1, 3) for i in range(6)],
        "worse": [sentence(i + 2, 4) for i in range(6)],
    }
)
preferences = votes.map(
    lambda vote: {
        "prompt": vote["question"],
        "chosen": " " + vote["better"],
        "rejected": " " + vote["worse"],
    },
    remove_columns=votes.column_names,
)
config = LlamaConfig(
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
policy, reference = LlamaForCausalLM(config), LlamaForCausalLM(config)
reference.load_state_dict(policy.state_dict())
args = DPOConfig(
    output_dir="dpo",
    max_steps=3,
    per_device_train_batch_size=2,
    learning_rate=5e-3,
    beta=0.3,
    loss_type="hinge",
    use_cpu=True,
    bf16=False,
    gradient_checkpointing=False,
    save_strategy="no",
    report_to="none",
)
trainer = DPOTrainer(
    model=policy,
    ref_model=reference,
    args=args,
    train_dataset=preferences,
    processing_class=tokenizer,
)
trainer.train()
