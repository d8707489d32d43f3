"""Self-play as one episode: break something, then repair it. The generator is paid by how the repair goes."""

from dataclasses import replace

from mendgym.episodes.model import EpisodeSettings, Step
from mendgym.episodes.replies import ReplyEpisode
from mendgym.episodes.selfplay import SelfPlay
from mendgym.grade.model import Grading
from mendgym.injector import Brief
from mendgym.policy.model import Completion, user_prompt
from mendgym.task import Task
from mendgym.verdict import Outcome


class Breaking:
    def __init__(self, brief: Brief, play: SelfPlay, grader: Grading, settings: EpisodeSettings) -> None:
        self._brief, self._play, self._grader, self._settings = brief, play, grader, settings
        self._under_way: tuple[Task, ReplyEpisode] | None = None

    def start(self) -> Step:
        return Step(instance_id=self._brief.name, role="drift", prompt=user_prompt(self._brief.prompt), attempts_left=1)

    def step(self, completion: Completion) -> Step:
        if self._under_way:
            return self._repair_step(*self._under_way, completion)
        made = self._play.propose(self._brief, completion)
        if isinstance(made, Task):
            self._under_way = made, ReplyEpisode(made, self._grader, self._settings)
            return replace(self._under_way[1].start(), outcome="valid")
        (earned,) = self._play.pay([made], [None])
        ended = Step(instance_id=self._brief.name, role="drift", outcome=made.reason, feedback=made.detail, done=True)
        return replace(ended, reward=earned, generator_reward=earned)

    def close(self) -> None:
        pass

    def _repair_step(self, made: Task, repair: ReplyEpisode, completion: Completion) -> Step:
        step = repair.step(completion)
        if not step.done:
            return step
        # The likeliest solve rate, given the attempts that a first success took.
        rate = 1 / (self._settings.attempts - step.attempts_left) if step.outcome == Outcome.RESOLVED else 0.0
        (earned,) = self._play.pay([made], [None if step.reward is None else rate])
        return replace(step, generator_reward=earned)
