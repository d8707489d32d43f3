"""Run each distinct prefix through the model once.

A group shares its prompt, and most patches in it begin alike. So the rows of a batch are merged into a tree of tokens,
which is fed as one sequence in which each token attends only to its ancestors. The results are those of separate rows.
"""

from collections.abc import Container, Iterable, Sequence
from typing import Any

import torch
from transformers import DynamicCache

MOST_PROMPTS = 20  # in one tree, since the cost of attention grows with all its tokens
_ROOT = -1


class PrefixTree:
    def __init__(self) -> None:
        self._nodes: dict[tuple[int, int], int] = {}
        self._tokens: list[int] = []
        self._parents: list[int] = []
        self._depths: list[int] = []

    def __len__(self) -> int:
        return len(self._tokens)

    def add(self, tokens: Iterable[int], parent: int = _ROOT) -> list[int]:
        """The node of each token."""
        path = []
        for token in tokens:
            node = self._nodes.setdefault((parent, token), len(self))
            if node == len(self):
                self._tokens.append(token)
                self._parents.append(parent)
                self._depths.append(0 if parent == _ROOT else self._depths[parent] + 1)
            path.append(parent := node)
        return path

    def inputs(self, start: int, wanted: Sequence[int], like: Any) -> dict[str, Any]:
        """Model inputs for the nodes from `start` on, the others being cached, to give the logits after `wanted`."""
        mask = torch.full((len(self) - start, len(self)), torch.finfo(like.dtype).min, dtype=like.dtype)
        for node in range(start, len(self)):
            seen, ancestor = [node], self._parents[node]
            if ancestor >= start:
                mask[node - start] = mask[ancestor - start]
            while _ROOT < ancestor < start:
                seen.append(ancestor)
                ancestor = self._parents[ancestor]
            mask[node - start, seen] = 0
        tensors = {
            "input_ids": torch.tensor([self._tokens[start:]]),
            "position_ids": torch.tensor([self._depths[start:]]),
            "attention_mask": mask[None, None],
            "logits_to_keep": torch.tensor(wanted) - start,
        }
        return {name: tensor.to(like.device) for name, tensor in tensors.items()}


def supports_trees(config: Any) -> bool:
    """Whether every layer takes the mask as it is given: a sliding window or a recurrent layer would not."""
    kinds = getattr(config, "layer_types", None)
    is_full = set(kinds) == {"full_attention"} if kinds else not getattr(config, "sliding_window", None)
    return is_full and hasattr(config, "rope_parameters") and config._attn_implementation in ("sdpa", "eager")


@torch.no_grad()  # type: ignore[untyped-decorator]
def generate(
    model: Any, prompts: Sequence[Sequence[int]], max_tokens: int, temperature: float, stops: Container[int]
) -> list[list[int]]:
    """One independent completion for each prompt, with its stop token. A temperature of 0 is greedy."""
    tree, cache, like = PrefixTree(), DynamicCache(), model.get_input_embeddings().weight
    tips = {row: tree.add(prompt)[-1] for row, prompt in enumerate(prompts)}
    completions: list[list[int]] = [[] for _ in prompts]
    cached = 0
    while tips:
        wanted = sorted({*tips.values()})
        if wanted[0] < cached:  # a completion has run on into a longer prompt, whose logits were not kept
            cache.crop(wanted[0] - cached)
            cached = wanted[0]
        logits = model(**tree.inputs(cached, wanted, like), cache=cache, use_cache=True).logits[0]
        known, cached = dict(zip(wanted, logits.float(), strict=True)), len(tree)
        for row, tip in list(tips.items()):
            token = _pick(known[tip], temperature)
            completions[row].append(token)
            if token in stops or len(completions[row]) == max_tokens:
                del tips[row]
            else:
                (tips[row],) = tree.add([token], tip)
    return completions


def _pick(logits: Any, temperature: float) -> int:
    if not temperature:
        return int(logits.argmax())
    # Several times faster than torch.multinomial, which draws a random number for every token of the vocabulary.
    below = (logits / temperature).softmax(-1).cumsum(-1, dtype=torch.float64)
    return int(torch.searchsorted(below, below[-1] * torch.rand((), dtype=torch.float64).item()))


def log_probabilities(model: Any, like: Any, ids: Any, mask: Any, kept: int, temperature: float) -> tuple[Any, Any]:
    """The log-probability of each of the last `kept` tokens of padded rows, and the entropy where each was drawn."""
    tree = PrefixTree()
    nodes = torch.zeros(ids.shape, dtype=torch.long)
    for row, real in enumerate(mask.bool().cpu()):
        nodes[row, real] = torch.tensor(tree.add(ids[row].cpu()[real].tolist()))
    used = mask[:, -kept:].bool()
    wanted, place = (nodes[:, -kept - 1 : -1] * used.cpu()).unique(return_inverse=True)
    logits = model(**tree.inputs(0, wanted.tolist(), like), use_cache=False).logits[0]
    logs = (logits.float() / temperature).log_softmax(-1)
    with torch.no_grad():
        entropy = -(logs.exp() * logs).sum(-1)
    return logs[place, ids[:, -kept:]] * used, entropy[place] * used
