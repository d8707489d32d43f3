"""Run in verl's environment: an agent loop, made as its workers make one, with a scripted server. Reads a job."""

import asyncio
import json
import sys
from types import SimpleNamespace

from hydra import compose, initialize_config_module
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import OmegaConf
from tiny import byte_tokenizer
from verl.experimental.agent_loop.agent_loop import DictConfigWrap, ToolListWrap
from verl.utils.dataset.rl_dataset import RLHFDataset
from verl.workers.rollout.llm_server import LLMServerClient
from verl.workers.rollout.replica import TokenOutput

tokenizer = byte_tokenizer()


class Client(LLMServerClient):
    """verl's own client, with a scripted server instead of Ray's. The weights are one step newer for each reply."""

    def __init__(self, config, replies):
        super().__init__(config)
        self.replies = enumerate(replies)

    async def _acquire_server(self, request_id, **request):
        return "scripted", SimpleNamespace(generate=SimpleNamespace(remote=self.reply))

    def _release_server(self, server_id, request_id):
        pass

    async def reply(self, **request):
        step, text = next(self.replies)
        tokens = tokenizer.encode(text + tokenizer.eos_token)
        about = {"global_steps": step, "spec_num_draft_tokens": 5}
        return TokenOutput(token_ids=tokens, log_probs=[-1.0] * len(tokens), extra_fields=about)


async def play(overrides, replies, beside_settings):
    with initialize_config_module("verl.trainer.config", version_base=None):
        config = compose("ppo_trainer", [*overrides, "actor_rollout_ref.rollout.name=vllm"])
    agent = config.actor_rollout_ref.rollout.agent
    (entry,) = [e for e in OmegaConf.load(agent.agent_loop_config_path) if e.name == agent.default_agent_loop]
    wrapped = {"trainer_config": DictConfigWrap(config), "data_config": DictConfigWrap(config.data)}
    unused = {"processor": None, "hf_model_type": None, "tools": ToolListWrap([]), "dataset_cls": RLHFDataset}
    given = {"server_manager": Client(config, replies), "tokenizer": tokenizer, **wrapped, **unused}
    try:
        loop = instantiate(entry, **given, **beside_settings)
    except InstantiationException as error:
        return str(error.__cause__)
    output = await loop.run({}, **RLHFDataset(config.data.train_files, tokenizer, config.data)[0])
    marked = list(zip(output.response_ids, output.response_mask, output.response_logprobs, strict=True))
    return {
        "reward": output.reward_score,
        "extra_fields": output.as_dict()["extra_fields"],
        "prompt": tokenizer.decode(output.prompt_ids),
        "trained": tokenizer.decode([token for token, mask, logprob in marked if mask and logprob]),
        "masked": tokenizer.decode([token for token, mask, _ in marked if not mask]),
    }


print(json.dumps([asyncio.run(play(*episode)) for episode in json.load(sys.stdin)]))
