"""Measure both roles on what they are never trained on."""

import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice

from mendgym.episodes.selfplay import SelfPlay
from mendgym.train.arena import Question
from mendgym.train.groups import Group
from mendgym.train.metrics import Metrics, drift_metrics, prefixed, repair_metrics
from mendgym.train.selfplay import Game

_SEED = "evaluation"  # the same for every run and round, so that only the weights differ


def evaluate(game: Game) -> Iterator[tuple[str, list[Group], Metrics]]:
    """The role, groups and figures of each held-out set. Repairs are greedy, and proposals are sampled."""
    config, arena = game.config, replace(game.arena, grader=game.arena.examiner or game.arena.grader)
    for name, task_set in game.data.held_out.items():
        groups = arena.repair([Question(task, game.repair_prompter.prompt(task), name) for task in task_set], 1, None)
        metrics = repair_metrics(groups, tested=arena.grader.settings.run)
        metrics.pop(f"resolved/{name}", None)
        yield "repair", groups, prefixed(name, metrics)
    unseen, rng = game.data.unseen, random.Random(_SEED)
    known = [category for category in game.state.curriculum.solve_rates() if category in unseen.categories]
    if known and config.evaluation.proposals:
        briefs = [unseen.draw(category, rng) for category in islice(cycle(known), config.evaluation.proposals)]
        groups, _ = arena.propose(SelfPlay(unseen), briefs, 1, _SEED)
        errors = sum(group.samples[0].outcome == "error" for group in groups)
        metrics = drift_metrics(groups) | {"unscored": errors / len(groups)}
        yield "drift", groups, prefixed("proposals", metrics)
