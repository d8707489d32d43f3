"""Image classification with a ResNet, a DataLoader and a cosine schedule."""

import torch
from datasets import Dataset
from torch.utils.data import DataLoader
from transformers import (
    ResNetConfig,
    ResNetForImageClassification,
    get_cosine_schedule_with_warmup,
    set_seed,
)

set_seed(16)
scans = Dataset.from_dict(
    {"image": torch.rand(12, 1, 8, 8).tolist(), "digit": [i % 4 for i in range(12)]}
)
loader = DataLoader(scans.with_format("torch"), batch_size=4, shuffle=True)
network = ResNetForImageClassification(
    ResNetConfig(
        num_channels=1,
        embedding_size=4,
        hidden_sizes=[8],
        depths=[1],
        layer_type="basic",
        num_labels=4,
    )
)
optimizer = torch.optim.SGD(network.parameters(), lr=0.05, weight_decay=1e-2)
schedule = get_cosine_schedule_with_warmup(
    optimizer, num_warmup_steps=0, num_training_steps=3
)
network.train()
for batch in loader:
    output = network(pixel_values=batch["image"])
    torch.nn.functional.cross_entropy(
        output.logits, batch["digit"], label_smoothing=0.05
    ).backward()
    optimizer.step()
    schedule.step()
    optimizer.zero_grad()
torch.save(network.state_dict(), "resnet.pt")
