"""Run in verl's environment: the rollout half of a trainer's step, on Ray, with a scripted server. Reads a job."""

import json
import os
import sys

import numpy
import ray
import torch
import transfer_queue as tq
from transformers import Qwen2Config
from verl.trainer.ppo.v1 import AgentLoopManagerTQ
from verl.trainer.ppo.v1.replay_buffer import ReplayBuffer
from verl.utils import tensordict_utils
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn
from verl_harnesses import Client, configure, tokenizer


class FailsOneEpisode(Client):
    """The first episode to ask gets no reply, ever."""

    doomed = None

    async def _acquire_server(self, request_id, **request):
        self.doomed = self.doomed or request_id
        if request_id == self.doomed:
            raise RuntimeError("The server is down.")
        return await super()._acquire_server(request_id, **request)


tokenizer.save_pretrained("model")
Qwen2Config(architectures=["Qwen2ForCausalLM"]).save_pretrained("model")
small = [
    "actor_rollout_ref.rollout.agent.num_workers=1",
    "transfer_queue.backend.SimpleStorage.num_data_storage_units=1",
]
config = configure([*json.load(sys.stdin), *small, f"actor_rollout_ref.model.path={os.path.abspath('model')}"])
ray.init(os.environ["RAY_ADDRESS"])
tq.init(config.transfer_queue)
manager = AgentLoopManagerTQ.create(config=config, llm_client=FailsOneEpisode(config))

rows = collate_fn([RLHFDataset(config.data.train_files, tokenizer, config.data)[0]])
batch = tensordict_utils.get_tensordict(rows | {"uid": numpy.array(["group"], dtype=object)})
tensordict_utils.assign_non_tensor_data(batch, "global_steps", 1)
tq.kv_batch_put(
    keys=["group"], partition_id="train", tags=[{"is_prompt": True, "status": "pending", "global_steps": 1}]
)
manager.generate_sequences(batch)
sampled, _ = ReplayBuffer("sync", config.trainer, None, "drop", {}).sample(
    global_steps=1, partition_id="train", batch_size=1
)

data = tq.kv_batch_get(keys=sampled.keys, partition_id="train", select_fields=["responses", "loss_mask", "rm_scores"])
found = {
    key: {"reward": scores.sum().item(), "trained": tokenizer.decode(torch.masked_select(tokens, mask.bool()))}
    for key, tokens, mask, scores in zip(
        sampled.keys, data["responses"], data["loss_mask"], data["rm_scores"], strict=True
    )
}
with open("found.json", "w") as file:  # the workers' logs share the output
    json.dump(found, file)
