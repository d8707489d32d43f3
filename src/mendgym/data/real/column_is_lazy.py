"""Sentence embeddings with in-batch negatives."""

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast, set_seed

set_seed(24)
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


pairs = Dataset.from_dict(
    {
        "anchor": [sentence(i, 4 + i % 6) for i in range(12)],
        "positive": [sentence(i, 3) for i in range(12)],
    }
)
encoder = BertModel(
    BertConfig(
        vocab_size=len(vocab),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=40,
    ),
    add_pooling_layer=False,
)
optimizer = torch.optim.Adam(encoder.parameters(), lr=2e-3, betas=(0.9, 0.95))


def embed(texts):
    tokens = tok(
        texts, padding=True, truncation=True, max_length=7, return_tensors="pt"
    )
    return torch.nn.functional.normalize(
        encoder(**tokens).last_hidden_state.mean(1), dim=-1
    )


encoder.train()
for batch in pairs.shuffle(seed=2).iter(batch_size=4):
    scores = embed(batch["anchor"]) @ embed(batch["positive"]).T * 20
    torch.nn.functional.cross_entropy(scores, torch.arange(len(scores))).backward()
    optimizer.step()
    optimizer.zero_grad()
encoder.eval()
torch.save(embed(pairs["anchor"]).detach(), "anchors.pt")
