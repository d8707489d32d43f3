"""A reward model trained on ranked pairs, with TRL."""

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    LlamaConfig,
    LlamaForSequenceClassification,
    PreTrainedTokenizerFast,
    set_seed,
)
from trl import RewardConfig, RewardTrainer

set_seed(22)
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


rankings = Dataset.from_dict(
    {
        "winner": [sentence(i, 3 + i % 3) for i in range(9)],
        "loser": [sentence(i + 5, 4 + i % 3) for i in range(9)],
    }
)
rankings = rankings.rename_column("winner", "chosen").rename_column("loser", "rejected")
scorer = LlamaForSequenceClassification(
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
        num_labels=1,
    )
)
args = RewardConfig(
    output_dir="reward",
    max_steps=3,
    per_device_train_batch_size=3,
    learning_rate=6e-3,
    center_rewards_coefficient=0.1,
    use_cpu=True,
    bf16=False,
    gradient_checkpointing=False,
    save_strategy="no",
    report_to="none",
)
trainer = RewardTrainer(
    model=scorer, args=args, train_dataset=rankings, processing_class=tok
)
trainer.train()
