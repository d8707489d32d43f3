"""Multi-label tagging with ELECTRA and a weighted loss in a Trainer subclass."""

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    ElectraConfig,
    ElectraForSequenceClassification,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(3)
WORDS = "markets team wins loses rates rise fall cup bank vote city storm".split()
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


posts = Dataset.from_dict(
    {
        "body": [sentence(i, 4 + i % 7) for i in range(12)],
        "tags": [[float(i >> bit & 1) for bit in range(3)] for i in range(12)],
    }
)
posts = posts.map(
    lambda post: {
        **tok(post["body"], padding="max_length", max_length=8, truncation=True),
        "labels": post["tags"],
    }
)


class WeightedTrainer(Trainer):
    def compute_loss(
        self, model, inputs, return_outputs=False, num_items_in_batch=None
    ):
        labels = inputs.pop("labels")
        outputs = model(**inputs)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            outputs.logits, labels, pos_weight=torch.tensor([1.0, 2.0, 3.0])
        )
        return (loss, outputs) if return_outputs else loss


model = ElectraForSequenceClassification(
    ElectraConfig(
        vocab_size=len(vocab),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=40,
        embedding_size=8,
        num_labels=3,
    )
)
args = TrainingArguments(
    output_dir="tags",
    max_steps=3,
    per_device_train_batch_size=4,
    learning_rate=4e-3,
    optim="adafactor",
    save_strategy="no",
    report_to="none",
)
trainer = WeightedTrainer(model=model, args=args, train_dataset=posts)
trainer.train()
