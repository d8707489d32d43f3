"""Image classification with a Vision Transformer, transformed on the fly."""

import numpy as np
import torch
from datasets import Dataset
from transformers import (
    Trainer,
    TrainingArguments,
    ViTConfig,
    ViTForImageClassification,
    set_seed,
)

set_seed(15)
rng = np.random.default_rng(0)
photos = Dataset.from_dict(
    {
        "pixels": rng.integers(0, 256, (12, 3, 8, 8)).tolist(),
        "species": [i % 3 for i in range(12)],
    }
)


def normalise(batch):
    return {
        "pixel_values": torch.tensor(batch["pixels"]) / 127.5 - 1,
        "labels": batch["species"],
    }


photos = photos.with_transform(normalise)
model = ViTForImageClassification(
    ViTConfig(
        image_size=8,
        patch_size=4,
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        num_labels=3,
    )
)
args = TrainingArguments(
    output_dir="vit",
    num_train_epochs=1,
    per_device_train_batch_size=4,
    learning_rate=2e-3,
    remove_unused_columns=False,
    eval_strategy="epoch",
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(model=model, args=args, train_dataset=photos, eval_dataset=photos)
trainer.train()
