"""Other names for the same thing, of the kinds that libraries really choose."""

import random
import re
from collections.abc import Iterator

# Words that libraries swap for each other.
SYNONYMS = {
    "train": "training fit learn", "eval": "evaluation validation", "evaluate": "eval validate score",
    "max": "maximum longest", "num": "n total", "dir": "path folder", "steps": "iters updates",
    "strategy": "mode policy schedule", "size": "len dim", "length": "len size tokens", "type": "kind family",
    "dataset": "data corpus", "save": "store write export", "pretrained": "checkpoint weights", "from": "load of",
    "map": "apply transform", "predict": "infer forecast", "get": "make build create", "rename": "relabel alias",
    "select": "choose pick", "columns": "cols fields", "column": "col field", "decode": "detokenize render",
    "set": "fix apply", "prepare": "setup wrap", "epochs": "passes rounds", "labels": "classes targets",
    "model": "module network", "args": "arguments options", "config": "settings spec", "collator": "collate batcher",
    "trainer": "learner runner", "arguments": "args options", "tensors": "arrays format", "hidden": "model embedding",
    "layers": "blocks", "attention": "attn self", "intermediate": "mlp ffn", "vocab": "vocabulary lexicon",
    "position": "pos sequence", "padding": "pad fill", "truncation": "truncate clip", "output": "run result",
    "device": "gpu replica", "batch": "microbatch group", "learning": "step update", "seed": "rng random",
    "report": "log send", "remove": "drop discard", "shuffle": "permute mix", "dict": "mapping columns",
    "split": "partition divide", "test": "holdout validation", "compute": "make report", "metrics": "scores measures",
    "token": "symbol piece", "processing": "processor preprocessing", "target": "adapted wrapped", "iter": "batches",
    "step": "update advance", "backward": "backprop", "generate": "sample complete", "filter": "keep where",
    "label": "target class", "text": "content body", "loss": "objective cost", "logits": "scores activations",
    "predictions": "outputs guesses", "ids": "indices", "input": "source", "grad": "gradient", "zero": "clear reset",
    "return": "output as", "merge": "fuse fold", "with": "using", "parameters": "params weights", "rate": "speed",
}  # fmt: skip
_PREFIXES = {"call": "run_ do_ start_", "argument": "default_ use_ base_", "column": "raw_ input_ source_ main_"}
_SUFFIXES = {"call": "_now _all _v2", "argument": "_value _option _setting", "column": "_raw _field _value _col"}


def with_synonyms(name: str) -> Iterator[str]:
    """The name with one word swapped."""
    for word in re.finditer(r"[A-Z]?[a-z]+", name):
        for other in SYNONYMS.get(word[0].lower(), "").split():
            yield name[: word.start()] + (other.title() if word[0].istitle() else other) + name[word.end() :]


def fresh_names(name: str, kind: str, rng: random.Random, count: int = 3) -> list[str]:
    """Of a call, an argument or a column. Another seed gives others."""
    once = list(with_synonyms(name))
    names = once + [twice for first in once for twice in with_synonyms(first) if twice != name]
    if name.islower():
        stem = rng.choice([name, *once])
        names += [rng.choice(_PREFIXES[kind].split()) + stem, stem + rng.choice(_SUFFIXES[kind].split())]
    names = sorted(set(names))
    return rng.sample(names, min(count, len(names)))


def are_synonyms(one: str, other: str) -> bool:
    return other in SYNONYMS.get(one, "").split() or one in SYNONYMS.get(other, "").split()
