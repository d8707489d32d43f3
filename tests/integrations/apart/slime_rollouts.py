"""Run beside a checkout of slime: its data source and its rollout function, with a scripted SGLang. Reads a job."""

import asyncio
import json
import sys
from argparse import Namespace
from pathlib import Path

import yaml
from aiohttp import web
from scripted_policy import TEMPLATE, in_xml, logprob_of, next_command
from slime.agent.aiohttp_threaded import run_app_in_thread
from slime.observability.rollout_data_utils import validate_rollout_id_annotated
from slime.rollout.data_source import RolloutDataSource
from slime.rollout.sglang_rollout import GenerateState, generate_and_rm_group
from slime.utils.misc import load_function
from tiny import byte_tokenizer

from mendgym import MendgymError

# slime's own parser of arguments imports Megatron and SGLang. These are the ones that its rollouts read.
DEFAULTS = dict.fromkeys(
    [
        *("dump_details", "rollout_max_prompt_len", "multimodal_keys", "tool_key", "apply_chat_template"),
        *("apply_chat_template_kwargs", "rollout_shuffle", "rollout_stop", "rollout_stop_token_ids", "sglang_dp_size"),
        *("rollout_skip_special_tokens", "custom_rm_path", "partial_rollout", "group_rm", "eval_max_context_len", "grpo_std_normalization"),
    ]
) | {
    "hf_checkpoint": "model", "rollout_global_dataset": True, "metadata_key": "metadata", "rollout_seed": 0,
    "n_samples_per_prompt": 1, "sglang_server_concurrency": 64, "rollout_num_engines": 1, "rollout_temperature": 0.9,
    "rollout_top_p": 1.0, "rollout_top_k": -1, "advantage_estimator": "grpo", "rewards_normalization": True,
}  # fmt: skip
tokenizer = byte_tokenizer(TEMPLATE)
server = Namespace()


async def sglang(request):
    body = await request.json()
    server.temperatures.add(body["sampling_params"]["temperature"])
    if server.aborts:
        server.rollout.aborted = True
        return web.json_response({"meta_info": {"finish_reason": {"type": "abort"}}})
    tokens = tokenizer.encode(server.preamble + in_xml(next_command(tokenizer.decode(body["input_ids"]))))
    logprobs = [[logprob_of(token), token, None] for token in tokens]
    return web.json_response({"meta_info": {"finish_reason": {"type": "stop"}, "output_token_logprobs": logprobs}})


def describe(sample):
    marked = list(zip(sample.tokens[-sample.response_length :], sample.loss_mask, strict=True))
    return {
        "reward": sample.reward,
        "status": sample.status.value,
        "metadata": sample.metadata,
        "trained": tokenizer.decode([token for token, mask in marked if mask]),
        "logprobs_fit": sample.rollout_log_probs == [logprob_of(token) if mask else 0 for token, mask in marked],
    }


async def play(usual, settings, arguments=None, preamble="", aborts=False, evaluation=False):
    args = Namespace(**vars(usual) | {"mendgym": usual.mendgym | settings} | (arguments or {}))
    vars(server).update(temperatures=set(), preamble=preamble, aborts=aborts, rollout=GenerateState(args))
    server.rollout.reset()
    (group,) = RolloutDataSource(args).get_samples(1)
    try:
        (samples,) = await generate_and_rm_group(args, group, server.rollout.sampling_params, evaluation=evaluation)
    except MendgymError as error:
        return {"error": str(error)}, []
    validate_rollout_id_annotated([[samples]])
    return {"samples": [describe(sample) for sample in samples], "temperatures": [*server.temperatures]}, samples


async def main(flags, jobs):
    tokenizer.save_pretrained("model")
    app = web.Application()
    app.router.add_post("/generate", sglang)
    router = {"sglang_router_ip": "127.0.0.1", "sglang_router_port": run_app_in_thread(app, host="127.0.0.1").port}
    given = {
        flag[2:].replace("-", "_"): yaml.safe_load(value) for flag, value in zip(flags[::2], flags[1::2], strict=True)
    }
    args = Namespace(**DEFAULTS | router | given | yaml.safe_load(Path(given["custom_config_path"]).read_text()))
    found, samples = {}, {}
    for name, job in jobs["episodes"].items():
        found[name], samples[name] = await play(args, **job)

    batch = []
    for index, (group, name) in enumerate(jobs["batch"]):
        batch += [type(s)(**vars(s) | {"group_index": group, "index": index}) for s in samples[name]]
    normalize = load_function(args.custom_reward_post_process_path)
    found["centred"] = normalize(args, batch)
    found["scaled"] = normalize(Namespace(**vars(args) | {"grpo_std_normalization": True}), batch)
    return found


print(json.dumps(asyncio.run(main(*json.load(sys.stdin)))))
