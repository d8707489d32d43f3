"""A whole run: the warm start, then rounds, with evaluations and checkpoints between them."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mendgym.errors import MendgymError
from mendgym.grade.model import Grading
from mendgym.train.checkpoint import publish, save_checkpoint
from mendgym.train.evaluation import evaluate, scores_path, write_scores
from mendgym.train.groups import Group, Update
from mendgym.train.log import TrainingLog
from mendgym.train.metrics import Metrics, drift_metrics, prefixed, repair_metrics, warnings
from mendgym.train.rounds import Game, shuffled
from mendgym.train.transcripts import Example
from mendgym.train.warmstart import warm_up

if TYPE_CHECKING:
    from mendgym.train.learner import Learner


@dataclass(frozen=True)
class Loop:
    game: Game
    learner: "Learner"
    examiner: Grading
    """It judges the held-out tasks, which need not be by the reward that is trained on."""
    log: TrainingLog
    folder: Path

    def updates(self, examples: dict[str, list[Example]], checkpoint: Path | None) -> Iterator[Update]:
        """Each update has been applied by the time the next is asked for."""
        config, state = self.game.config, self.game.state
        if checkpoint:
            self.learner.load(checkpoint)
        else:
            if config.evaluation.base:
                self._evaluate("base")
            if any(examples.values()):
                yield from self._warm_start(examples)
                self._evaluate("warm_start")
            self._checkpoint()
        while state.round < config.rounds:
            yield from self._round()
            if state.round % config.evaluation.every == 0 or state.round == config.rounds:
                self._evaluate("grpo")
            self._checkpoint()

    def _warm_start(self, examples: dict[str, list[Example]]) -> Iterator[Update]:
        for update in warm_up(self.game.config, examples, self.game.template):
            start = time.perf_counter()
            yield update
            figures = prefixed(f"warm_start/{update.role}", self.learner.last_step)
            self._record("warm_start", figures | {"seconds/updating": round(time.perf_counter() - start, 3)})
        self.learner.reset_optimizer()

    def _round(self) -> Iterator[Update]:
        config, arena = self.game.config, self.game.arena
        arena.seconds.clear()
        parts, number = self.game.play(), self.game.state.round
        tested = arena.grader.settings.run
        metrics: Metrics = {}
        for role, played in parts.items():
            for group in played.groups:
                self.log.write_group(number, role, "training", group)
            self._require_scores(played.groups)
        for role, (groups, taught) in parts.items():
            figures = drift_metrics(groups) if role == "drift" else repair_metrics(groups, tested=tested)
            metrics |= prefixed(role, figures | {"groups_taught": len(taught)})
            if taught:
                lessons = shuffled(taught, self.game.state.seed_for(role)) if config.shuffle_rewards else taught
                with arena.timing("updating"):
                    yield Update(role, lessons, config.roles[role].learning_rate)
                metrics |= prefixed(role, self.learner.last_step)
        self._record("round", metrics | prefixed("seconds", arena.seconds))
        for message in warnings(self.log.history):
            self.log.write("warning", number, message=message)

    def _require_scores(self, groups: Sequence[Group]) -> None:
        samples = [sample for group in groups for sample in group.samples]
        unscored = [sample for sample in samples if sample.reward is None]
        if len(unscored) > self.game.config.max_unscored * len(samples):
            raise MendgymError(
                f"round {self.game.state.round}: {len(unscored)} of {len(samples)} samples could not be scored, which "
                f"is more than max_unscored allows. Mend the cause, and run the same command to go on. The first: "
                f"{unscored[0].facts.get('detail', 'its repairs could not be scored.')}"
            )

    def _evaluate(self, stage: str) -> None:
        metrics: Metrics = {}
        for role, name, groups, figures in evaluate(self.game, self.examiner):
            metrics |= figures
            if role == "repair":
                write_scores(scores_path(self.folder, name, stage), groups, tested=self.examiner.settings.run)
            for group in groups:
                self.log.write_group(self.game.state.round, role, stage, group)
        if metrics:
            self.log.write("evaluation", self.game.state.round, stage=stage, metrics=metrics)
            self.learner.report({f"eval_{name}": value for name, value in metrics.items()})

    def _record(self, kind: str, metrics: Metrics) -> None:
        self.log.write(kind, self.game.state.round, metrics=metrics)
        self.learner.report({"round": self.game.state.round, **metrics})

    def _checkpoint(self) -> None:
        config = self.game.config
        try:
            saved = save_checkpoint(self.folder, self.game.state, self.log.sync(), self.learner.save)
            publish(self.folder, saved, config.roles, config.keep_checkpoints)
        except OSError as error:
            raise MendgymError(
                f"{self.folder}: round {self.game.state.round} cannot be saved: {error.strerror or error}. The earlier "
                "rounds are kept; run the same command to go on."
            ) from error
