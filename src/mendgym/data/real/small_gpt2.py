"""Train a tiny causal language model for four steps."""

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    DataCollatorForLanguageModeling,
    GPT2Config,
    GPT2LMHeadModel,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(0)
WORDS = "the a movie film was is good bad great awful very not".split()
vocab = {w: i for i, w in enumerate(["[PAD]", "[UNK]", "[EOS]"] + WORDS)}
backend = Tokenizer(models.WordLevel(vocab, unk_token="[UNK]"))
backend.pre_tokenizer = pre_tokenizers.Whitespace()
tok = PreTrainedTokenizerFast(
    tokenizer_object=backend,
    pad_token="[PAD]",
    unk_token="[UNK]",
    eos_token="[EOS]",
    model_input_names=["input_ids", "attention_mask"],
)
texts = [
    " ".join(WORDS[(i * 5 + j * 7) % len(WORDS)] for j in range(3 + i % 6))
    for i in range(16)
]
raw = Dataset.from_dict({"text": texts})
config = GPT2Config(
    vocab_size=len(vocab),
    n_embd=16,
    n_layer=1,
    n_head=2,
    n_positions=32,
    bos_token_id=2,
    eos_token_id=2,
    pad_token_id=0,
)
model = GPT2LMHeadModel(config)
model.loss_type = "ForCausalLM"
ds = raw.map(lambda ex: tok(ex["text"]), remove_columns=["text"])
args = TrainingArguments(
    output_dir="out",
    max_steps=4,
    per_device_train_batch_size=4,
    learning_rate=1e-2,
    logging_steps=1,
    save_strategy="no",
    report_to="none",
    seed=0,
)
collator = DataCollatorForLanguageModeling(tok, mlm=False)
trainer = Trainer(model=model, args=args, train_dataset=ds, data_collator=collator)
trainer.train()
