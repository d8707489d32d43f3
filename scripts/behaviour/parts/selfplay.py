"""A warm start and two seeded rounds of self-play, with a tiny model whose tokens are whole replies."""

from pathlib import Path

from tiny import tiny_model

from behaviour.harness import proposal, train
from mendgym import drift

CONFIG = """
rounds = 2
seed = 1
model = { name = "tiny", lora_rank = 4, update_batch = 8 }
repair = { groups = 3, group_size = 8, reply_tokens = 4, learning_rate = 0.01, retry_share = 0.3 }
warm_start = { repair = 2, drift = 2, learning_rate = 0.001 }
evaluation = { base = false, seeded_tasks = 0, real = false, proposals = 0 }

[drift]
scripts = ["sentiment.py"]
groups = 4
group_size = 8
reply_tokens = 4
learning_rate = 0.01
seeded_tasks = 2
seeded_share = 0.3
real_share = 0
"""
PROPOSALS = [
    proposal("RenameApiCall", old_name="train", new_name="fit"),
    proposal("DeprecateImport", old_module="datasets", new_module="datasets.core"),
    proposal("ModifyConfigField", config_class="TrainingArguments", field_name="eval_strategy", new_value='"step"'),
]
REPAIRS = [
    ("trainer.fit()", "trainer.train()"),
    ("from datasets.core import Dataset", "from datasets import Dataset"),
    ('    eval_strategy="step",', '    eval_strategy="steps",'),
]


def record() -> None:
    Path("sentiment.py").write_text(drift.scripts("train")["sentiment_bert"])
    repairs = [f"train.py\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n" for old, new in REPAIRS]
    tiny_model(Path("tiny"), [*PROPOSALS, *repairs, "```diff\n```"])
    train("selfplay", CONFIG)
