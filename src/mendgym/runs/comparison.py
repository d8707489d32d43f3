"""How well each model did over all tasks, and whether one did better than another."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from mendgym.runs.passrate import interval
from mendgym.runs.scoring import read_scores

_TESTED = frozenset({"resolved", "unresolved", "diverged", "timed_out", "cheated"})
_REPO_IN_ID = re.compile(r"(?:instance_)?([\w.-]+?)__([\w.-]+?)(?:-\d+|-[0-9a-f]{7,}.*|\.[0-9a-f]{8}\..*)")
_MOST_MODELS_PAIRED = 8  # of more, each is tested only against the best

Json = dict[str, Any]


@dataclass
class Record:
    """One model's replies, by task."""

    answered: set[str] = field(default_factory=set)
    scored: Counter[str] = field(default_factory=Counter)
    resolved: Counter[str] = field(default_factory=Counter)
    reward: float = 0.0
    is_tested: bool = False

    def add(self, row: Mapping[str, Any]) -> None:
        task = str(row["instance_id"])
        self.answered.add(task)
        self.is_tested |= bool(row.get("run")) or row["outcome"] in _TESTED  # older rows do not say
        if row["reward"] is not None:
            self.scored[task] += 1
            self.resolved[task] += row["outcome"] == "resolved"
            self.reward += row["reward"]

    def absorb(self, other: "Record") -> None:
        self.answered |= other.answered
        self.scored += other.scored
        self.resolved += other.resolved
        self.reward, self.is_tested = self.reward + other.reward, self.is_tested or other.is_tested

    def rate(self, task: str) -> float:
        """The share of its replies that resolve it. A task without any is not resolved."""
        return self.resolved[task] / self.scored[task] if self.scored[task] else 0.0

    def summary(self, tasks: Sequence[str]) -> Json:
        rate, answered = fmean(map(self.rate, tasks)), [task for task in tasks if task in self.answered]
        return {
            "tasks": len(tasks),
            "answered": len(answered),
            "resolved": sum(bool(self.resolved[task]) for task in tasks),
            "unscored": sum(not self.scored[task] for task in answered),
            "rate": rate,
            "interval": interval(rate, len(tasks)),
        }


def read_records(paths: Iterable[Path]) -> tuple[dict[str, Record], dict[str, str]]:
    """The models, and each task's repository. Files with one model's answers to different tasks are shards of it."""
    records: dict[str, Record] = {}
    repos: dict[str, str] = {}
    for path in paths:
        own: dict[str, Record] = defaultdict(Record)
        for task, model, _, row in read_scores(path):
            own[str(model or path.stem)].add(row)
            if row["outcome"] != "bad_input" or row.get("gold"):  # or there is no such task
                repos[task] = row.get("repo") or _repo_in(task)
        for name, record in own.items():
            is_another_run = name in records and records[name].answered & record.answered
            records.setdefault(f"{name} ({path})" if is_another_run else name, Record()).absorb(record)
    return records, repos


def _repo_in(task_id: str) -> str:
    found = _REPO_IN_ID.fullmatch(task_id)
    return f"{found[1]}/{found[2]}" if found else ""


def compare(records: Mapping[str, Record], repos: Mapping[str, str]) -> Json:
    """`repos` holds every task that counts, and must hold one."""
    by_repo: dict[str, list[str]] = defaultdict(list)
    for task, repo in repos.items():
        by_repo[repo or "other"].append(task)
    models: list[Json] = [
        {"model": name, **record.summary([*repos]), "tested": record.is_tested}
        | {"mean_reward": record.reward / record.scored.total() if record.scored.total() else None}
        | {"repositories": {repo: record.summary(tasks) for repo, tasks in sorted(by_repo.items())}}
        for name, record in records.items()
    ]
    models.sort(key=lambda model: -model["rate"])
    tested = {model["model"]: records[model["model"]] for model in models if model["tested"]}
    return {"models": models, "pairs": list(_pairs(tested, [*repos]))}


def _pairs(records: Mapping[str, Record], tasks: Sequence[str]) -> Iterator[Json]:
    pairs = list(combinations(records, 2))
    for first, second in pairs if len(records) <= _MOST_MODELS_PAIRED else pairs[: len(records) - 1]:
        one, other = records[first], records[second]
        if gaps := [one.rate(task) - other.rate(task) for task in tasks if one.scored[task] and other.scored[task]]:
            wins, losses = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
            counts = {"shared": len(gaps), "first_better": wins, "second_better": losses}
            about = {"difference": fmean(gaps), "interval": _mean_interval(gaps), "p": sign_test(wins, losses)}
            yield {"first": first, "second": second} | counts | about


def _mean_interval(gaps: list[float]) -> tuple[float, float]:
    """With one more win and one more loss, as Bonett and Price add, so that it holds up on few tasks."""
    padded = [*gaps, 1.0, -1.0]
    half_width = 1.96 * stdev(padded) / math.sqrt(len(padded))
    return max(-1.0, fmean(padded) - half_width), min(1.0, fmean(padded) + half_width)


def sign_test(wins: int, losses: int) -> float:
    """Two-sided and exact. With one reply for each task, it is McNemar's test."""
    tail: int = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1))
    return min(1.0, 2 * tail / (1 << (wins + losses)))
