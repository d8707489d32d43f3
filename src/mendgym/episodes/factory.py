"""Start an episode of any kind on request."""

import random
from collections.abc import Callable
from functools import cached_property

from mendgym.drift import Lab, scripts
from mendgym.drift.seeded import breakable
from mendgym.episodes.breaking import Breaking, Brief, Payroll
from mendgym.episodes.model import AgentSettings, Episode, EpisodeSettings
from mendgym.episodes.replies import ReplyEpisode
from mendgym.episodes.shell import ShellEpisode
from mendgym.errors import DataError
from mendgym.grade.model import Grading
from mendgym.sources.taskstore import TaskStore
from mendgym.task import Task


class RequestError(ValueError):
    """What was asked for cannot be. Unlike that of any other error, its text may be shown to whoever asked."""


class EpisodeFactory:
    """Thread-safe."""

    def __init__(
        self, tasks: TaskStore, grader: Grading, lab: Lab, settings: EpisodeSettings, agent: AgentSettings
    ) -> None:
        self.grader, self._lab, self._agent = grader, lab, agent
        self._tasks, self._ids, self._settings, self._payroll = tasks, list(tasks), settings, Payroll()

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
        return Breaking(Brief.of(*rng.choice(self._breakable), self._lab), self._lab, self._settings, self._payroll)

    def _chosen(self, task_id: str | None, rng: random.Random) -> Task:
        if not self._ids:
            raise RequestError('This server was started without tasks, so it has only episodes of kind "drift".')
        return self.task(rng.choice(self._ids) if task_id is None else task_id)

    @cached_property
    def _breakable(self) -> list[tuple[str, str, str]]:
        found = scripts("train")
        return [(name, found[name], category) for name, category in breakable(found)]


EPISODES: dict[str, Callable[[EpisodeFactory, str | None, random.Random], Episode]] = {
    "repair": EpisodeFactory.replies,
    "agent": EpisodeFactory.shell,
    "drift": EpisodeFactory.breaking,
}
