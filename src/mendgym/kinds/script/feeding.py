"""Judge what a model was fed in a run: a script can end well, and still teach it nothing."""

import math
from collections.abc import Mapping
from typing import Any

from mendgym.kinds.script.fingerprint import TrainingRun


def why_it_learns_nothing(run: TrainingRun) -> str:
    """Empty unless the model's inputs, its labels or its loss show that the training is in vain."""
    fed = run.fed
    if fault := _fault_of_the_tokens(fed):
        return fault
    if fed.get("one_token"):
        return "each of its inputs only repeats one token, as if no word were in the vocabulary."
    if fed.get("saw_labels") and not fed.get("any_label"):
        return "every label is masked, so that the loss ignores it. Look at how the labels are made and truncated."
    if fed.get("same_inputs") and fed.get("labels_differ"):
        return "it is fed the same input for every example, although their labels differ."
    losses = _losses(run)
    if losses and not any(map(math.isfinite, losses)):
        return f"its loss is {losses[0]} at every step."
    if run.steps and not all(map(math.isfinite, run.steps[-1].get("weights", ()))):
        return "its weights are no longer finite numbers."
    return ""


def what_was_seen(run: TrainingRun) -> str:
    """A sentence on which parts of the feed passed the check, and which could not be read."""
    parts = {
        "its inputs are not all the same": run.fed.get("saw_inputs") and not run.fed.get("same_inputs"),
        "most of its tokens are known words": "known" in run.fed,
        "its labels are not all masked": run.fed.get("saw_labels"),
        "its loss is finite": all(map(math.isfinite, _losses(run))),
    }
    seen = "; ".join(part for part, holds in parts.items() if holds)
    unseen = " Its labels could not be read." if not run.fed.get("saw_labels") else ""
    return f"Of the model, this was checked: {seen}.{unseen}"


def _losses(run: TrainingRun) -> list[float]:
    return [loss for step in run.steps for loss in step.get("losses", ())]


def _fault_of_the_tokens(fed: Mapping[str, Any]) -> str:
    if "known" not in fed:
        return ""
    known, unknown = fed["known"], fed["unknown"]
    if unknown > known:
        fault = f"{unknown / (known + unknown):.0%} of the words that it is fed are the unknown token"
    elif not known:
        fault = "it is fed nothing but padding and special tokens"
    else:
        return ""
    told = f"{fault}. Its first input is: {fed['example'] or '(empty)'}\n"
    told += f"The {fed['tokenizer']} has a vocabulary of {fed['vocabulary']} tokens."
    if fed["signature"]:
        told += f" It may silently ignore a keyword that its signature does not name: {fed['signature']}"
    return told
