"""Run train.py and report what it really did: each step, each evaluation, and the files that it saved.

The hooks are on torch, not on a trainer, so any training loop is seen.
"""

import hashlib
import os
import random
import re
import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Dict, List

import mendgym_launch
import mendgym_report
import numpy
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

SCRIPT = "train.py"
_NOISE = 1e-3
_MAIN_INPUTS = ("input_ids", "pixel_values", "input_values", "input_features", "inputs_embeds", "decoder_input_ids")
_TIMINGS = re.compile(r"runtime|per_second|_time$")
# The libraries write these, with timings and with settings that equivalent repairs spell differently.
_BOOKKEEPING = re.compile(r"config\.json$|tokenizer|special_tokens|trainer_state|_results\.json$|README|^vocab|^merges")
_MAX_TEXT_BYTES = 100000
_WATCHED = {
    "transformers": ("Trainer", "TrainingArguments", "PreTrainedTokenizerBase", "PreTrainedModel"),
    "datasets": ("Dataset",),
    "trl": ("SFTTrainer", "SFTConfig"),
}


class Probe:
    def __init__(self, report: mendgym_report.Report, seed: int) -> None:
        self._report = report
        self._seed = seed
        self._depth = 0
        self._models: Any = weakref.WeakSet()
        self._trained: List[Any] = []
        self._batches: List[str] = []
        self._losses: List[float] = []

    def install(self) -> None:
        call, backward = torch.nn.Module.__call__, torch.autograd.backward

        def call_and_record(module: Any, *args: Any, **kwargs: Any) -> Any:
            if self._depth or next(module.parameters(), None) is None:
                return call(module, *args, **kwargs)
            self._perturb(module)
            self._depth += 1
            try:
                output = call(module, *args, **kwargs)
            finally:
                self._depth -= 1
            self._forward(module, [*(kwargs.get(name) for name in _MAIN_INPUTS), args, kwargs], output)
            return output

        def backward_and_record(tensors: Any, *args: Any, **kwargs: Any) -> Any:
            if not self._depth:  # activation checkpointing calls back into both hooks
                self._losses += [float(tensor.detach().sum()) for tensor in _tensors(tensors)]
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
        self._report.send(final_weights=_summary(self._trained), files=dict(_saved_files()))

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
        main = next(_tensors(inputs), None)
        batch = hashlib.sha256(repr(main.tolist() if main is not None else None).encode()).hexdigest()[:12]
        if torch.is_grad_enabled() and module.training:
            self._batches.append(batch)
        else:
            logits = output.get("logits") if isinstance(output, Mapping) else None
            scores = (tensor for tensor in _tensors([logits, output]) if tensor.is_floating_point() and tensor.dim())
            self._report.send(
                evaluation=batch, output=next((float(s.detach().double().abs().mean()) for s in scores), 0.0)
            )

    def _step(self, optimizer: Any, *ignored: Any) -> None:
        groups = [group for group in optimizer.param_groups if group["params"]]
        self._trained = [parameter for group in groups for parameter in group["params"] if parameter.requires_grad]
        self._report.send(
            step=True,
            rates=sorted({float(group.get("lr") or 0) for group in groups}),
            batches=self._batches,
            losses=self._losses,
            parameters=sum(parameter.numel() for parameter in self._trained),
            weights=_summary(self._trained),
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


def _tensors(value: Any) -> "Iterator[Any]":
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, Mapping)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(item)


def _summary(tensors: List[Any]) -> List[float]:
    """The length of all the values, and their extent along a fixed direction. The tensors' order does not matter."""
    # Some biases have no true gradient. Adam turns their rounding noise into steps, which equal runs do not share.
    tensors = [tensor for tensor in tensors if tensor.dim() > 1] or tensors
    squares = along = 0.0
    for tensor in tensors:
        values = tensor.detach().double().flatten().numpy()
        squares += float(values @ values)
        along += float(values @ numpy.cos(numpy.arange(len(values)))) / max(1, len(values)) ** 0.5
    return [squares**0.5, along / max(1, len(tensors)) ** 0.5]


def _saved_files() -> "Iterator[Any]":
    """Each file with what can be compared of it: a summary of its tensors, its text, or nothing."""
    for folder, _, names in os.walk("."):
        for name in names:
            path = os.path.normpath(os.path.join(folder, name))
            if path != SCRIPT and not path.endswith(".lock"):
                try:
                    yield path, None if _BOOKKEEPING.search(name) else _content(path)
                except Exception:  # whatever the script wrote, in whatever state
                    yield path, "unreadable"


def _content(path: str) -> Any:
    if path.endswith(".safetensors"):
        from safetensors.torch import load_file

        return _summary(list(load_file(path).values()))
    if path.endswith((".pt", ".pth", ".bin")) and not re.search(
        r"(training_args|optimizer|scheduler|rng_state)\.", path
    ):
        return _summary(list(_tensors(torch.load(path, weights_only=True))))
    if path.endswith((".json", ".jsonl", ".txt", ".csv", ".tsv")) and os.path.getsize(path) < _MAX_TEXT_BYTES:
        with open(path, encoding="utf-8") as file:
            return file.read()
    return None


def main() -> int:
    job, report = mendgym_report.start()
    probe = Probe(report, job.pop("seed"))
    probe.install()
    for library, names in _WATCHED.items():
        loaded = vars(sys.modules[library]) if library in sys.modules else {}
        report.watch(*(loaded[name] for name in names if name in loaded))
    report.watch(torch.nn.Module, torch.autograd, Probe)
    # A script without a seed of its own must still do the same thing twice.
    random.seed(0)
    numpy.random.seed(0)
    torch.default_generator.manual_seed(0)
    sys.path[0] = os.getcwd()
    status = mendgym_launch.run_script([SCRIPT], lambda trace: report.send(error=trace))
    report.check()
    probe.finish()
    report.send(finished=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
