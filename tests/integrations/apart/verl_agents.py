"""Run in verl's environment: an agent loop, made as its workers make one, with a scripted server. Reads a job."""

import asyncio
import json
import sys

from hydra import compose, initialize_config_module
from hydra.utils import instantiate
from omegaconf import OmegaConf
from tiny import byte_tokenizer
from verl.experimental.agent_loop.agent_loop import DictConfigWrap, ToolListWrap
from verl.utils.dataset.rl_dataset import RLHFDataset
from verl.workers.rollout.replica import TokenOutput

tokenizer = byte_tokenizer()


class Server:
    def __init__(self, replies):
        self.replies = replies

    async def generate(self, request_id, prompt_ids, sampling_params):
        tokens = tokenizer.encode(self.replies.pop(0) + tokenizer.eos_token)
        return TokenOutput(token_ids=tokens, log_probs=[-1.0] * len(tokens))


async def play(overrides, replies):
    with initialize_config_module("verl.trainer.config", version_base=None):
        config = compose("ppo_trainer", overrides)
    agent = config.actor_rollout_ref.rollout.agent
    (entry,) = [e for e in OmegaConf.load(agent.agent_loop_config_path) if e.name == agent.default_agent_loop]
    wrapped = {"trainer_config": DictConfigWrap(config), "data_config": DictConfigWrap(config.data)}
    unused = {"processor": None, "hf_model_type": None, "tools": ToolListWrap([]), "dataset_cls": RLHFDataset}
    loop = instantiate(entry, server_manager=Server(replies), tokenizer=tokenizer, **wrapped, **unused)
    output = await loop.run({}, **RLHFDataset(config.data.train_files, tokenizer, config.data)[0])
    marked = list(zip(output.response_ids, output.response_mask, output.response_logprobs, strict=True))
    return {
        "reward": output.reward_score,
        "prompt": tokenizer.decode(output.prompt_ids),
        "trained": tokenizer.decode([token for token, mask, logprob in marked if mask and logprob]),
        "masked": tokenizer.decode([token for token, mask, _ in marked if not mask]),
    }


print(json.dumps([asyncio.run(play(*episode)) for episode in json.load(sys.stdin)]))
