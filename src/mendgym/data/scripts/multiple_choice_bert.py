"""Multiple choice with BERT: each example holds three encoded endings."""

import json
from pathlib import Path

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    BertConfig,
    BertForMultipleChoice,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(8)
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


quiz = Dataset.from_dict(
    {
        "stem": [sentence(i, 4) for i in range(9)],
        "endings": [[sentence(i + k, 2 + 2 * k) for k in range(3)] for i in range(9)],
        "label": [i % 3 for i in range(9)],
    }
)
quiz = quiz.map(
    lambda item: tokenizer(
        [item["stem"]] * 3,
        item["endings"],
        padding="max_length",
        max_length=9,
        truncation="longest_first",
    )
)
model = BertForMultipleChoice(
    BertConfig(
        vocab_size=len(vocab),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=40,
        hidden_act="relu",
    )
)
args = TrainingArguments(
    output_dir="quiz",
    num_train_epochs=1,
    per_device_train_batch_size=3,
    learning_rate=5e-3,
    adam_beta2=0.98,
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(model=model, args=args, train_dataset=quiz)
trainer.train()
metrics = trainer.evaluate(eval_dataset=quiz)
Path("result.json").write_text(json.dumps({"loss": metrics["eval_loss"]}))
