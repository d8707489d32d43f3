"""Repair by whole replies. With one attempt, this is single-reply RL."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from mendgym.episodes.attempt import Attempt, read_attempt
from mendgym.episodes.compact import compact_prompt
from mendgym.episodes.issue_prompt import TEMPLATE
from mendgym.episodes.memory import feedback, patch_exchanges
from mendgym.episodes.model import SINGLE_REPLY, EpisodeSettings, Step
from mendgym.episodes.problem import Problem, from_task
from mendgym.episodes.prompts import prompt_for
from mendgym.episodes.survey import FILES_SHOWN, Survey
from mendgym.episodes.visible import Checklist
from mendgym.grade.grader import Grader
from mendgym.policy.model import Completion, Message, user_prompt
from mendgym.task import Task
from mendgym.toolchains.running import as_files
from mendgym.verdict import Outcome, Verdict

_UNSCORED = "The reply could not be scored. The server's log says why."
_NOT_RESOLVED = "The patch applies, but does not resolve the issue."


class Patching:
    """A `Task`'s replies are graded. A `Problem` has nothing to grade by, so its visible tests alone judge them.

    Feedback is always made from the `Problem`, so it cannot tell of the gold or the hidden tests.
    """

    def __init__(self, subject: Task | Problem, grader: Grader, settings: EpisodeSettings = SINGLE_REPLY) -> None:
        self._subject, self._grader, self._settings = subject, grader, settings
        self._latest = Step(instance_id=subject.id, role="repair", attempts_left=self._settings.attempts)
        self._generated: list[Checklist] = []
        self.attempts: list[Attempt] = []

    @cached_property
    def problem(self) -> Problem:
        return from_task(self._subject) if isinstance(self._subject, Task) else self._subject

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.problem, self._grader)

    def start(self) -> Step:
        if isinstance(self._subject, Problem):
            return replace(self._latest, prompt=self.prompt(self._settings.prompt_tokens))
        return replace(self._latest, prompt=user_prompt(prompt_for(self._subject, self._settings)))

    def step(self, completion: Completion) -> Step:
        self._latest = step = replace(self._latest, attempts_left=self._latest.attempts_left - 1)
        if isinstance(self._subject, Problem):
            attempt = self._try(completion)
            told = feedback(attempt)
            return replace(step, outcome=attempt.outcome, feedback=told, done=not (told and step.attempts_left))
        verdict = self._grader.grade(self._subject, completion.text, cut_off=completion.cut_off)
        step = replace(step, outcome=verdict.outcome, reward=verdict.reward, verdict=verdict)
        if verdict.reward is None:
            return replace(step, feedback=_UNSCORED, done=True)
        if verdict.outcome in (Outcome.RESOLVED, Outcome.SCORED) or not step.attempts_left:
            return replace(step, done=True)
        attempt = self._try(completion) if self._grader.run else read_attempt(self.problem, 1, completion, frozenset())
        return replace(step, feedback=feedback(attempt) or _NOT_RESOLVED)

    def verdict(self, completion: Completion) -> Verdict:
        """Take a step of a graded episode, for its verdict alone."""
        verdict = self.step(completion).verdict
        assert verdict, "a Problem's replies have no verdict"
        return verdict

    def prompt(self, budget: int, files: slice = slice(FILES_SHOWN)) -> list[Message]:
        """The next attempt's whole prompt, with these files of the ranking and what the earlier attempts taught."""
        survey, memory = self.survey, self._settings.memory
        if self._settings.compact and self.problem.is_drift:
            return compact_prompt(self.problem, self.attempts, memory, budget)
        ranked = survey.sources[files] or survey.sources
        return survey.prompt(TEMPLATE, ranked, patch_exchanges(self.attempts, memory), budget)

    def use_generated(self, checklist: Checklist) -> None:
        """Judge all attempts, past and future, by these generated tests instead of any others."""
        self._generated = [checklist]
        for attempt in self.attempts:
            if attempt.is_candidate:
                attempt.findings = [finding for finding in attempt.findings if not finding.generated]
                self._run(attempt, self._generated)

    def _try(self, completion: Completion) -> Attempt:
        existing = self.survey.checklists
        test_paths = frozenset(test.partition("::")[0] for c in existing for test in c.expected if "::" in test)
        attempt = read_attempt(self.problem, len(self.attempts) + 1, completion, test_paths)
        attempt.repeats = next((earlier for earlier in self.attempts if earlier.key == attempt.key), None)
        if attempt.is_candidate:
            self._run(attempt, [*existing, *self._generated])
        self.attempts.append(attempt)
        return attempt

    def _run(self, attempt: Attempt, checklists: Sequence[Checklist]) -> None:
        for checklist in checklists:
            run = checklist.run(self._grader, as_files(attempt.changes))
            attempt.findings += checklist.findings(run)
            if run.tampering:
                attempt.error = f"That is not allowed: {'; '.join(run.tampering)}."
