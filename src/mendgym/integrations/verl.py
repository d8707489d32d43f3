"""verl's custom reward function. It imports nothing from verl."""

import json
import logging
from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from typing import Any

from mendgym.errors import DataError
from mendgym.integrations.scoring import Scoring, figures, read_task
from mendgym.verdict import Outcome, unscored

__all__ = ["compute_score"]

_SETTINGS = [field.name for field in fields(Scoring)]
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
    for name in kwargs.keys() - _SETTINGS:  # verl passes keywords of its own, so only a near miss is refused
        if near := get_close_matches(name, _SETTINGS, n=1, cutoff=0.75):
            raise DataError(f"reward_kwargs: unknown key {name}; {near[0]} is nearest.")
    judge = Scoring(**{name: kwargs[name] for name in _SETTINGS if name in kwargs}).judge
    try:
        task = read_task(ground_truth if isinstance(ground_truth, str) else json.dumps(ground_truth, default=list))
        verdict = judge(task, solution_str)
    except DataError as error:
        verdict = unscored(Outcome.BAD_INPUT, f"ground_truth is {error}")
    if verdict.reward is None:
        _log.warning("A sample of %s is unscored: %s", data_source, verdict.detail)
    return {"score": verdict.reward or 0.0, **figures(verdict)}
