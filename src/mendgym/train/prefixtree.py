"""Run each distinct prefix through the model once.

A group shares its prompt, and most patches in it begin alike. So the rows of a batch are merged into a tree of tokens.
The results are those of separate rows.
"""

from collections.abc import Container, Iterable, Sequence
from typing import Any

import torch

from mendgym.train.treeattention import Layout, Memory

_ROOT = -1
_LONGEST_GUESS = 8
_GUESSES_PER_PASS = 96  # on a CPU, a pass has the fixed cost of about forty tokens


class PrefixTree:
    def __init__(self) -> None:
        self._nodes: dict[tuple[int, int], int] = {}
        self._tokens: list[int] = []
        self._sights: list[int] = []
        self._owners: list[int] = []

    def __len__(self) -> int:
        return len(self._tokens)

    def add(self, tokens: Iterable[int], parent: int = _ROOT) -> list[int]:
        """The node of each token."""
        path = []
        for token in tokens:
            node = self._nodes.setdefault((parent, token), len(self))
            if node == len(self):
                self._tokens.append(token)
                self._sights.append(1 << node | (0 if parent == _ROOT else self._sights[parent]))
                self._owners.append(_ROOT if parent == _ROOT else self._owners[parent])
            path.append(parent := node)
        return path

    def add_prompt(self, tokens: Iterable[int]) -> list[int]:
        """Its new nodes, and all that follow them, form a block."""
        start = len(self)
        path = self.add(tokens)
        self._owners[start:] = [start] * (len(self) - start)
        return path

    def logits(self, model: Any, device: Any, start: int, wanted: Sequence[int], memory: Memory | None = None) -> Any:
        """Those after each of `wanted`. `memory` holds the nodes before `start`."""
        fed = {node: at for at, node in enumerate(sorted({*wanted, *range(start, len(self))}))}
        output = model(
            input_ids=torch.tensor([[self._tokens[node] for node in fed]], device=device),
            position_ids=torch.tensor([[self._sights[node].bit_count() - 1 for node in fed]], device=device),
            logits_to_keep=torch.tensor([fed[node] for node in wanted], device=device),
            layout=Layout.of(list(fed), self._owners, self._sights, memory, device),
            use_cache=False,
        )
        return output.logits[0].float()


@torch.no_grad()  # type: ignore[untyped-decorator]
def generate(
    model: Any, prompts: Sequence[Sequence[int]], max_tokens: int, temperature: float, stops: Container[int]
) -> list[list[int]]:
    """One independent completion for each prompt, with its stop token. A temperature of 0 is greedy.

    A patch mostly copies, so each pass also runs a guess at what comes next. Every token is still drawn from the model:
    a right guess only means that the logits after it are there already.
    """
    tree, memory, cached = PrefixTree(), Memory(), 0
    tips = {row: tree.add_prompt(prompt)[-1] for row, prompt in enumerate(prompts)}
    completions: list[list[int]] = [[] for _ in prompts]
    while tips:
        rows = {tip: row for row, tip in tips.items()}
        most = min(_LONGEST_GUESS, _GUESSES_PER_PASS // len(rows))
        guesses = (tree.add(_guess([*prompts[row], *completions[row]], most), tip) for tip, row in rows.items())
        wanted = sorted({*rows}.union(*guesses))
        logits = tree.logits(model, model.device, cached, wanted, memory)
        known, cached = dict(zip(wanted, _cumulative(logits, temperature), strict=True)), len(tree)
        for row in list(tips):
            while row in tips and tips[row] in known:
                completions[row].append(token := _pick(known[tips[row]]))
                if token in stops or len(completions[row]) == max_tokens:
                    del tips[row]
                else:
                    (tips[row],) = tree.add([token], tips[row])
    return completions


def _guess(tokens: list[int], most: int) -> list[int]:
    """What followed the longest earlier copy of the end of `tokens`, and no more of it than that copy is long."""
    best, follows = 0, 0
    for at in (at for at in range(len(tokens) - 1) if tokens[at] == tokens[-1]):
        length = next((back for back in range(min(at + 1, most)) if tokens[at - back] != tokens[-1 - back]), most)
        if length >= best:
            best, follows = length, at + 1
    return tokens[follows : follows + best]


def _cumulative(logits: Any, temperature: float) -> Any:
    if not temperature:
        return (torch.arange(logits.size(1), device=logits.device) >= logits.argmax(-1, keepdim=True)).double()
    return (logits / temperature).softmax(-1).cumsum(-1, dtype=torch.float64)


def _pick(below: Any) -> int:
    """Several times faster than torch.multinomial, which draws a random number for every token of the vocabulary."""
    return int(torch.searchsorted(below, below[-1] * torch.rand((), dtype=torch.float64).item(), right=True))


def log_probabilities(model: Any, ids: Any, mask: Any, kept: int, temperature: float) -> tuple[Any, Any]:
    """The log-probability of each of the last `kept` tokens of padded rows, and the entropy where each was drawn."""
    tree = PrefixTree()
    nodes = torch.zeros(ids.shape, dtype=torch.long)
    for row, (tokens, real) in enumerate(zip(ids.cpu(), mask.bool().cpu(), strict=True)):
        prompt = tree.add_prompt(tokens[:-kept][real[:-kept]].tolist())
        nodes[row, real] = torch.tensor(prompt + tree.add(tokens[-kept:][real[-kept:]].tolist(), prompt[-1]))
    used = mask[:, -kept:].bool()
    wanted, place = (nodes[:, -kept - 1 : -1] * used.cpu()).unique(return_inverse=True)
    logs = (tree.logits(model, ids.device, 0, wanted.tolist()) / temperature).log_softmax(-1)
    entropy = -(logs.exp() * logs).sum(-1)
    return logs[place, ids[:, -kept:]] * used, entropy[place] * used
