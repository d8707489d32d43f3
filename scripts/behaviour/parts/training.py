"""A warm start and two seeded rounds of repair that is paid by tests, with a tiny model whose tokens are replies."""

import json
from pathlib import Path

from tiny import tiny_model

from behaviour.harness import EXAMPLES, train, write_rows

CONFIG = """
rounds = 2
seed = 1
model = { name = "tiny", lora_rank = 4, update_batch = 4 }
warm_start = { repair = 2, learning_rate = 0.001 }
evaluation = { tasks = ["held-out.jsonl"] }

[repair]
tasks = ["tasks.jsonl"]
reward = "tests"
groups = 3
group_size = 6
reply_tokens = 4
learning_rate = 0.01
retry_share = 0.34
"""


def record() -> None:
    tasks, replies = (
        [json.loads(line) for line in (EXAMPLES / name).read_text().splitlines()]
        for name in ("tasks.jsonl", "replies.jsonl")
    )
    write_rows("tasks.jsonl", tasks)
    write_rows("held-out.jsonl", [tasks[0] | {"instance_id": "held-out"}])
    tiny_model(Path("tiny"), [reply["completion"] for reply in replies])
    train("repair", CONFIG)
