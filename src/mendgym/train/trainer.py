"""TRL's GRPOTrainer, taking steps on episodes that have already been played.

The episodes reach TRL through its `rollout_func`, with an `env_mask`, and their rewards through a reward function. TRL
then works out the advantages, the loss and the update. A callback keeps each step's figures.

Those hooks want the same number of rows in every step, which two roles and a warm start cannot give. So this class
overrides `training_step`, and `compute_loss` for the warm start. It also calls three of TRL's private methods, and so
pyproject.toml pins TRL's minor version.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from transformers import PrinterCallback, TrainerCallback
from trl import GRPOTrainer

from mendgym.errors import MendgymError
from mendgym.train import prefixtree
from mendgym.train.sequences import Row

_KEPT_FIGURES = ("loss", "grad_norm", "entropy", "sampling/")  # the last tell how far vLLM is from the model
_BY_COMPLETION_TOKEN = ("completion_ids", "completion_mask", "tool_mask", "sampling_per_token_logps")


class Step(NamedTuple):
    role: str
    shares: list[list[Row]]
    """For each process, as many whole groups."""
    group_size: int
    rows_at_once: int
    learning_rate: float
    supervised: bool


class Sampled(NamedTuple):
    ids: list[int]
    logprobs: list[float] | None
    """The sampler's own, if it is not the model that is trained."""


def played_episodes(prompts: list[str], trainer: "StepTrainer") -> dict[str, Any]:
    """TRL's `rollout_func`. The keys that it does not know go on to the reward function."""
    columns = {name: [getattr(row, name) for row in trainer.rows] for name in Row._fields}
    return columns if trainer.use_vllm else columns | {"logprobs": None}


def recorded(reward: list[float | None], **_: object) -> list[float | None]:
    return reward


class StepFigures(TrainerCallback):  # type: ignore[misc]
    """Keeps a step's figures from the loggers, which get them later under the name of the role."""

    def __init__(self) -> None:
        self.last: dict[str, float] = {}

    def on_log(self, *_: object, logs: dict[str, Any], **__: object) -> None:
        if "loss" in logs:
            kept = {name: value for name, value in logs.items() if name.startswith(_KEPT_FIGURES)}
            self.last = {name: value for name, value in kept.items() if value is not None and math.isfinite(value)}
            logs.clear()


class StepTrainer(GRPOTrainer):  # type: ignore[misc]
    """One `train()` call serves a whole run, so vLLM, DDP and the loggers start once.

    The optimiser skips parameters that have no gradient, and counts steps for each parameter. So it acts as a separate
    one for each role's adapter.
    """

    def __init__(self, model: Any, options: Any, tokenizer: Any, next_step: Callable[[], Step | None]) -> None:
        placeholder = Dataset.from_dict({"prompt": [""] * options.world_size})
        super().__init__(
            model, recorded, options, placeholder, processing_class=tokenizer, rollout_func=played_episodes
        )
        self.args.steps_per_generation = 1  # it has only served to size vLLM's engine
        for weight in filter(lambda weight: weight.requires_grad, model.parameters()):
            weight.data = weight.data.float()  # TRL puts QLoRA's in bfloat16, where most steps would round to nothing
        self.figures = StepFigures()
        self.callback_handler.callbacks.insert(0, self.figures)
        self.remove_callback(PrinterCallback)
        self.create_optimizer()
        self.rows: list[Row] = []
        self._next_step = next_step
        self._is_supervised = False
        self._in_vllm: tuple[str, int] | None = None

    def complete(self, prompts: list[list[int]], max_tokens: int, *, greedy: bool) -> list[Sampled]:
        """One reply to each prompt, from the active adapter."""
        top_k = 1 if greedy else self.top_k
        if self.use_vllm:
            self.vllm_generation.max_completion_length, self.vllm_generation.top_k = max_tokens, top_k
            # TRL sends vLLM the active adapter's weights once a step, but here one step can need both roles'.
            wanted = self.model.active_adapter, self.state.global_step
            self._last_loaded_step = self.state.global_step if self._in_vllm == wanted else -1
            self._in_vllm = wanted
        else:
            self.generation_kwargs.update(max_new_tokens=max_tokens, top_k=top_k)
            self.generation_config.update(max_new_tokens=max_tokens, top_k=top_k, use_cache=True)
        replies, logprobs, _ = self._generate_single_turn(prompts, None, {}, 1)
        return [*map(Sampled, replies, logprobs or [None] * len(replies))]

    def set_step_count(self, steps: int) -> None:
        self.state.global_step = self._globalstep_last_logged = steps

    def training_step(self, model: Any, *_: object) -> Any:
        if not (step := self._next_step()):
            self.control.should_training_stop = True
            return torch.zeros((), device=self.args.device)
        for group in self.optimizer.param_groups:
            group["lr"] = step.learning_rate
        self.model.set_adapter(step.role)
        model.train()
        self._is_supervised, batches = step.supervised, self._batches(step)
        # TRL scales the loss by these two, as if the batches had come from its own accumulation.
        self.current_gradient_accumulation_steps = self.args.steps_per_generation = len(batches)
        loss = sum(self._backward(model, batch) for batch in batches)
        self.current_gradient_accumulation_steps = self.args.steps_per_generation = 1
        self._require_gradient(step.role)
        return loss

    def compute_loss(self, model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        if not self._is_supervised:
            return super().compute_loss(model, inputs, *arguments, **options)
        ids, mask = (torch.cat([inputs[f"prompt_{part}"], inputs[f"completion_{part}"]], 1) for part in ("ids", "mask"))
        logs = self._get_per_token_logps_and_entropies(model, ids, mask, inputs["completion_ids"].size(1))[0]
        tokens = inputs["num_items_in_batch"] / self.accelerator.num_processes
        return -(logs * inputs["completion_mask"] * inputs["tool_mask"]).sum() / tokens

    def _batches(self, step: Step) -> list[dict[str, Any]]:
        """This process's rows as tensors with their advantages, a few at a time."""
        self.rows, self.num_generations = step.shares[self.accelerator.process_index], step.group_size
        self._last_loaded_step = self.state.global_step  # nothing is sampled now, so vLLM needs no weights
        tensors = self._generate_and_score_completions([{"prompt": ""} for _ in self.rows])
        # Every process must make as many passes, so one with fewer rows keeps some of its empty ones.
        count = max(sum(not row.is_empty for row in share) for share in step.shares)
        order = sorted(range(len(self.rows)), key=lambda at: self.rows[at].is_empty)[:count]
        return [*_split(tensors, order, step.rows_at_once, self.pad_to_multiple_of or 1)]

    def _backward(self, model: Any, batch: dict[str, Any]) -> Any:
        with self.compute_loss_context_manager():
            loss = self.compute_loss(model, batch)
        self.accelerator.backward(loss)
        return loss.detach()

    def _require_gradient(self, role: str) -> None:
        moved = {f".{role}." in name for name, weight in self.model.named_parameters() if weight.grad is not None}
        if moved != {True}:
            raise MendgymError(f"a bug in mendgym: the step for {role} would not train that adapter alone.")


class TreeTrainer(StepTrainer):
    """For `model.share_prefixes`. Its model attends by tree, so both sampling and the loss go through `prefixtree`."""

    def complete(self, prompts: list[list[int]], max_tokens: int, *, greedy: bool) -> list[Sampled]:
        temperature = 0.0 if greedy else self.temperature
        replies = prefixtree.generate(self.model, prompts, max_tokens, temperature, self.eos_token_ids)
        return [Sampled(reply, None) for reply in replies]

    def _get_per_token_logps_and_entropies(self, model: Any, ids: Any, mask: Any, kept: int, **_: Any) -> Any:
        return *prefixtree.log_probabilities(model, ids, mask, kept, self.temperature), None


def _split(tensors: Mapping[str, Any], rows: Sequence[int], size: int, multiple: int) -> Iterator[dict[str, Any]]:
    """These rows in parts of `size`, each padded only to its own length, rounded up to `multiple`."""
    for at in range(0, len(rows), size):
        part = {name: tensor[rows[at : at + size]] if tensor.dim() else tensor for name, tensor in tensors.items()}
        longest = (max(1, int(part[f"{side}_mask"].sum(1).max())) for side in ("prompt", "completion"))
        prompt, completion = (math.ceil(length / multiple) * multiple for length in longest)
        part |= {name: part[name][:, -prompt:] for name in ("prompt_ids", "prompt_mask")}
        yield part | {name: part[name][:, :completion] for name in _BY_COMPLETION_TOKEN if name in part}
