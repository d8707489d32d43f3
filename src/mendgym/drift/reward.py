"""The generator's reward. `s` is the share of repair attempts that succeed."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mendgym.drift.origin import Origin
from mendgym.injector import Invalid
from mendgym.task import Task

_SSR_ALPHA = 0.8


class _Formula(NamedTuple):
    valid: Callable[[float], float]
    malformed: float
    invalid: float


FORMULAS = {
    "mendgym": _Formula(lambda s: 0.1 + 0.9 * 4 * s * (1 - s), -1.0, -0.5),
    "ssr": _Formula(lambda s: -_SSR_ALPHA if s in (0, 1) else 1 - (1 + _SSR_ALPHA) * s, -1.0, -1.0),
    "absolute-zero": _Formula(lambda s: 0.0 if s == 0 else 1 - s, -1.0, -0.5),
    "r-zero": _Formula(lambda s: min(s, 1 - s), -1.0, -1.0),
    "verifiers": _Formula(lambda s: 4 * s * (1 - s), -1.0, -1.0),
}


def generator_rewards(
    results: Sequence[Task | Invalid],
    solve_rates: Sequence[float | None],
    *,
    recent: Sequence[Task] = (),
    formula: str = "mendgym",
) -> list[float | None]:
    """One reward for each result of `Lab.inject`. A valid one whose solve rate is None, being unscored, gets None.

    Ours is divided by how often the same change stands in `results` and `recent`, on whichever script.
    """
    return proposal_rewards(results, solve_rates, [Origin.of(task).edit for task in recent], formula)


def proposal_rewards(
    results: Sequence[Task | Invalid],
    solve_rates: Sequence[float | None],
    recent_proposals: Sequence[str],
    formula: str,
) -> list[float | None]:
    if formula not in FORMULAS:
        raise ValueError(f"unknown formula {formula!r}; choose from {', '.join(FORMULAS)}")
    chosen = FORMULAS[formula]
    in_batch = Counter(Origin.of(result).edit for result in results if isinstance(result, Task))
    earlier = Counter(recent_proposals)

    def reward(result: Task | Invalid, rate: float | None) -> float | None:
        if isinstance(result, Invalid):
            is_idle = result.reason == "no_change" and formula == "mendgym"  # or a generator could rest on it
            return chosen.malformed if result.reason == "malformed" or is_idle else chosen.invalid
        if rate is None:
            return None
        if not 0 <= rate <= 1:
            raise ValueError(f"a solve rate must be from 0 to 1, not {rate}")
        value, origin = chosen.valid(rate), Origin.of(result)
        if formula == "mendgym":
            repeats = in_batch[origin.edit] + sum(earlier[key] for key in {origin.edit, origin.proposal})
            value *= (0.5 + 0.5 * origin.plausibility) / repeats
        elif formula == "r-zero":  # its clusters of similar questions are here the identical proposals
            value -= in_batch[origin.edit] / len(results)
        return round(value, 6)

    return [reward(result, rate) for result, rate in zip(results, solve_rates, strict=True)]
