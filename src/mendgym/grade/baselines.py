"""Published rewards, written from their formulas, for reproducing other people's results.

Both compare characters, so both pay for non-fixes and both take time quadratic in the patch's length.
"""

import difflib
from collections.abc import Callable
from statistics import fmean

from mendgym.errors import DataError
from mendgym.patch.apply import apply_patch
from mendgym.patch.change import FileChange
from mendgym.patch.model import PatchError
from mendgym.patch.parse import diff_text, parse_reply
from mendgym.similarity.gold import prepare_gold
from mendgym.task import Task
from mendgym.verdict import Outcome, Verdict

try:
    from cydifflib import SequenceMatcher  # the same values, many times faster
except ImportError:
    from difflib import SequenceMatcher


def score_baseline(name: str, task: Task, reply: str) -> Verdict:
    """Score a reply with "swe-rl" or "prime-rl". Raises `DataError` if the task lacks what that formula needs."""
    if name not in BASELINES:
        raise ValueError(f"unknown baseline {name!r}; choose from {', '.join(BASELINES)}")
    try:
        similarity = BASELINES[name](task, reply)
    except PatchError as error:
        return Verdict(outcome=Outcome(error.kind.value), similarity=0.0, reward=-1.0, detail=error.message)
    return Verdict(outcome=Outcome.SCORED, similarity=similarity, reward=similarity, detail=f"The {name} formula.")


def _swe_rl(task: Task, reply: str) -> float:
    """Apply both patches, diff each file again, and average the character ratio over the files that either changes."""
    gold = prepare_gold(task).reading
    if gold.fragments or gold.moves:
        raise DataError(f"task {task.id}: the swe-rl formula needs the base files.")
    ours, _ = apply_patch(task.tree, parse_reply(reply))
    predicted, wanted = ({file.path: _hunks(file) for file in files} for files in (ours, gold.files))
    paths = predicted.keys() | wanted.keys()
    return fmean(_ratio(predicted[p], wanted[p]) if predicted.get(p) and wanted.get(p) else 0.0 for p in paths)


def _prime_rl(task: Task, reply: str) -> float:
    """The character ratio of the two diffs as they were written. Nothing is applied."""
    return _ratio(diff_text(reply), task.gold)


def _hunks(file: FileChange) -> str:
    # The formula's lines are those of str.splitlines.
    lines = difflib.unified_diff(file.before.joined.splitlines(), file.after.joined.splitlines(), lineterm="", n=3)
    return "\n".join(list(lines)[2:])


def _ratio(predicted: str, wanted: str) -> float:
    return float(SequenceMatcher(None, predicted, wanted, autojunk=False).ratio())


BASELINES: dict[str, Callable[[Task, str], float]] = {"swe-rl": _swe_rl, "prime-rl": _prime_rl}
