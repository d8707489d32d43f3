"""The model of a run, as its loop sees it: something to sample from, to update and to save.

Each of the trainer's steps pulls an `Update` from the loop, which plays its episodes through this class meanwhile. With
several processes the loop runs in the first, and the others do what it tells them.
"""

import gc
import io
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, gather_object
from safetensors import SafetensorError
from transformers import Trainer

from mendgym.episodes.rollout import Request
from mendgym.episodes.trajectory import Turn
from mendgym.errors import DataError
from mendgym.patch.extract import continuing
from mendgym.train.adapters import load_adapters, load_model, playing
from mendgym.train.config import Config
from mendgym.train.groups import Update
from mendgym.train.sequences import Row, rows_of
from mendgym.train.template import Template
from mendgym.train.trainer import Sampled, Step, StepTrainer, TreeTrainer
from mendgym.train.treeattention import attend_by_tree

Item = TypeVar("Item")

_OPTIMIZER = "optimizer.pt"


class Learner:
    def __init__(self, config: Config, options: Any, template: Template) -> None:
        self.model = load_model(config, options.device, bf16=options.bf16)
        self._config, self._template, self._processes = config, template, options.world_size
        # TRL sizes vLLM's engine by this number of its batches.
        replies_at_once = max(config.model.sample_batch, config.episodes_a_round / self._processes)
        options.steps_per_generation = math.ceil(replies_at_once / options.train_batch_size)
        kind = TreeTrainer if config.model.share_prefixes and attend_by_tree(self.model) else StepTrainer
        self.trainer = kind(self.model, options, template.tokenizer, self._next_step)
        self._updates: Iterator[Update] = iter(())

    @property
    def last_step(self) -> dict[str, float]:
        """Its figures, such as the loss."""
        return self.trainer.figures.last

    def learn(self, updates: Iterator[Update]) -> None:
        """Take a step for each update. `updates` is run only in the first process, and may call the methods below."""
        self._updates = updates
        self.trainer.train()

    def sample(self, role: str, requests: Sequence[Request], seed: str | None) -> list[Turn | None]:
        """A `RoleSampler`. An episode's first prompt is always answered, and a later one only if a reply would fit."""
        context = getattr(self.model.config, "max_position_embeddings", math.inf)
        room = min(self._config.repair.episode_tokens, context) - self._config.roles[role].reply_tokens
        prompts = [*map(self._template.prompt_ids, requests)]
        asked = [at for at, request in enumerate(requests) if not request.previous or len(prompts[at]) <= room]
        turns: list[Turn | None] = [None] * len(requests)
        if asked:
            # Every process gets as many prompts, since vLLM's sampling is collective.
            shares = self._dealt([prompts[at] for at in asked], filler=prompts[asked[0]])
            for at, reply in zip(asked, self._everywhere("_sample", role, shares, seed), strict=False):
                turns[at] = self._turn(requests[at], prompts[at], reply)
        return turns

    def reset_optimizer(self) -> None:
        """Moments from supervised steps would shrink the first steps of GRPO, whose gradients are far smaller."""
        self._everywhere("_reset_optimizer")

    def report(self, metrics: Mapping[str, float]) -> None:
        """To the loggers of `report_to`."""
        Trainer.log(self.trainer, dict(metrics))

    def save(self, folder: Path) -> None:
        try:
            self.model.save_pretrained(folder, save_embedding_layers=False)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        (folder / "README.md").unlink(missing_ok=True)
        state = io.BytesIO()  # writing a file itself, torch reports a full disk as a failed assertion
        torch.save({"steps": self.trainer.state.global_step, "optimizer": self.trainer.optimizer.state_dict()}, state)
        (folder / _OPTIMIZER).write_bytes(state.getbuffer())

    def load(self, folder: Path) -> None:
        self._everywhere("_load", folder)

    def _turn(self, request: Request, prompt: list[int], reply: Sampled) -> Turn:
        decode = self._template.tokenizer.decode
        text = continuing(decode(prompt[-8:]), decode(reply.ids, skip_special_tokens=True))
        return Turn(
            messages=request.messages,
            reply={"role": "assistant", "content": text},
            finish_reason="stop" if reply.ids[-1] in self.trainer.eos_token_ids else "length",
            prompt_ids=prompt,
            reply_ids=reply.ids,
            logprobs=reply.logprobs,
        )

    def _step_for(self, update: Update) -> Step:
        groups = [rows for group in update.groups for rows in rows_of(group)]
        size = len(groups[0])
        shares = self._dealt(groups, filler=[Row.empty(0.0)] * size)
        rows = [[row for group in share for row in group] for share in shares]
        at_once = self._config.model.update_batch
        if update.supervised and self._config.model.share_prefixes:  # as many prompts as a pass over groups has
            at_once = max(1, at_once // self._config.roles[update.role].group_size)
        return Step(update.role, rows, size, at_once, update.learning_rate, update.supervised)

    def _dealt(self, items: list[Item], filler: Item) -> list[list[Item]]:
        """An equal share for each process, in order."""
        each = math.ceil(len(items) / self._processes)
        padded = items + [filler] * (each * self._processes - len(items))
        return [padded[at : at + each] for at in range(0, len(padded), each)]

    # What every process does when the first one says so.

    def _everywhere(self, method: str, *arguments: object) -> Any:
        broadcast_object_list([(method, arguments)])
        return getattr(self, method)(*arguments)

    def _next_step(self) -> Step | None:
        if self.trainer.accelerator.is_main_process:
            update = next(self._updates, None)
            step = self._step_for(update) if update else None
            broadcast_object_list([step])
            return step
        while True:
            (order,) = broadcast_object_list([None])
            if order is None or isinstance(order, Step):
                return order
            getattr(self, order[0])(*order[1])

    def _sample(self, role: str, shares: list[list[list[int]]], seed: str | None) -> list[Sampled]:
        process, max_tokens = self.trainer.accelerator.process_index, self._config.roles[role].reply_tokens
        torch.manual_seed(random.Random(f"{seed} {process}").getrandbits(63))
        prompts = shares[process]
        size = len(prompts) if self.trainer.use_vllm else self._config.model.sample_batch
        replies = []
        self.model.eval()
        with playing(self.model, role):
            for at in range(0, len(prompts), size):
                replies += self.trainer.complete(prompts[at : at + size], max_tokens, greedy=seed is None)
        return list(gather_object(replies))

    def _reset_optimizer(self) -> None:
        self.trainer.optimizer.state.clear()

    def _load(self, folder: Path) -> None:
        load_adapters(self.model, folder, self._config.roles)
        try:
            saved = torch.load(folder / _OPTIMIZER, map_location="cpu", weights_only=True)
            self.trainer.optimizer.load_state_dict(saved["optimizer"])
        except Exception as error:  # torch raises all kinds for a damaged file
            raise DataError(f"{folder / _OPTIMIZER} cannot be loaded: {error}") from error
        self.trainer.set_step_count(saved["steps"])


def leave_process_group() -> None:
    """End gloo's threads. One that frees a tensor while the interpreter shuts down aborts the process."""
    gc.collect()  # they last as long as a trainer refers to the group
    PartialState().destroy_process_group()
