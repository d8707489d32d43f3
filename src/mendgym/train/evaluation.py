"""Measure both roles on what they are never trained on."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from mendgym.episodes.selfplay import SelfPlay
from mendgym.formats.versions import SCORE
from mendgym.grade.model import Grading
from mendgym.runs.output import whole_rows
from mendgym.train.groups import Group, Question
from mendgym.train.metrics import Metrics, drift_metrics, prefixed, repair_metrics
from mendgym.train.rounds import Game

STAGES = ("base", "warm_start", "grpo")
_SEED = "evaluation"  # the same for every run and round, so that only the weights differ


class Measured(NamedTuple):
    role: str
    name: str
    """Of the held-out set."""
    groups: list[Group]
    metrics: Metrics


def evaluate(game: Game, examiner: Grading) -> Iterator[Measured]:
    """Repairs are greedy, and proposals are sampled."""
    config, arena = game.config, replace(game.arena, grader=examiner)
    for name, task_set in game.data.held_out.items():
        groups = arena.repair([Question(task, arena.rules.prompt(task), name) for task in task_set], 1, None)
        metrics = repair_metrics(groups, tested=examiner.settings.run)
        metrics.pop(f"resolved/{name}", None)
        yield Measured("repair", name, groups, prefixed(name, metrics))
    unseen, rng = game.data.unseen, random.Random(_SEED)
    known = [category for category in game.state.curriculum.solve_rates() if category in unseen.categories]
    if known and config.evaluation.proposals:
        briefs = [unseen.draw(category, rng) for category in islice(cycle(known), config.evaluation.proposals)]
        groups = [proposals.group for proposals in arena.propose(SelfPlay(unseen), briefs, 1, _SEED)]
        errors = sum(group.samples[0].outcome == "error" for group in groups)
        metrics = drift_metrics(groups) | {"unscored": errors / len(groups)}
        yield Measured("drift", "proposals", groups, prefixed("proposals", metrics))


def scores_path(run: Path, held_out: str, stage: str) -> Path:
    return run / "scores" / held_out / f"{stage}.jsonl"


def stored_scores(run: Path) -> dict[str, list[Path]]:
    """By held-out set, the files of the stages that were measured on it."""
    names = sorted(folder.name for folder in run.glob("scores/*/") if not folder.name.startswith("."))
    return {name: [path for stage in STAGES if (path := scores_path(run, name, stage)).exists()] for name in names}


def write_scores(path: Path, groups: Sequence[Group], *, tested: bool) -> None:
    """As `mendgym score` would, so that `compare` and `report` read them. The file's name stands for the model."""
    with whole_rows(path, "overwrite") as write:
        for group in groups:
            (sample,), task = group.samples, group.task
            assert task
            about = {"repo": task.repo, "gold": task.gold, "reply": sample.reply.text}
            write(
                SCORE.stamp(
                    {"instance_id": task.id, **sample.facts, **about, "run": tested and bool(task.fail_to_pass)}
                )
            )
