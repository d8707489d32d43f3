"""Run in verl's environment: its own configuration, data set and reward manager. Reads a job, and prints the results."""

import asyncio
import json
import sys

import torch
from hydra import compose, initialize_config_module
from tiny import byte_tokenizer
from verl import DataProto
from verl.trainer.ppo.reward import load_reward_manager
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn


async def main(job):
    with initialize_config_module("verl.trainer.config", version_base=None):
        config = compose("ppo_trainer", job["overrides"])
    tokenizer = byte_tokenizer()
    rows = {
        row["extra_info"]["instance_id"]: row for row in RLHFDataset(config.data.train_files, tokenizer, config.data)
    }
    assert len(RLHFDataset(config.data.val_files, tokenizer, config.data))
    manager, results = load_reward_manager(config, tokenizer), []
    for reply in job["replies"]:
        ids = torch.tensor(tokenizer(reply["completion"])["input_ids"])
        sample = rows[reply["instance_id"]] | {"responses": ids, "attention_mask": torch.ones_like(ids)}
        results.append(await manager.run_single(DataProto.from_single_dict(collate_fn([sample]))))
    print(json.dumps({"prompts": {name: row["raw_prompt"] for name, row in rows.items()}, "results": results}))


asyncio.run(main(json.load(sys.stdin)))
