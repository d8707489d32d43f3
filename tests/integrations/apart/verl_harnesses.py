"""Run in verl's environment: harness loops side by side, each made as a worker makes it. Reads a list of jobs."""

import asyncio
import json
import sys
from types import SimpleNamespace

from hydra import compose, initialize_config_module
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import OmegaConf
from scripted_policy import TEMPLATE, in_json, in_xml, logprob_of, next_command
from tiny import byte_tokenizer
from verl.experimental.agent_loop.agent_loop import DictConfigWrap, ToolListWrap
from verl.utils.dataset.rl_dataset import RLHFDataset
from verl.workers.rollout.llm_server import LLMServerClient
from verl.workers.rollout.replica import TokenOutput

from mendgym import MendgymError

tokenizer = byte_tokenizer(TEMPLATE)


class Client(LLMServerClient):
    """verl's own client, with a scripted server instead of Ray's. The weights are one step newer for each reply."""

    def __init__(self, config, aborts=0):
        super().__init__(config)
        self.asked, self.aborts = [], aborts

    async def _acquire_server(self, request_id, **request):
        return "scripted", SimpleNamespace(generate=SimpleNamespace(remote=self.reply))

    def _release_server(self, server_id, request_id):
        pass

    async def reply(self, prompt_ids, sampling_params, **request):
        if self.aborts:
            self.aborts -= 1
            return TokenOutput(token_ids=tokenizer.encode("Let me"), stop_reason="aborted")
        spell = in_json if self.config.actor_rollout_ref.rollout.multi_turn.format == "hermes" else in_xml
        tokens = tokenizer.encode(spell(next_command(tokenizer.decode(prompt_ids))))[: sampling_params["max_tokens"]]
        about = {"global_steps": len(self.asked), "spec_num_draft_tokens": 5}
        self.asked.append(sampling_params)
        logprobs = [logprob_of(token) for token in tokens] if sampling_params["logprobs"] else None
        return TokenOutput(token_ids=tokens, log_probs=logprobs, stop_reason="completed", extra_fields=about)


def configure(overrides):
    with initialize_config_module("verl.trainer.config", version_base=None):
        return compose("ppo_trainer", [*overrides, "actor_rollout_ref.rollout.name=vllm"])


def describe(output):
    marked = list(zip(output.response_ids, output.response_mask, strict=True))
    return {
        "reward": output.as_dict()["rm_scores"].sum().item(),
        "extra_fields": output.extra_fields,
        "whole": tokenizer.decode(output.prompt_ids + output.response_ids),
        "trained": tokenizer.decode([token for token, mask in marked if mask]),
        "logprobs_fit": output.response_logprobs
        and output.response_logprobs == [logprob_of(token) if mask else 0 for token, mask in marked],
    }


async def play(overrides, settings, beside_settings=None, logprobs=True, aborts=0, added_by_worker=("session_id",)):
    config = configure(overrides)
    agent, client = config.actor_rollout_ref.rollout.agent, Client(config, aborts)
    (entry,) = [e for e in OmegaConf.load(agent.agent_loop_config_path) if e.name == agent.default_agent_loop]
    wrapped = {"trainer_config": DictConfigWrap(config), "data_config": DictConfigWrap(config.data)}
    unused = {"processor": None, "tools": ToolListWrap([]), "dataset_cls": RLHFDataset}
    given = {"server_manager": client, "tokenizer": tokenizer, "hf_model_type": "qwen2", **wrapped, **unused}
    row = RLHFDataset(config.data.train_files, tokenizer, config.data)[0] | dict.fromkeys(added_by_worker, 0)
    try:
        loop = instantiate(entry, **given, settings=settings, **beside_settings or {})
        outputs = await loop.run({"temperature": 0.9, "logprobs": logprobs}, **row)
    except (InstantiationException, MendgymError) as error:
        return {"error": str(error.__cause__ or error)}
    return {"outputs": [describe(output) for output in outputs], "asked": client.asked}


async def play_all(jobs):
    return dict(zip(jobs, await asyncio.gather(*(play(**job) for job in jobs.values())), strict=True))


if __name__ == "__main__":
    print(json.dumps(asyncio.run(play_all(json.load(sys.stdin)))))
