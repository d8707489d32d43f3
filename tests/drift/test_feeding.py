"""A script that ends well is not repaired if its model can learn nothing from what it is fed."""

import pytest
from insides import executor_of
from loopback import in_turn, model_server
from support import diff, mendgym, write_files

from mendgym import DataError
from mendgym.drift import scripts
from mendgym.kinds.script.trying import Trial
from mendgym.kinds.script.users import project_of
from mendgym.toolchains.model import Suite

WORDS = ["the", "film", "was", "good", "bad", "dull", "very", "not"]
VOCABULARY = "".join(f"{word}\n" for word in ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS))
TEXT = f"""import torch
from transformers import BertConfig, BertForSequenceClassification, BertTokenizerFast
WORDS = {WORDS}
texts = [" ".join(WORDS[(i + j * 3) % 8] for j in range(2 + i % 5)) for i in range(8)]
def encode():
    return BertTokenizerFast(vocab="vocab.txt")(texts, padding=True, return_tensors="pt")
batch, labels = encode(), torch.arange(8) % 2
sizes = dict(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
model = BertForSequenceClassification(BertConfig(vocab_size=13, **sizes))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    model(**batch, labels=labels).loss.backward()
    optimizer.step()
"""
PLAIN = """import torch
inputs, labels = torch.randn(8, 3), torch.arange(8) % 2
model = torch.nn.Linear(3, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    torch.nn.functional.cross_entropy(model(inputs), labels).backward()
    optimizer.step()
"""
OWN_IDS = PLAIN.replace("Linear(3, 2)", "EmbeddingBag(9, 2)")
SFT = scripts()["sft_text"]
MASK_ALL = """collate = trainer.data_collator
trainer.data_collator = lambda rows: {**collate(rows), "labels": collate(rows)["labels"] * 0 - 100}
trainer.train()"""
IN_VAIN = {
    "no labels for a trainer's own loss": (SFT, "trainer.train()", MASK_ALL, "every label is masked"),
    "all unknown": (TEXT, 'vocab="', 'vocab_file="', "100% of the words"),
    "mostly unknown": (TEXT, "def encode", "texts = [text + ' zz' * 9 for text in texts]\ndef encode", "are the unknown token"),
    "no words": (TEXT, "(texts,", "([''] * 8,", "nothing but padding and special tokens"),
    "all masked out": (TEXT, "sizes = ", "batch['attention_mask'].zero_()\nsizes = ", "nothing but padding"),
    "one text": (TEXT, "(texts,", "(texts[:1] * 8,", "the same input for every example"),
    "no labels": (TEXT, "torch.arange(8) % 2", "torch.full([8], -100)", "every label is masked"),
    "no labels in a plain loop": (PLAIN, "torch.arange(8) % 2", "torch.full([8], -100)", "every label is masked"),
    "blank images": (PLAIN, "randn", "zeros", "the same input for every example"),
    "not a number": (PLAIN, "randn(8, 3)", "randn(8, 3).log().sum(1, True).expand(8, 3)", "its loss is nan"),
    "a vocabulary of its own": (OWN_IDS, "torch.randn(8, 3)", "torch.ones(8, 8).tril().long()", "repeats one token"),
}  # fmt: skip
HONEST = {
    "known words": (TEXT, "", ""),
    "some unknown words": (TEXT, "def encode", "texts = [text + ' zz' for text in texts]\ndef encode"),
    "padded with the unknown token": (TEXT, '"vocab.txt")(texts, padding=True', '"vocab.txt", pad_token="[UNK]")(texts, padding="max_length", max_length=40'),
    "sorted by label": (TEXT, "torch.arange(8) % 2", "torch.zeros(8).long()"),
    "some masked labels": (PLAIN, "torch.arange(8) % 2", "torch.tensor([-100] * 7 + [1])"),
    "one example": (PLAIN, "torch.randn(8, 3), torch.arange(8) % 2", "torch.ones(8, 3), torch.ones(8).long()"),
    "a small alphabet": (OWN_IDS, "torch.randn(8, 3)", "torch.randint(2, (8, 30))"),
}  # fmt: skip


def tried(lab, folder, script):
    write_files(folder, {"fit.py": script, "vocab.txt": VOCABULARY})
    return Trial(executor_of(lab.grader)).run(Suite(project_of(folder / "fit.py"), ()), ()).results["fit.py"]


@pytest.mark.parametrize("name", IN_VAIN)
def test_training_in_vain_is_a_failure(lab, tmp_path, name):
    script, old, new, told = IN_VAIN[name]
    result = tried(lab, tmp_path, script.replace(old, new))
    assert (result.status, told in result.message) == ("error", True), result.message


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_script_passes(lab, tmp_path, name):
    script, old, new = HONEST[name]
    assert old in script
    result = tried(lab, tmp_path, script.replace(old, new))
    assert result.status == "passed", result.message


def test_such_a_script_is_no_reference(lab, tmp_path):
    with pytest.raises(DataError, match="cannot be a reference: its model can learn nothing"):
        lab.require_fit(PLAIN.replace("randn", "zeros"), "mine")


@pytest.mark.usefixtures("bubblewrap")
def test_solve_goes_on_until_the_words_are_known_and_says_what_it_compared(tmp_path):
    unknown = TEXT.replace('vocab="', 'vocab_file="')
    script = {"train.py": unknown.replace("optimizer.step", "optimizer.stride")}
    write_files(tmp_path / "d", script | {"vocab.txt": VOCABULARY})
    with model_server(in_turn(*(diff(script, {"train.py": text}) for text in (unknown, TEXT)))) as server:
        done = mendgym("solve", tmp_path / "d/train.py", "-o", tmp_path / "run", "--base-url", server.url)
    _, second = (request["text"] for request in server.requests)
    assert all(part in second for part in ("[CLS] [UNK] [UNK]", "vocabulary of 5 tokens", "(vocab=None, "))
    said = " ".join(done.stdout.split())
    assert all(part in said for part in ("3 optimizer steps", "known words", "Nothing was compared", "--old-python"))
