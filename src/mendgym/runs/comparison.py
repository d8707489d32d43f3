"""How well each model did, and whether one did better than another.

With tests, models are ranked by the share of tasks that they resolve. Without tests, they are ranked by mean reward.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any

from mendgym.runs.passrate import interval, mean_interval
from mendgym.runs.records import Record
from mendgym.runs.standing import Scale

_MOST_MODELS_PAIRED = 8  # of more, each is tested only against the best
_SIGNIFICANT = 0.05

Json = dict[str, Any]
ByTask = Mapping[str, float]


@dataclass
class _Cohort:
    """Models whose rewards can be set side by side: they are on one scale, and all have a reward for `shared`."""

    scale: Scale | None
    shared: set[str]
    names: list[str]

    def admits(self, scale: Scale | None, rewarded: set[str]) -> bool:
        if scale != self.scale:
            return False
        if not rewarded:
            return not self.shared
        return bool(self.shared & rewarded)


def compare(records: Mapping[str, Record], repos: Mapping[str, str]) -> Json:
    """Rank the models, and test them in pairs. `repos` has the repository of every task that counts."""
    rewards = {name: _only(record.mean_rewards(), repos) for name, record in records.items()}
    cohorts = _cohorts(records, rewards)
    by_repo: dict[str, list[str]] = defaultdict(list)
    for task, repo in repos.items():
        by_repo[repo or "other"].append(task)
    models: list[Json] = []
    for cohort in cohorts:
        for name in cohort.names:
            record = records[name]
            shared = {task: reward for task, reward in rewards[name].items() if task in cohort.shared}
            models.append(
                {
                    "model": name,
                    "tested": bool(record.tested),
                    "reward_version": record.scale.version if record.scale else None,
                    **_summary(record, shared, [*repos]),
                    "repositories": {repo: _summary(record, shared, by_repo[repo]) for repo in sorted(by_repo)},
                }
            )
    models.sort(key=_rank, reverse=True)
    ranked = {model["model"]: records[model["model"]] for model in models}
    place = {name: at for at, name in enumerate(ranked)}
    tables = [sorted(cohort.names, key=place.__getitem__) for cohort in cohorts]
    return {
        "models": models,
        "cohorts": sorted(tables, key=lambda names: place[names[0]]),
        "pairs": list(_all_pairs(ranked, repos)),
        "warnings": scale_warnings(records),
    }


def scale_warnings(records: Mapping[str, Record]) -> list[str]:
    """Say which of these scores were made in different ways, and what follows from that."""
    by_version: dict[int, list[str]] = defaultdict(list)
    for name, record in records.items():
        for version in {scale.version for scale in record.rewards}:
            by_version[version].append(name)
    warnings = []
    if len(by_version) > 1:
        listed = "; ".join(f"version {version} for {', '.join(by_version[version])}" for version in sorted(by_version))
        warnings.append(
            f"These scores come from different versions of the reward ({listed}). Rewards are compared only within a "
            "version, and the same reply may be resolved under one version but not another. Score the older ones again."
        )
    if len({scale.tested for record in records.values() for scale in record.rewards}) > 1:
        warnings.append("Some of these scores were made with tests and some without. The two kinds are not compared.")
    for name, record in records.items():
        if record.scale and len(record.rewards) > 1:
            kind = f"version {record.scale.version} {'with' if record.scale.tested else 'without'} tests"
            warnings.append(f"The scores of {name} are mixed. Its reward counts only those from {kind}.")
    return warnings


def _only(values: ByTask, tasks: Mapping[str, str]) -> ByTask:
    return {task: value for task, value in values.items() if task in tasks}


def _cohorts(records: Mapping[str, Record], rewards: Mapping[str, ByTask]) -> list[_Cohort]:
    """Put each model in the first cohort that admits it, starting with the models that have the most tasks."""
    cohorts: list[_Cohort] = []
    for name in sorted(records, key=lambda name: -len(rewards[name])):
        scale, rewarded = records[name].scale, set(rewards[name])
        cohort = next((cohort for cohort in cohorts if cohort.admits(scale, rewarded)), None)
        if cohort:
            cohort.shared &= rewarded
            cohort.names.append(name)
        else:
            cohorts.append(_Cohort(scale, rewarded, [name]))
    return cohorts


def _summary(record: Record, shared_rewards: ByTask, tasks: Sequence[str]) -> Json:
    answered, rated = [task for task in tasks if task in record.answered], record.rated_tasks(tasks)
    shares = [record.resolved[task] / record.tested[task] if task in record.tested else 0.0 for task in rated]
    rewards = [shared_rewards[task] for task in tasks if task in shared_rewards]
    tokens = [record.tokens[task] for task in tasks if task in record.tokens]
    return {
        "tasks": len(tasks),
        "answered": len(answered),
        "resolved": sum(task in record.resolved for task in answered),
        "unscored": sum(task not in record.scored for task in answered),
        "untested": sum(task in record.scored and task not in record.tested for task in answered),
        "rated": len(rated),
        "rate": fmean(shares) if rated else None,
        "interval": interval(fmean(shares), len(rated)) if rated else None,
        "shared": len(rewards),
        "mean_reward": fmean(rewards) if rewards else None,
        "reward_interval": _reward_interval(rewards) if rewards else None,
        "mean_tokens": fmean(tokens) if tokens else None,
    }


def _reward_interval(rewards: Sequence[float]) -> tuple[float, float]:
    whole_range = min(0.0, *rewards), max(1.0, *rewards)
    return mean_interval(rewards, ends=whole_range, limits=whole_range)


def _gap_interval(measure: str, gaps: Sequence[float]) -> tuple[float, float]:
    """Two models' rewards may never be far apart, so their widest gap stands in for a whole win or loss."""
    widest = max(map(abs, gaps))
    win = widest if measure == "reward" and widest > 0 else 1.0
    limit = max(1.0, widest)
    return mean_interval(gaps, ends=(-win, win), limits=(-limit, limit))


def _rank(model: Json) -> list[float]:
    return [-math.inf if model[key] is None else model[key] for key in ("rate", "mean_reward")]


def _all_pairs(ranked: Mapping[str, Record], tasks: Mapping[str, str]) -> Iterator[Json]:
    """Pair tested models by what they resolve, and untested models of one version by their rewards."""
    tested: dict[str, ByTask] = {}
    untested: dict[Scale | None, dict[str, ByTask]] = defaultdict(dict)
    for name, record in ranked.items():
        if record.tested:
            tested[name] = _only(record.resolved_shares(), tasks)
        else:
            untested[record.scale][name] = _only(record.mean_rewards(), tasks)
    yield from _pairs("resolved", tested)
    for rewards in untested.values():
        yield from _pairs("reward", rewards)


def _pairs(measure: str, results: Mapping[str, ByTask]) -> Iterator[Json]:
    pairs = list(combinations(results, 2))
    if len(results) > _MOST_MODELS_PAIRED:
        pairs = pairs[: len(results) - 1]
    for first, second in pairs:
        one, other = results[first], results[second]
        if gaps := [one[task] - other[task] for task in one if task in other]:
            yield _paired_test(measure, first, second, gaps)


def _paired_test(measure: str, first: str, second: str, gaps: Sequence[float]) -> Json:
    """Name a better model if it wins more tasks than chance explains, and its mean is the higher one too."""
    wins, losses = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    difference, p = fmean(gaps), sign_test(wins, losses)
    winner, winners_lead = (first, difference) if wins > losses else (second, -difference)
    if p >= _SIGNIFICANT:
        verdict = "it may be chance"
    elif winners_lead > 0:
        verdict = f"{winner} is better"
    else:
        verdict = f"{winner} wins more tasks, but its mean is no higher"
    return {
        "first": first,
        "second": second,
        "measure": measure,
        "shared": len(gaps),
        "first_better": wins,
        "second_better": losses,
        "difference": difference,
        "interval": _gap_interval(measure, gaps),
        "p": p,
        "verdict": verdict,
    }


def sign_test(wins: int, losses: int) -> float:
    """Two-sided and exact. With one reply for each task, it is McNemar's test."""
    tail: int = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1))
    return min(1.0, 2 * tail / (1 << (wins + losses)))
