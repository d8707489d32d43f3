"""Repair a task by whole replies. With one attempt, this is single-reply RL."""

from dataclasses import replace
from functools import cached_property

from mendgym.episodes.attempt import read_attempt
from mendgym.episodes.model import SINGLE_REPLY, EpisodeSettings, Step
from mendgym.episodes.prompts import prompt_for
from mendgym.episodes.ungraded import UngradedEpisode
from mendgym.errors import MendgymError
from mendgym.grade.blame import fault_verdict
from mendgym.grade.model import Grading
from mendgym.kinds import problem_of
from mendgym.patch.text import as_unicode
from mendgym.policy.model import Completion, Prompt, user_prompt
from mendgym.prompts.attempts import Attempt
from mendgym.prompts.memory import feedback
from mendgym.task import Task
from mendgym.verdict import Outcome, Verdict

_UNSCORED = "The reply could not be scored. The server's log says why."
_NOT_RESOLVED = "The patch applies, but does not resolve the issue."


class ReplyEpisode:
    """Each reply is graded. Feedback is made from the task's `Problem`, so it cannot tell of the hidden tests."""

    def __init__(
        self, task: Task, grader: Grading, settings: EpisodeSettings = SINGLE_REPLY, prompt: Prompt = ()
    ) -> None:
        """`prompt` takes the place of the task's own first prompt."""
        self._task, self._grader, self._settings, self._prompt = task, grader, settings, prompt
        self._attempts_left = settings.attempts
        self._verdict: Verdict | None = None

    def start(self) -> Step:
        return replace(self._step(), prompt=self._prompt or user_prompt(prompt_for(self._task, self._settings)))

    def step(self, completion: Completion) -> Step:
        self._attempts_left -= 1
        verdict, told = self._grader.grade(self._task, completion.text, cut_off=completion.cut_off), ""
        is_final = verdict.reward is None or verdict.outcome in (Outcome.RESOLVED, Outcome.SCORED)
        if self._attempts_left and not is_final:
            try:
                told = as_unicode(self._feedback(completion, verdict))
            except MendgymError as error:  # the visible tests could not be run
                verdict = fault_verdict(self._task, error)
        self._verdict = verdict
        step = replace(self._step(), outcome=verdict.outcome, reward=verdict.reward, verdict=verdict)
        if verdict.reward is None:
            return replace(step, feedback=_UNSCORED, done=True)
        return replace(step, feedback=told, done=not told)

    def finish(self) -> Verdict:
        """That of the last reply."""
        return self._verdict or self._grader.grade(self._task, "")

    def close(self) -> None:
        pass

    def _step(self) -> Step:
        return Step(instance_id=self._task.id, role="repair", attempts_left=self._attempts_left)

    def _feedback(self, completion: Completion, verdict: Verdict) -> str:
        if not (self._task.files or self._task.clone):  # there is no problem to make feedback from
            tells_of_hidden_tests = verdict.outcome in (Outcome.UNRESOLVED, Outcome.TIMED_OUT, Outcome.CHEATED)
            return _NOT_RESOLVED if tells_of_hidden_tests else verdict.detail
        if self._grader.settings.run:
            attempt = self._ungraded.try_reply(completion)
        else:
            attempt = read_attempt(self._ungraded.problem, 1, completion, frozenset())
        if not (told := feedback(attempt)):
            return _NOT_RESOLVED
        return self._compact_feedback(attempt) or told

    def _compact_feedback(self, attempt: Attempt) -> str:
        """What the solver would tell a small model, if the kind of task has such a view."""
        if not self._settings.compact:
            return ""
        view = self._ungraded.problem.compact_prompt([attempt], self._settings.memory, self._settings.prompt_tokens)
        return view[-1]["content"] if view and view[1:] else ""

    @cached_property
    def _ungraded(self) -> UngradedEpisode:
        settings = self._grader.settings
        task = settings.prepared(self._task) if settings.run else self._task
        return UngradedEpisode(problem_of(task), self._grader, self._settings)
