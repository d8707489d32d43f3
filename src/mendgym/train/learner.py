"""TRL's GRPOTrainer, made to serve two roles in turn.

There is one trainer and one `train()` call for the whole run, so vLLM, DDP and the loggers start once. Each step pulls
an `Update` from the self-play loop, which samples through this trainer meanwhile. TRL then replays those samples, and
works out the advantages, the loss and the step. The optimiser skips parameters that have no gradient, and counts steps
for each parameter, so it acts as a separate one for each role.

With several processes the loop runs in the first, and the others do what it tells them.
"""

import gc
import io
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, gather_object
from datasets import Dataset
from safetensors import SafetensorError
from transformers import PrinterCallback, Trainer
from trl import GRPOTrainer

from mendgym.errors import DataError, MendgymError
from mendgym.patch.extract import continuing
from mendgym.policy.model import Prompt, in_unicode, user_prompt
from mendgym.train import prefixtree
from mendgym.train.adapters import load_adapters, load_model, playing
from mendgym.train.config import Config
from mendgym.train.groups import Group, Rollout, ToolPrompt, Update
from mendgym.train.transcripts import Template
from mendgym.train.treeattention import attend_by_tree

_OPTIMIZER = "optimizer.pt"
_TRLS_FIGURES = ("entropy", "sampling/")  # the second tell how far vLLM's probabilities are from the model's
_BY_COMPLETION_TOKEN = ("completion_ids", "completion_mask", "sampling_per_token_logps")


def recorded(reward: list[float | None], **_: object) -> list[float | None]:
    return reward


class Learner(GRPOTrainer):  # type: ignore[misc]
    def __init__(self, config: Config, options: Any, tokenizer: Any) -> None:
        model = load_model(config, options.device, bf16=options.bf16)
        placeholder = Dataset.from_dict({"prompt": [user_prompt("")] * options.world_size})
        # TRL sizes vLLM's engine by this number of its batches.
        options.steps_per_generation = math.ceil(
            _replies_at_once(config, options.world_size) / options.train_batch_size
        )
        super().__init__(model, recorded, options, train_dataset=placeholder, processing_class=tokenizer)
        self.args.steps_per_generation = 1
        for weight in filter(lambda weight: weight.requires_grad, model.parameters()):
            weight.data = weight.data.float()  # TRL puts QLoRA's in bfloat16, where most steps would round to nothing
        self.remove_callback(PrinterCallback)
        self.last_step: dict[str, float] = {}
        self._config = config
        self._uses_trees = config.model.share_prefixes and attend_by_tree(model)
        self._updates: Iterator[Update] = iter(())
        self._update: Update | None = None
        self._replayed: list[Rollout] = []
        self._in_vllm: tuple[str, int] | None = None
        self.create_optimizer()

    def learn(self, updates: Iterator[Update]) -> None:
        """Take a step for each update. `updates` is run only in the first process, and may call the methods below."""
        self._updates = updates
        self.train()

    def sample(self, role: str, prompts: Sequence[Prompt], n: int, *, seed: str | None) -> list[list[Rollout]]:
        if not prompts:
            return []
        # Every process gets as many prompts, since vLLM's sampling is collective.
        padded = [prompts[at % len(prompts)] for at in range(self._padded(len(prompts)))]
        replies = self._everywhere("_sample", role, padded, n, seed)
        return [replies[at * n : (at + 1) * n] for at in range(len(prompts))]

    def reset_optimizer(self) -> None:
        """Moments from supervised steps would shrink the first steps of GRPO, whose gradients are far smaller."""
        self._everywhere("_reset_optimizer")

    def report(self, metrics: Mapping[str, float]) -> None:
        """To the loggers of `report_to`."""
        Trainer.log(self, dict(metrics))

    def save(self, folder: Path) -> None:
        try:
            self.model.save_pretrained(folder, save_embedding_layers=False)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        (folder / "README.md").unlink(missing_ok=True)
        state = io.BytesIO()  # writing a file itself, torch reports a full disk as a failed assertion
        torch.save({"steps": self.state.global_step, "optimizer": self.optimizer.state_dict()}, state)
        (folder / _OPTIMIZER).write_bytes(state.getbuffer())

    def load(self, folder: Path) -> None:
        self._everywhere("_load", folder)

    # What every process does when the first one says so.

    def _everywhere(self, method: str, *arguments: object) -> Any:
        broadcast_object_list([(method, arguments)])
        return getattr(self, method)(*arguments)

    def _next_update(self) -> Update | None:
        if self.accelerator.is_main_process:
            update = next(self._updates, None)
            broadcast_object_list([update])
            return update
        while True:
            (order,) = broadcast_object_list([None])
            if order is None or isinstance(order, Update):
                return order
            getattr(self, order[0])(*order[1])

    def _reset_optimizer(self) -> None:
        self.optimizer.state.clear()

    def _load(self, folder: Path) -> None:
        load_adapters(self.model, folder, self._config.roles)
        try:
            saved = torch.load(folder / _OPTIMIZER, map_location="cpu", weights_only=True)
            self.optimizer.load_state_dict(saved["optimizer"])
        except Exception as error:  # torch raises all kinds for a damaged file
            raise DataError(f"{folder / _OPTIMIZER} cannot be loaded: {error}") from error
        self.state.global_step = self._globalstep_last_logged = saved["steps"]

    def _sample(self, role: str, prompts: Sequence[Prompt], n: int, seed: str | None) -> list[Rollout]:
        settings = self._config.roles[role]
        rows = [ids for ids in self._tokenize_prompts(self._own(prompts))[0] for _ in range(n)]
        torch.manual_seed(random.Random(f"{seed} {self.accelerator.process_index}").getrandbits(63))
        size = len(rows) if self.use_vllm else max(1, self._config.model.sample_batch // n) * n
        replies = []
        with playing(self.model, role):
            for at in range(0, len(rows), size):
                replies += self._complete(role, rows[at : at + size], n, settings.reply_tokens, greedy=seed is None)
        return list(gather_object(replies))

    def _complete(self, role: str, rows: list[list[int]], n: int, max_tokens: int, *, greedy: bool) -> list[Rollout]:
        self.model.eval()
        if self._uses_trees:
            temperature = 0.0 if greedy else self.temperature
            tokens, logprobs = prefixtree.generate(self.model, rows, max_tokens, temperature, self.eos_token_ids), None
        else:
            top_k = 1 if greedy else self.top_k
            if self.use_vllm:
                self.vllm_generation.max_completion_length, self.vllm_generation.top_k = max_tokens, top_k
                # TRL sends vLLM the active adapter's weights once a step, but here one step can need both roles'.
                is_loaded = self._in_vllm == (role, self.state.global_step)
                self._last_loaded_step = self.state.global_step if is_loaded else -1
                self._in_vllm = role, self.state.global_step
            else:
                self.generation_kwargs.update(max_new_tokens=max_tokens, top_k=top_k)
                self.generation_config.update(max_new_tokens=max_tokens, top_k=top_k, use_cache=True)
            tokens, logprobs, _ = super()._generate_single_turn(rows, None, {}, n)
        endings = self.processing_class.batch_decode([row[-8:] for row in rows])
        texts = map(continuing, endings, self.processing_class.batch_decode(tokens, skip_special_tokens=True))
        return [
            Rollout(text, cut_off=ids[-1] not in self.eos_token_ids, tokens=tuple(ids), logprobs=tuple(logs))
            for text, ids, logs in zip(texts, tokens, logprobs or [()] * len(rows), strict=True)
        ]

    def _padded(self, count: int) -> int:
        processes: int = self.accelerator.num_processes
        return math.ceil(count / processes) * processes

    def _own(self, items: Sequence[Any]) -> list[Any]:
        share = len(items) // self.accelerator.num_processes
        return list(items[self.accelerator.process_index * share :][:share])

    # TRL's hooks.

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Any:
        self._update = update = self._next_update()
        if update is None:
            self.control.should_training_stop = True
            return torch.zeros((), device=self.args.device)
        for group in self.optimizer.param_groups:
            group["lr"] = update.learning_rate
        self.model.set_adapter(update.role)
        model.train()
        batches = list(_split(self._replay(update), self._config.model.update_batch, self.pad_to_multiple_of or 1))
        # TRL scales the loss by these two, as if the batches had come from its own accumulation.
        self.current_gradient_accumulation_steps = self.args.steps_per_generation = len(batches)
        try:
            loss = sum(Trainer.training_step(self, model, batch) for batch in batches)
        finally:
            self.current_gradient_accumulation_steps = self.args.steps_per_generation = 1
        self._require_gradient(update.role)
        return loss

    def _replay(self, update: Update) -> dict[str, Any]:
        """The update's samples as tensors, with their advantages."""
        groups: list[Group] = list(update.groups)
        size = len(groups[0].samples)
        groups += [groups[0].with_rewards([0.0] * size)] * (self._padded(len(groups)) - len(groups))
        pairs = [(group.prompt, sample) for group in self._own(groups) for sample in group.samples]
        self._replayed = [self._tokenized(sample.reply) for _, sample in pairs]
        self.num_generations = size
        batch: dict[str, Any] = self._generate_and_score_completions(
            [{"prompt": prompt, "reward": sample.reward} for prompt, sample in pairs]
        )
        return batch

    def _tokenized(self, reply: Rollout) -> Rollout:
        if reply.tokens:
            return reply
        tokens = self.processing_class(reply.text, add_special_tokens=False)["input_ids"]
        return replace(reply, tokens=(*tokens, self.processing_class.eos_token_id))

    def _require_gradient(self, role: str) -> None:
        moved = {f".{role}." in name for name, weight in self.model.named_parameters() if weight.grad is not None}
        if moved != {True}:
            raise MendgymError(f"a bug in mendgym: the step for {role} would not train that adapter alone.")

    def _tokenize_prompts(self, prompts: list[Prompt]) -> Any:
        tokens, *others = super()._tokenize_prompts([in_unicode(prompt) for prompt in prompts])
        template = Template(self.processing_class, self.chat_template_kwargs)
        for at, prompt in enumerate(prompts):
            if isinstance(prompt, ToolPrompt):
                tokens[at] = template.tokens(prompt, prompt.tools, asks=True)
        return tokens, *others

    def _generate_single_turn(self, *_: object, **__: object) -> Any:
        # A gold patch was not sampled. For NaN, TRL leaves out its correction for vLLM's probabilities.
        logprobs = [list(reply.logprobs) or [math.nan] * len(reply.tokens) for reply in self._replayed]
        return [list(reply.tokens) for reply in self._replayed], logprobs if self.use_vllm else None, None

    def _prepare_inputs(self, inputs: Any) -> Any:
        return Trainer._prepare_inputs(self, inputs)

    def compute_loss(self, model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        if not (self._update and self._update.supervised):
            return super().compute_loss(model, inputs, *arguments, **options)
        ids, mask = (torch.cat([inputs[f"prompt_{part}"], inputs[f"completion_{part}"]], 1) for part in ("ids", "mask"))
        logs = self._get_per_token_logps_and_entropies(model, ids, mask, inputs["completion_ids"].size(1))[0]
        tokens = inputs["num_items_in_batch"] / self.accelerator.num_processes
        return -(logs * inputs["completion_mask"]).sum() / tokens

    def _get_per_token_logps_and_entropies(self, model: Any, ids: Any, mask: Any, kept: int, **options: Any) -> Any:
        if not self._uses_trees:
            return super()._get_per_token_logps_and_entropies(model, ids, mask, kept, **options)
        return *prefixtree.log_probabilities(model, ids, mask, kept, self.temperature), None

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Keep the step's figures for the loop, which reports them under the role's name."""
        kept = {name: values for name, values in self._metrics["train"].items() if name.startswith(_TRLS_FIGURES)}
        self.last_step = {name: logs[name] for name in ("loss", "grad_norm") if name in logs}
        self.last_step |= {name: mean for name, values in kept.items() if math.isfinite(mean := fmean(values))}
        self._metrics["train"].clear()
        self.control.should_log = False


def leave_process_group() -> None:
    """End gloo's threads. One that frees a tensor while the interpreter shuts down aborts the process."""
    gc.collect()  # they last as long as a trainer refers to the group
    PartialState().destroy_process_group()


def _replies_at_once(config: Config, processes: int) -> int:
    a_round = max(role.groups * role.group_size for role in config.roles.values())
    return max(config.model.sample_batch, math.ceil(a_round / processes))


def _split(batch: Mapping[str, Any], size: int, multiple: int) -> Iterator[dict[str, Any]]:
    """Into parts of `size` rows, each padded only to its own length, rounded up to `multiple`."""
    for at in range(0, len(batch["advantages"]), size):
        part = {name: tensor[at : at + size] if tensor.dim() else tensor for name, tensor in batch.items()}
        longest = (max(1, int(part[f"{side}_mask"].sum(1).max())) for side in ("prompt", "completion"))
        prompt, completion = (math.ceil(length / multiple) * multiple for length in longest)
        part |= {name: part[name][:, -prompt:] for name in ("prompt_ids", "prompt_mask")}
        yield part | {name: part[name][:, :completion] for name in _BY_COMPLETION_TOKEN if name in part}
