"""Describe what a model is fed in training, so that a run which can teach it nothing is noticed."""

import ctypes
import functools
import sys
import zlib
from collections import deque
from contextlib import suppress
from itertools import groupby
from typing import Any, Dict, List, Optional, Set, Tuple

import mendgym_lookups as look
import torch

Row = List[int]

_IGNORED_LABEL = -100
_LABELS = ("labels", "start_positions", "end_positions")
_MOST_BATCHES, _MOST_ROWS, _MOST_NODES, _SHOWN_TOKENS = 64, 64, 40, 16
_LEAST_LENGTHS, _MOST_RUNS = 3, 4  # a row of one repeated token may also have a start, an end and padding


class Feed:
    def __init__(self) -> None:
        self._tokenizers: List[Any] = []
        self._batches = 0
        self._named_ids: List[Row] = []
        self._positional_ids: Dict[int, List[Row]] = {}
        self._inputs: Dict[int, Set[Tuple[int, ...]]] = {}  # for each module, the distinct rows that it was given
        self._counted: List[int] = []  # for each loss, the labels that it does not ignore
        self._rows = 0  # of the latest batch
        self._labels_differ = False

    def note_tokenizers(self) -> None:
        """Keep each tokenizer that is made, since only it knows what its ids mean."""
        module: Any = sys.modules.get("transformers.tokenization_utils_base")
        if not module:
            return
        plain = module.PreTrainedTokenizerBase.__init__

        @functools.wraps(plain)
        def keep(tokenizer: Any, *args: Any, **kwargs: Any) -> None:
            plain(tokenizer, *args, **kwargs)
            self._tokenizers.append(tokenizer)

        module.PreTrainedTokenizerBase.__init__ = keep

    def note_call(self, module: Any, args: Tuple[Any, ...], kwargs: Dict[str, Any]) -> None:
        """Of a forward pass that may be trained on. Tensors that cannot be read, such as sparse ones, are left out."""
        self._batches += 1
        if self._batches > _MOST_BATCHES:
            return
        given = [*args, *(value for name, value in kwargs.items() if name not in _LABELS)]
        with suppress(RuntimeError, TypeError):
            self._inputs.setdefault(id(module), set()).update(_digests(given))
            self._rows = next((len(value) for value in given if isinstance(value, torch.Tensor) and value.dim()), 0)
            if isinstance(kwargs.get("labels"), torch.Tensor):
                self._note_targets(kwargs["labels"].detach(), None)
            if _are_ids(kwargs.get("input_ids")):
                self._named_ids += _attended(kwargs["input_ids"], kwargs.get("attention_mask"))
            elif args and _are_ids(args[0]):
                rows = _attended(args[0], kwargs.get("attention_mask"))
                self._positional_ids.setdefault(id(module), []).extend(rows)

    def note_loss(self, loss: Any) -> None:
        """Torch's losses keep their targets for the backward pass, wherever the script computes them."""
        nodes = deque([loss.grad_fn] if self._batches <= _MOST_BATCHES else [])
        for _ in range(_MOST_NODES):
            node: Any = nodes.popleft() if nodes else None
            with suppress(AttributeError, RuntimeError):
                self._note_targets(node._saved_target.detach(), getattr(node, "_saved_ignore_index", None))
                continue
            nodes.extend(following for following, _ in getattr(node, "next_functions", ()) if following)

    def _note_targets(self, targets: Any, ignored: Optional[int]) -> None:
        ignored_label = ctypes.c_int64(_IGNORED_LABEL if ignored is None else ignored).value  # torch gives it unsigned
        self._counted.append(int((targets != ignored_label).sum()))
        if self._rows and not targets.numel() % self._rows:
            by_example = targets.reshape(self._rows, -1)
            self._labels_differ |= bool((by_example != by_example[0]).any())

    def described(self) -> Dict[str, Any]:
        rows = self._named_ids or next(iter(self._positional_ids.values()), [])
        found = {
            "saw_inputs": any(self._inputs.values()),
            "same_inputs": bool(self._inputs) and all(len(distinct) == 1 for distinct in self._inputs.values()),
            "saw_labels": bool(self._counted),
            "any_label": any(self._counted),
            "labels_differ": self._labels_differ,
        }
        readings = list(filter(None, (_read_with(tokenizer, rows) for tokenizer in self._tokenizers if rows)))
        if not readings:
            return {**found, "one_token": _repeat_one_token(rows)}
        return {**found, **max(readings, key=lambda reading: reading["known"])}  # the benefit of the doubt


def _are_ids(value: Any) -> bool:
    is_whole = isinstance(value, torch.Tensor) and value.dtype in (torch.int32, torch.int64)
    return is_whole and value.dim() > 1 and value.shape[-1] != 1


def _attended(ids: Any, mask: Any) -> List[Row]:
    if not isinstance(mask, torch.Tensor) or mask.shape != ids.shape:
        mask = torch.ones_like(ids)
    pairs = zip(ids.flatten(0, -2)[:_MOST_ROWS], mask.flatten(0, -2))
    return [row[kept.bool()].tolist() for row, kept in pairs]


def _digests(inputs: List[Any]) -> Set[Tuple[int, ...]]:
    """One for each distinct example in a batch. None at all if part of the input is no tensor, and so is unseen."""
    if not all(value is None or isinstance(value, (torch.Tensor, bool, int, float, str)) for value in inputs):
        return set()
    tensors = [value.detach()[:_MOST_ROWS] for value in inputs if isinstance(value, torch.Tensor) and value.dim()]
    return {tuple(zlib.crc32(row.double().numpy().tobytes()) for row in rows) for rows in zip(*tensors)}


def _read_with(tokenizer: Any, rows: List[Row]) -> Optional[Dict[str, Any]]:
    """What the rows hold, if this tokenizer can have made them."""
    ids = [token for row in rows for token in row]
    with suppress(Exception):  # a tokenizer may be half built, or the script's own class
        if max(ids, default=0) >= len(tokenizer) or min(ids, default=0) < 0:
            return None
        unknown = tokenizer.unk_token_id
        other_roles = tokenizer.pad_token_id, tokenizer.eos_token_id, tokenizer.bos_token_id
        special = {unknown, *other_roles, tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id}
        return {
            "known": sum(token not in special for token in ids),
            "unknown": 0 if unknown in other_roles else ids.count(unknown),
            "example": " ".join(map(str, tokenizer.convert_ids_to_tokens(rows[0][:_SHOWN_TOKENS]))),
            "tokenizer": type(tokenizer).__name__,
            "vocabulary": len(tokenizer),
            "signature": look.signature(type(tokenizer).__name__, type(tokenizer)),
        }
    return None


def _repeat_one_token(rows: List[Row]) -> bool:
    """Whether the rows differ only in how often a token is repeated, as they do if every word is unknown."""
    shapes = {tuple(token for token, _ in groupby(row)) for row in rows}
    longest = max(shapes, key=len, default=())
    are_alike = len(longest) <= _MOST_RUNS and shapes <= {longest, longest[:-1], longest[1:]}
    return are_alike and len(set(map(tuple, rows))) >= _LEAST_LENGTHS
