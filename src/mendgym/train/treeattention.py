"""Attention over a tree of tokens, in which each token sees only its ancestors.

The linear layers get the tree's nodes as one sequence. Attention gets them in blocks, one for each prompt, so its cost
does not grow with the number of prompts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

import numpy
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AttentionInterface

_NAME = "mendgym_tree"


class Memory:
    """Each layer's keys and values, by node."""

    def __init__(self) -> None:
        self._layers: dict[Any, Any] = {}

    def write(self, layer: Any, nodes: Any, states: Any) -> Any:
        """Returns the states of all nodes so far. `nodes` ascends."""
        kept = self._layers.get(layer, states[:0])
        if (needed := int(nodes[-1]) + 1) > len(kept):
            kept = self._layers[layer] = torch.cat([kept, states.new_empty((needed, *states.shape[1:]))])
        return kept.index_copy_(0, nodes, states)


@dataclass(frozen=True)
class Layout:
    """Who attends to whom in one pass through the model."""

    nodes: Any
    queries: Any
    """By block, positions in `nodes`."""
    keys: Any
    """By block, the nodes that any of its queries sees."""
    mask: Any
    order: Any
    """Where each of `nodes` stands among the flattened `queries`."""
    memory: Memory | None

    @classmethod
    def of(
        cls, nodes: Sequence[int], owners: Sequence[int], sights: Sequence[int], memory: Memory | None, device: Any
    ) -> "Layout":
        """`owners` gives each node's block. `sights` gives the nodes that it sees, as the bits of a number."""
        blocks: dict[int, list[int]] = {}
        for at, node in enumerate(nodes):
            blocks.setdefault(owners[node], []).append(at)
        keys = [_bits([reduce(or_, (sights[nodes[at]] for at in block))])[0].nonzero()[0] for block in blocks.values()]
        queries = numpy.zeros((len(blocks), max(map(len, blocks.values()))), dtype=numpy.int64)
        mask = numpy.zeros((*queries.shape, max(map(len, keys))), dtype=bool)
        mask[:, :, 0] = True  # a root, which every node of a block sees; padding that saw nothing would give NaN
        order = numpy.zeros(len(nodes), dtype=numpy.int64)
        for row, (block, seen) in enumerate(zip(blocks.values(), keys, strict=True)):
            queries[row, : len(block)] = block
            mask[row, : len(block), : len(seen)] = _bits([sights[nodes[at]] for at in block])[:, seen]
            order[block] = row * queries.shape[1] + numpy.arange(len(block))
        padded = pad_sequence([torch.from_numpy(seen) for seen in keys], batch_first=True)
        arrays = (nodes, queries, padded, mask[:, None], order)
        nodes, queries, padded, mask, order = (torch.as_tensor(array, device=device) for array in arrays)
        return cls(nodes, queries, padded, mask, order, memory)


def _bits(numbers: Sequence[int]) -> Any:
    size = max(numbers).bit_length() // 8 + 1
    packed = numpy.frombuffer(b"".join(number.to_bytes(size, "little") for number in numbers), dtype=numpy.uint8)
    return numpy.unpackbits(packed.reshape(-1, size), axis=1, bitorder="little")


def _attend(layer: Any, query: Any, key: Any, value: Any, _: None, *, layout: Layout, **options: Any) -> Any:
    states = torch.cat([key[0], value[0]], -1).transpose(0, 1)
    if layout.memory:
        states = layout.memory.write(layer, layout.nodes, states)
    keys, values = _in_blocks(states, layout.keys).split([key.size(-1), value.size(-1)], -1)
    queries = _in_blocks(query[0].transpose(0, 1), layout.queries)
    output = _attention(queries, keys, values, layout.mask, options.get("scaling") or query.size(-1) ** -0.5)
    return output.transpose(1, 2).flatten(0, 1).index_select(0, layout.order)[None], None


def _attention(queries: Any, keys: Any, values: Any, mask: Any, scale: float) -> Any:
    if not (values.is_cpu and values.dtype == torch.bfloat16):
        attend = torch.nn.functional.scaled_dot_product_attention
        return attend(queries, keys, values, mask, scale=scale, enable_gqa=True)
    # torch's fused kernel makes no use of a CPU's bfloat16 instructions, and takes twice as long as plain products.
    by_key_head = (queries * scale).reshape(*keys.shape[:2], -1, queries.size(-1))
    scores = (by_key_head @ keys.transpose(2, 3)).view(*queries.shape[:3], -1)
    weights = scores.add_(torch.where(mask, 0.0, -torch.inf).to(scores.dtype)).softmax(-1)
    return (weights.view(*by_key_head.shape[:3], -1) @ values).view(*queries.shape[:3], -1)


def _in_blocks(states: Any, places: Any) -> Any:
    """From (node, head, width) to (block, head, place, width)."""
    return states.index_select(0, places.flatten()).unflatten(0, places.shape).transpose(1, 2)


def supports_trees(config: Any) -> bool:
    """Whether every layer attends to all ancestors: a sliding window or a recurrent layer would not."""
    kinds = getattr(config, "layer_types", None)
    is_full = set(kinds) == {"full_attention"} if kinds else not getattr(config, "sliding_window", None)
    return is_full and hasattr(config, "rope_parameters")


def attend_by_tree(model: Any) -> bool:
    """From now on `model` takes only trees. False, with a warning, if its attention cannot be replaced."""
    AttentionInterface.register(_NAME, _attend)
    model.set_attn_implementation(_NAME)
    return bool(model.config._attn_implementation == _NAME)
