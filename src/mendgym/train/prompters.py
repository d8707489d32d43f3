"""What the repair agent is asked in training, and the answers that the warm start shows it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.prompts import prompt_for
from mendgym.episodes.ungraded import UngradedEpisode
from mendgym.errors import DataError, MendgymError
from mendgym.grade.model import Grading
from mendgym.kinds import problem_of, task_kind
from mendgym.policy.model import Prompt, user_prompt
from mendgym.prompts.memory import feedback
from mendgym.task import Task
from mendgym.train.groups import Rollout


@dataclass(frozen=True)
class RepairPrompter:
    settings: EpisodeSettings
    grader: Grading

    def prompt(self, task: Task) -> Prompt:
        try:
            return user_prompt(prompt_for(task, self.settings))
        except ValueError as error:
            raise DataError(f"model.prompt_tokens: {error}.") from error

    def retry(self, task: Task, reply: Rollout) -> Prompt | None:
        """What the solver would ask after this reply, or None if the tests that it can see find nothing wrong."""
        try:
            return self._next_prompt(self._episode(task), reply)
        except MendgymError:  # a fresh task takes its place
            return None

    def fits(self, prompt: Prompt) -> bool:
        return sum(self.settings.count_tokens(message["content"]) for message in prompt) <= self.settings.prompt_tokens

    def answer(self, task: Task) -> str:
        return task_kind(task.runtime).gold_reply(task, self.settings)

    def lessons(self, task: Task) -> Iterator[tuple[Prompt, str]]:
        """Prompts with their right answers."""
        episode = cache(lambda: self._episode(task))  # most tasks need none

        def next_prompt(answer: str) -> Prompt | None:
            return self._next_prompt(episode(), Rollout(answer))

        return task_kind(task.runtime).demonstration(task, self.settings, self.prompt(task), next_prompt)

    def _episode(self, task: Task) -> UngradedEpisode:
        return UngradedEpisode(problem_of(self.grader.settings.prepared(task)), self.grader, self.settings)

    def _next_prompt(self, episode: UngradedEpisode, reply: Rollout) -> Prompt | None:
        return episode.prompt(self.settings.prompt_tokens) if feedback(episode.try_reply(reply)) else None
