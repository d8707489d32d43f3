"""How the repair agent plays in training: what it is asked, its episodes, and the answers that it may be shown."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from mendgym.episodes.agent_prompt import agent_prompt
from mendgym.episodes.model import AgentSettings, EpisodeSettings
from mendgym.episodes.prompts import prompt_for
from mendgym.episodes.replies import ReplyEpisode
from mendgym.episodes.rollout import RepairEpisode
from mendgym.episodes.shell import ShellEpisode
from mendgym.episodes.ungraded import UngradedEpisode
from mendgym.errors import DataError, MendgymError
from mendgym.grade.model import Grading
from mendgym.kinds import problem_of, task_kind
from mendgym.kinds.problem import Problem
from mendgym.policy.model import Completion, Prompt, user_prompt
from mendgym.prompts.memory import feedback
from mendgym.task import Task
from mendgym.train.groups import Question


@dataclass(frozen=True)
class RepairRules:
    settings: EpisodeSettings
    grader: Grading
    """It runs code, whatever the reward is."""
    agent: AgentSettings | None = None
    """With it the model works in a shell. Without it the model gives whole replies."""

    def prompt(self, task: Task) -> Prompt:
        if self.agent:
            return user_prompt(agent_prompt(self._problem(task), self.agent))
        try:
            return user_prompt(prompt_for(task, self.settings))
        except ValueError as error:
            raise DataError(f"model.prompt_tokens: {error}.") from error

    def fits(self, prompt: Prompt) -> bool:
        return sum(self.settings.count_tokens(message["content"]) for message in prompt) <= self.settings.prompt_tokens

    def episode(self, question: Question, grader: Grading) -> RepairEpisode:
        if self.agent:
            return ShellEpisode(question.task, grader, self.agent)
        return ReplyEpisode(question.task, grader, self.settings, question.prompt)

    def retry(self, task: Task, reply: Completion) -> Prompt | None:
        """What the solver would ask after this reply, or None if the tests that it can see find nothing wrong."""
        try:
            return self._next_prompt(self._ungraded(task), reply)
        except MendgymError:  # a fresh task takes its place
            return None

    def answer(self, task: Task) -> str:
        return task_kind(task.runtime).gold_reply(task, self.settings)

    def lessons(self, task: Task) -> Iterator[tuple[Prompt, str]]:
        """Prompts with their right answers."""
        episode = cache(lambda: self._ungraded(task))  # most tasks need none

        def next_prompt(answer: str) -> Prompt | None:
            return self._next_prompt(episode(), Completion(answer))

        return task_kind(task.runtime).demonstration(task, self.settings, self.prompt(task), next_prompt)

    def _problem(self, task: Task) -> Problem:
        return problem_of(self.grader.settings.prepared(task))

    def _ungraded(self, task: Task) -> UngradedEpisode:
        return UngradedEpisode(self._problem(task), self.grader, self.settings)

    def _next_prompt(self, episode: UngradedEpisode, reply: Completion) -> Prompt | None:
        return episode.prompt(self.settings.prompt_tokens) if feedback(episode.try_reply(reply)) else None
