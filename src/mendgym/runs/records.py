"""Gather scores by model and by task."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from mendgym.formats.inferred import with_run_column
from mendgym.runs.scoring import read_scores
from mendgym.runs.standing import Row, Scale, Standing, standing_of

_REPO_IN_ID = re.compile(r"(?:instance_)?([\w.-]+?)__([\w.-]+?)(?:-\d+|-[0-9a-f]{7,}.*|\.[0-9a-f]{8}\..*)")


@dataclass
class Record:
    """One model's replies, counted by task."""

    answered: set[str] = field(default_factory=set)
    scored: Counter[str] = field(default_factory=Counter)
    tested: Counter[str] = field(default_factory=Counter)
    resolved: Counter[str] = field(default_factory=Counter)
    rewards: dict[Scale, dict[str, list[float]]] = field(default_factory=dict)
    tokens: dict[str, int] = field(default_factory=dict)
    """What the solver spent, if the replies are its predictions."""

    def add(self, row: Row) -> None:
        task, standing = str(row["instance_id"]), standing_of(row)
        self.answered.add(task)
        if standing is Standing.UNSCORED:
            return
        self.scored[task] += 1
        if row.get("tokens") is not None:
            self.tokens[task] = row["tokens"]
        self.rewards.setdefault(Scale.of(row), {}).setdefault(task, []).append(row["reward"])
        if standing is not Standing.UNTESTED:
            self.tested[task] += 1
        if standing is Standing.PASSED:
            self.resolved[task] += 1

    def absorb(self, shard: "Record") -> None:
        """Add the same model's answers to other tasks."""
        self.answered |= shard.answered
        self.tokens |= shard.tokens
        self.scored += shard.scored
        self.tested += shard.tested
        self.resolved += shard.resolved
        for scale, rewards in shard.rewards.items():
            self.rewards.setdefault(scale, {}).update(rewards)

    @property
    def scale(self) -> Scale | None:
        """The scale of the rewards that count. Of several, it is one with tests, and then the latest version."""
        return max(self.rewards, default=None)

    def mean_rewards(self) -> dict[str, float]:
        """Each task's mean reward on `scale`."""
        if self.scale is None:
            return {}
        return {task: fmean(rewards) for task, rewards in self.rewards[self.scale].items()}

    def resolved_shares(self) -> dict[str, float]:
        """For each tested task, the share of its tested replies that resolve it."""
        return {task: self.resolved[task] / replies for task, replies in self.tested.items()}

    def rated_tasks(self, tasks: Iterable[str]) -> list[str]:
        """The tasks that a resolved rate covers: the tested ones, and the unanswered ones, which count as failed."""
        if not self.tested:
            return []
        return [task for task in tasks if task in self.tested or task not in self.answered]


def read_records(paths: Iterable[Path]) -> tuple[dict[str, Record], dict[str, str]]:
    """The models, and each task's repository. Files with one model's answers to different tasks are shards of it."""
    records: dict[str, Record] = {}
    repos: dict[str, str] = {}
    for path in paths:
        own: dict[str, Record] = defaultdict(Record)
        for row in with_run_column(score.row for score in read_scores(path)):
            task = str(row["instance_id"])
            own[str(row.get("model_name_or_path") or path.stem)].add(row)
            if row["outcome"] != "bad_input" or row.get("gold"):  # or there is no such task
                repos[task] = row.get("repo") or _repo_in(task)
        for name, record in own.items():
            is_another_run = name in records and records[name].answered & record.answered
            records.setdefault(f"{name} ({path})" if is_another_run else name, Record()).absorb(record)
    return records, repos


def _repo_in(task_id: str) -> str:
    found = _REPO_IN_ID.fullmatch(task_id)
    return f"{found[1]}/{found[2]}" if found else ""
