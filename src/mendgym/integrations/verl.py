"""verl's custom reward function. It imports nothing from verl."""

import json
import logging
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from mendgym.errors import DataError
from mendgym.grade.settings import OPTIONS
from mendgym.integrations.scoring import figures, read_task, shared_grader
from mendgym.sources.completions import reply_text
from mendgym.verdict import Outcome, unscored

__all__ = ["compute_score"]

_log = logging.getLogger(__name__)


def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: str | Mapping[str, Any],
    extra_info: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> dict[str, float]:
    """`ground_truth` is a task row, as `mendgym export --to verl` writes it, or a bare gold diff.

    `kwargs` may hold the flags of `mendgym score`. verl cannot leave a sample out, so one that could not be scored gets
    a `score` of 0 and an `unscored` of 1.
    """
    for name in kwargs.keys() - OPTIONS:  # verl passes keywords of its own, so only a near miss is refused
        if near := get_close_matches(name, list(OPTIONS), n=1, cutoff=0.75):
            raise DataError(f"reward_kwargs: unknown key {name}; {near[0]} is nearest.")
    grader = shared_grader({name: kwargs[name] for name in OPTIONS if name in kwargs})
    try:
        task = read_task(ground_truth if isinstance(ground_truth, str) else json.dumps(ground_truth, default=list))
        verdict = grader.grade(task, reply_text(solution_str, (extra_info or {}).get("prompt")))
    except DataError as error:
        verdict = unscored(Outcome.BAD_INPUT, f"ground_truth is {error}")
    if verdict.reward is None:
        _log.warning("A sample of %s is unscored: %s", data_source, verdict.detail)
    return {"score": verdict.reward or 0.0, **figures(verdict)}
