"""What can be compared of a model's weights, and of the files that a script saved."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, Dict, List

import numpy
import torch

# The libraries write these, with timings and with settings that equivalent repairs spell differently.
_BOOKKEEPING = re.compile(r"trainer_state|_results\.json$|README|(training_args|optimizer|scheduler|rng_state)\.")
_SETTINGS = re.compile(r"(config|^tokenizer|special_tokens_map)\.json$")
# These tell how a file came to be saved, and not what a model or a tokenizer that loads it does.
_INCIDENTAL = {"use_cache", "padding", "truncation", "_from_model_config", "_name_or_path", "architectures", "dtype"}
_MAX_TEXT_BYTES = 100000
_SAMPLED_VALUES = 1 << 16


def tensors_in(value: Any) -> "Iterator[Any]":
    return (tensor for _, tensor in _named("", value))


def summary(tensors: List[Any]) -> List[float]:
    """The length of all the values, and their extent along a fixed direction. The tensors' order does not matter."""
    # Some biases have no true gradient. Adam turns their rounding noise into steps, which equal runs do not share.
    tensors = [tensor for tensor in tensors if tensor.dim() > 1] or tensors
    squares = along = 0.0
    for tensor in tensors:
        values = tensor.detach().flatten()[:: 1 + 2 * (tensor.numel() // _SAMPLED_VALUES)].double().numpy()
        squares += float(values @ values)
        along += float(values @ numpy.cos(numpy.arange(len(values)))) / max(1, len(values)) ** 0.5
    return [squares**0.5, along / max(1, len(tensors)) ** 0.5]


def file_stamps() -> Dict[str, Any]:
    paths = (os.path.normpath(os.path.join(folder, name)) for folder, _, names in os.walk(".") for name in names)
    return {path: os.lstat(path).st_mtime_ns for path in paths}


def saved_files(before: Dict[str, Any]) -> "Iterator[Any]":
    """Each file that was written, with a summary of its tensors, its settings, its text, or nothing."""
    for path, stamp in file_stamps().items():
        if stamp != before.get(path) and not path.endswith(".lock"):
            try:
                yield path, None if _BOOKKEEPING.search(os.path.basename(path)) else _content(path)
            except Exception:  # whatever the script wrote, in whatever state
                yield path, "unreadable"


def _content(path: str) -> Any:
    if path.endswith(".safetensors"):
        from safetensors.torch import load_file

        return _weights(load_file(path))
    if path.endswith((".pt", ".pth", ".bin")):
        return _weights(torch.load(path, weights_only=True))
    if not path.endswith((".json", ".jsonl", ".txt", ".csv", ".tsv", ".jinja")):
        return None
    with open(path, encoding="utf-8") as file:
        if _SETTINGS.search(os.path.basename(path)):
            settings = json.load(file)
            return {"settings": {key: _digest(value) for key, value in settings.items() if key not in _INCIDENTAL}}
        return file.read() if os.path.getsize(path) < _MAX_TEXT_BYTES else None


def _weights(loaded: Any) -> Dict[str, Any]:
    named = dict(_named("", loaded))
    vectors = {name: tensor for name, tensor in named.items() if tensor.dim() < 2}
    return {
        "all": summary(list(named.values())),
        "matrices": {name: summary([tensor]) for name, tensor in named.items() if name not in vectors},
        "vectors": {name: _for_each_value(summary([tensor]), tensor.numel()) for name, tensor in vectors.items()},
    }


def _for_each_value(found: List[float], count: int) -> List[float]:
    return [found[0] / max(1, count) ** 0.5, found[1]]


def _named(name: str, value: Any) -> "Iterator[Any]":
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, (list, tuple, Mapping)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _named(f"{name}/{key}", item)


def _digest(value: Any) -> str:
    is_a_set = isinstance(value, list) and all(isinstance(item, str) for item in value)
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return hashlib.sha256(json.dumps(sorted(value) if is_a_set else value, sort_keys=True).encode()).hexdigest()[:12]
