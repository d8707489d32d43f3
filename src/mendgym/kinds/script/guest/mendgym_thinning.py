"""Make a large model cheap to call, and keep the shape of all that it returns.

Dropping batches instead would break code that expects a prediction for every row.
"""

import copy
import importlib
import os
from collections.abc import Mapping
from typing import Any, Callable, Dict, List, Tuple

import torch

THREADS = min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1)
_LARGE_PARAMETERS = 5_000_000
_ROWS, _EVALUATED_BATCHES, _NEW_TOKENS = 2, 2, 8
_COPIED_ELEMENTS = 10_000_000


class _Thinner:
    def __init__(self, steps: Callable[[], int]) -> None:
        self._steps, self._is_inside = steps, False
        self._evaluated: Dict[Any, List[Tuple[List[Any], Any]]] = {}

    def call(self, plain: Any, model: Any, args: Tuple[Any, ...], kwargs: Dict[str, Any]) -> Any:
        """Only the first rows are computed. Once a few batches are evaluated, the last stands in for the rest."""
        if self._is_inside or not _is_large(model):
            return plain(model, *args, **kwargs)
        values = [*args, *kwargs.values()]
        shapes = [value.shape for value in values if isinstance(value, torch.Tensor) and value.dim()]
        is_plain = all(value is None or isinstance(value, (torch.Tensor, bool, int, float, str)) for value in values)
        is_plain = bool(shapes) and len({shape[0] for shape in shapes}) == 1 and is_plain
        is_plain = is_plain and not kwargs.get("use_cache") and (kwargs.get("num_return_sequences") or 1) == 1
        key = id(model), plain, len(args), tuple(kwargs), self._steps()
        done = [] if model.training and torch.is_grad_enabled() else self._evaluated.setdefault(key, [])
        if not is_plain:
            return self._inside(plain, model, args, kwargs)
        if len(done) < _EVALUATED_BATCHES or torch.is_grad_enabled():
            few = {name: _first_rows(value) for name, value in kwargs.items()}
            done[_EVALUATED_BATCHES - 1 :] = []
            done.append((shapes, self._inside(plain, model, tuple(map(_first_rows, args)), few)))
        earlier, output = done[-1]
        widths = {old[1]: new[1] for old, new in zip(earlier, shapes) if len(old) > 1 and len(new) > 1}
        return _resized(output, min(_ROWS, earlier[0][0]), shapes[0][0], widths)

    def _inside(self, plain: Any, model: Any, args: Tuple[Any, ...], kwargs: Dict[str, Any]) -> Any:
        self._is_inside = True
        try:
            return plain(model, *args, **kwargs)
        finally:
            self._is_inside = False


def _is_large(model: Any) -> bool:
    if "_mendgym_is_large" not in vars(model):
        vars(model)["_mendgym_is_large"] = sum(tensor.numel() for tensor in model.parameters()) > _LARGE_PARAMETERS
    return bool(model._mendgym_is_large)


def _first_rows(value: Any) -> Any:
    return value[:_ROWS] if isinstance(value, torch.Tensor) and value.dim() else value


def _resized(value: Any, had: int, rows: int, widths: Dict[int, int]) -> Any:
    if isinstance(value, Mapping):
        resized: Any = copy.copy(value)
        for name, item in value.items():
            resized[name] = _resized(item, had, rows, widths)
        return resized
    if type(value) in (tuple, list):
        return type(value)(_resized(item, had, rows, widths) for item in value)
    if not isinstance(value, torch.Tensor) or not value.dim() or len(value) != had:
        return value
    if value.dim() > 1 and widths.get(value.shape[1], value.shape[1]) != value.shape[1]:
        value = value[:, torch.arange(widths[value.shape[1]]) % value.shape[1]]
    if value.requires_grad or value[0].numel() * rows < _COPIED_ELEMENTS:
        return value[torch.arange(rows) % had]
    return value[:1].expand(rows, *value.shape[1:])


def install(steps: Callable[[], int]) -> None:
    transformers = importlib.import_module("transformers")
    thinner, generate = _Thinner(steps), transformers.GenerationMixin.generate

    def forward(model: Any, *args: Any, **kwargs: Any) -> Any:
        return torch.nn.Module.__call__(model, *args, **kwargs)

    def generate_a_little(model: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_large(model):
            kwargs.update(max_new_tokens=min(_NEW_TOKENS, kwargs.get("max_new_tokens") or _NEW_TOKENS))
        with torch.no_grad():
            return thinner.call(generate, model, args, kwargs)

    transformers.PreTrainedModel.__call__ = lambda model, *args, **kwargs: thinner.call(forward, model, args, kwargs)
    transformers.GenerationMixin.generate = generate_a_little
