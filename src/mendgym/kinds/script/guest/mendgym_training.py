"""Report what a training script really does: each step, each evaluation, and the files that it saves.

The hooks are on torch, not on a trainer, so any training loop is seen.
"""

import hashlib
import re
import sys
import weakref
from collections.abc import Mapping
from typing import Any, Dict, List, Optional

import mendgym_report
import mendgym_steady
import numpy
import torch
from mendgym_feeding import Feed
from mendgym_saved import file_stamps, saved_files, summary, tensors_in
from torch.optim.optimizer import register_optimizer_step_post_hook

_NOISE = 1e-3
_UNCOMMON_SEED = 739_201  # for a script without one. If it were 0, deleting `set_seed(0)` would change nothing
_MAIN_INPUTS = ("input_ids", "pixel_values", "input_values", "input_features", "inputs_embeds", "decoder_input_ids")
_TIMINGS = re.compile(r"runtime|per_second|_time$")


class Probe:
    def __init__(self, report: mendgym_report.Report, seed: int) -> None:
        self._report = report
        self._seed = seed
        self._depth = 0
        self._models: Any = weakref.WeakSet()
        self._trained: List[Any] = []
        self._batches: List[str] = []
        self._losses: List[float] = []
        self._before = file_stamps()
        self._vectors: List[Any] = []
        self._feed: Optional[Feed] = None

    def install(self, *, is_steady: bool, looks_around: bool) -> None:
        if looks_around:
            self._feed = Feed()
            self._feed.note_tokenizers()
        numpy.random.seed(_UNCOMMON_SEED)
        torch.default_generator.manual_seed(_UNCOMMON_SEED)
        if is_steady:
            mendgym_steady.install()
            self._perturb = lambda module: None  # type: ignore[method-assign]
        call, backward = torch.nn.Module.__call__, torch.autograd.backward

        def call_and_record(module: Any, *args: Any, **kwargs: Any) -> Any:
            if self._depth or next(module.parameters(), None) is None:
                return call(module, *args, **kwargs)
            self._perturb(module)
            if self._feed and torch.is_grad_enabled():
                self._feed.note_call(module, args, kwargs)
            self._depth += 1
            try:
                output = call(module, *args, **kwargs)
            finally:
                self._depth -= 1
            self._forward(module, [*(kwargs.get(name) for name in _MAIN_INPUTS), args, kwargs], output)
            return output

        def backward_and_record(tensors: Any, *args: Any, **kwargs: Any) -> Any:
            if not self._depth:  # activation checkpointing calls back into both hooks
                for loss in tensors_in(tensors):
                    self._note_loss(loss)
            self._depth += 1
            try:
                return backward(tensors, *args, **kwargs)
            finally:
                self._depth -= 1

        torch.nn.Module.__call__ = call_and_record
        torch.autograd.backward = backward_and_record
        register_optimizer_step_post_hook(self._step)
        self._watch_metrics()

    def finish(self) -> None:
        now = (parameter for parameter in self._trained if parameter.dim() < 2)
        is_touched = not all(map(torch.equal, self._vectors, now))  # `summary` leaves them out
        files = dict(saved_files(self._before))
        self._report.send(final_weights=[*summary(self._trained), is_touched], files=files)
        if self._feed:
            self._report.send(fed=self._feed.described())

    def _note_loss(self, loss: Any) -> None:
        self._losses.append(float(loss.detach().sum()))
        if self._feed:
            self._feed.note_loss(loss)

    def _perturb(self, module: Any) -> None:
        """Secret noise makes a recorded run useless. Adding it keeps the script's own initialisation in play."""
        if module in self._models:
            return
        self._models.update(module.modules())
        generator = torch.Generator().manual_seed(self._seed)
        for parameter in module.parameters():
            if parameter.is_floating_point():
                parameter.data += (torch.randn(parameter.shape, generator=generator) * _NOISE).to(parameter.dtype)

    def _forward(self, module: Any, inputs: List[Any], output: Any) -> None:
        main = next(tensors_in(inputs), None)
        batch = hashlib.sha256(repr(main.tolist() if main is not None else None).encode()).hexdigest()[:12]
        if torch.is_grad_enabled() and module.training:
            self._batches.append(batch)
        else:
            logits = output.get("logits") if isinstance(output, Mapping) else None
            scores = (tensor for tensor in tensors_in([logits, output]) if tensor.is_floating_point() and tensor.dim())
            self._report.send(
                evaluation=batch, output=next((float(s.detach().double().abs().mean()) for s in scores), 0.0)
            )

    def _step(self, optimizer: Any, *ignored: Any) -> None:
        groups = [group for group in optimizer.param_groups if group["params"]]
        self._trained = [parameter for group in groups for parameter in group["params"] if parameter.requires_grad]
        self._vectors = [parameter.detach().clone() for parameter in self._trained if parameter.dim() < 2]
        self._report.send(
            step=True,
            rates=sorted({float(group.get("lr") or 0) for group in groups}),
            batches=self._batches,
            losses=self._losses,
            parameters=sum(parameter.numel() for parameter in self._trained),
            weights=summary(self._trained),
        )
        self._batches, self._losses = [], []

    def _watch_metrics(self) -> None:
        trainers: Any = sys.modules.get("transformers.trainer")
        if trainers:
            log = trainers.Trainer.log

            def log_and_record(trainer: Any, logs: Dict[str, Any], *args: Any, **kwargs: Any) -> Any:
                wanted = {k: v for k, v in logs.items() if k.startswith("eval_") and not _TIMINGS.search(k)}
                if wanted:
                    self._report.send(metrics={k: float(v) for k, v in wanted.items() if isinstance(v, (int, float))})
                return log(trainer, logs, *args, **kwargs)

            trainers.Trainer.log = log_and_record
