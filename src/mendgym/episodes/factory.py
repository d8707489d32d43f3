"""Start an episode of any kind on request."""

import random
from collections.abc import Callable
from typing import NamedTuple

from mendgym.episodes.breaking import Breaking
from mendgym.episodes.model import AgentSettings, Episode, EpisodeSettings
from mendgym.episodes.replies import ReplyEpisode
from mendgym.episodes.selfplay import SelfPlay
from mendgym.episodes.shell import ShellEpisode
from mendgym.errors import DataError
from mendgym.grade.model import Grading
from mendgym.sources.taskstore import TaskStore
from mendgym.task import Task


class RequestError(ValueError):
    """What was asked for cannot be. Unlike that of any other error, its text may be shown to whoever asked."""


class SelfPlaySetUp(NamedTuple):
    play: SelfPlay
    grader: Grading
    """It runs code, even where the served tasks are paid by similarity alone."""
    real_share: float = 0.0
    """Of the episodes that start with the repair of a served task, and not with a proposal."""


class EpisodeFactory:
    """Thread-safe."""

    def __init__(
        self,
        tasks: TaskStore,
        grader: Grading,
        self_play: SelfPlaySetUp,
        settings: EpisodeSettings,
        agent: AgentSettings,
    ) -> None:
        self.grader, self._self_play, self._agent = grader, self_play, agent
        self._tasks, self._ids, self._settings = tasks, list(tasks), settings

    def task(self, task_id: str) -> Task:
        try:
            return self._tasks[task_id]
        except DataError:
            raise RequestError(f"No task has the id {task_id!r}.") from None

    def replies(self, task_id: str | None, rng: random.Random) -> Episode:
        return ReplyEpisode(self._chosen(task_id, rng), self.grader, self._settings)

    def shell(self, task_id: str | None, rng: random.Random) -> Episode:
        return ShellEpisode(self._chosen(task_id, rng), self.grader, self._agent)

    def breaking(self, task_id: str | None, rng: random.Random) -> Episode:
        if task_id is not None:
            raise RequestError('kind must be "repair" or "agent" to name an instance_id.')
        play, grader, real_share = self._self_play
        if real_share and rng.random() < real_share:
            return ReplyEpisode(self._chosen(None, rng), grader, self._settings)
        return Breaking(play.injector.brief(*rng.choice(play.injector.topics)), play, grader, self._settings)

    def _chosen(self, task_id: str | None, rng: random.Random) -> Task:
        if not self._ids:
            raise RequestError('This server was started without tasks, so it has only episodes of kind "drift".')
        return self.task(rng.choice(self._ids) if task_id is None else task_id)


EPISODES: dict[str, Callable[[EpisodeFactory, str | None, random.Random], Episode]] = {
    "repair": EpisodeFactory.replies,
    "agent": EpisodeFactory.shell,
    "drift": EpisodeFactory.breaking,
}
