"""verl's custom reward function. It imports nothing from verl."""

import json
import logging
import os
from collections.abc import Mapping
from functools import cache
from typing import Any

from mendgym.errors import DataError
from mendgym.grade.settings import OPTIONS
from mendgym.integrations.scoring import figures, read_task, shared_grader
from mendgym.sources.clones import Clones
from mendgym.sources.completions import reply_text
from mendgym.tables import unknown_key
from mendgym.verdict import Outcome, unscored

__all__ = ["compute_score"]

_KEYS = [*OPTIONS, "clones"]
_VERLS_OWN = ("reward_router_address", "reward_model_tokenizer")  # which it adds when a reward model is served

_log = logging.getLogger(__name__)
_clones = cache(Clones)


def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: str | Mapping[str, Any],
    extra_info: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> dict[str, float]:
    """`ground_truth` is a task row, as `mendgym export --to verl` writes it, or a bare gold diff.

    `kwargs` may hold the reward's settings and `clones`. Any other name raises `DataError`. verl cannot leave a sample
    out, so one that could not be scored gets a `score` of 0 and an `unscored` of 1.
    """
    for name in sorted(kwargs.keys() - {*_KEYS, *_VERLS_OWN}):
        cause = "unknown key run_tests; run is nearest" if name == "run_tests" else unknown_key(name, name, _KEYS)
        raise DataError(f"reward_kwargs: {cause}.")
    places = kwargs.get("clones") or ()
    clones = _clones((places,) if isinstance(places, str | os.PathLike) else tuple(places))
    grader = shared_grader({name: kwargs[name] for name in OPTIONS if name in kwargs})
    try:
        text = ground_truth if isinstance(ground_truth, str) else json.dumps(ground_truth, default=list)
        task = read_task(text, clones)
        verdict = grader.grade(task, reply_text(solution_str, (extra_info or {}).get("prompt")))
    except DataError as error:
        verdict = unscored(Outcome.BAD_INPUT, f"ground_truth is {error}")
    if verdict.reward is None:
        _log.warning("A sample of %s is unscored: %s", data_source, verdict.detail)
    return {"score": verdict.reward or 0.0, **figures(verdict)}
