"""Repair by whole replies. With one attempt, this is single-reply RL."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from mendgym.episodes.attempt import Attempt, read_attempt, screened
from mendgym.episodes.compact import compact_prompt
from mendgym.episodes.located_prompt import literal, located_prompt
from mendgym.episodes.memory import feedback, patch_exchanges, reproduction
from mendgym.episodes.model import SINGLE_REPLY, EpisodeSettings, Step
from mendgym.episodes.problem import Problem, from_task
from mendgym.episodes.prompts import prompt_for
from mendgym.episodes.survey import FILES_SHOWN, Survey
from mendgym.episodes.visible import Checklist
from mendgym.grade.grader import Grader
from mendgym.kinds.repository.prompt import TEMPLATE
from mendgym.patch.change import FileChange
from mendgym.patch.text import as_unicode
from mendgym.policy.model import Completion, Message, in_unicode, user_prompt
from mendgym.prompts.excerpts import Span, estimate_tokens, fit_text
from mendgym.prompts.lookups import OFFER, find, requests_in
from mendgym.task import Task
from mendgym.toolchains.evidence import Evidence
from mendgym.toolchains.running import as_files
from mendgym.verdict import Outcome, Verdict

_UNSCORED = "The reply could not be scored. The server's log says why."
_ON_RETRIES = """
Each new diff replaces the last one, so write it against the files as they are shown. An existing test may be outdated \
by the issue: if one asserts the very behaviour that should change, keep your fix.
"""
_NOT_RESOLVED = "The patch applies, but does not resolve the issue."


class ReplyEpisode:
    """A `Task`'s replies are graded. A `Problem` has nothing to grade by, so its visible tests alone judge them.

    Feedback is always made from the `Problem`, so it cannot tell of the gold or the hidden tests.
    """

    def __init__(self, subject: Task | Problem, grader: Grader, settings: EpisodeSettings = SINGLE_REPLY) -> None:
        self._subject, self._grader, self._settings = subject, grader, settings
        self._latest = Step(instance_id=subject.id, role="repair", attempts_left=self._settings.attempts)
        self.generated: list[Checklist] = []
        self._asked: list[Span] = []
        self._not_found: list[str] = []
        self.attempts: list[Attempt] = []

    @cached_property
    def problem(self) -> Problem:
        if isinstance(self._subject, Problem):
            return self._subject
        return from_task(self._grader.prepared(self._subject) if self._grader.run else self._subject)

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.problem, self._grader, evidence=self._settings.evidence)

    def start(self) -> Step:
        if isinstance(self._subject, Problem):
            return replace(self._latest, prompt=self.prompt(self._settings.prompt_tokens))
        return replace(self._latest, prompt=user_prompt(prompt_for(self._subject, self._settings)))

    def step(self, completion: Completion) -> Step:
        self._latest = step = replace(self._latest, attempts_left=self._latest.attempts_left - 1)
        if isinstance(self._subject, Problem):
            attempt = self._try(completion)
            told = as_unicode(feedback(attempt))
            return replace(step, outcome=attempt.outcome, feedback=told, done=not (told and step.attempts_left))
        verdict = self._grader.grade(self._subject, completion.text, cut_off=completion.cut_off)
        step = replace(step, outcome=verdict.outcome, reward=verdict.reward, verdict=verdict)
        if verdict.reward is None:
            return replace(step, feedback=_UNSCORED, done=True)
        if verdict.outcome in (Outcome.RESOLVED, Outcome.SCORED) or not step.attempts_left:
            return replace(step, done=True)
        if not (self._subject.files or self._subject.clone):  # the verdict then tells only of the reply itself
            return replace(step, feedback=as_unicode(verdict.detail))
        attempt = self._try(completion) if self._grader.run else read_attempt(self.problem, 1, completion, frozenset())
        return replace(step, feedback=as_unicode(feedback(attempt)) or _NOT_RESOLVED)

    def close(self) -> None:
        pass

    def verdict(self, completion: Completion) -> Verdict:
        """Take a step of a graded episode, for its verdict alone."""
        verdict = self.step(completion).verdict
        assert verdict, "a Problem's replies have no verdict"
        return verdict

    def prompt(self, budget: int, files: slice = slice(FILES_SHOWN), *, may_ask: bool = False) -> list[Message]:
        """The next attempt's whole prompt, with these files of the ranking and what the earlier attempts taught."""
        memory, sources = self._settings.memory, self.survey.sources
        if self._settings.compact and self.problem.is_drift:
            return in_unicode(compact_prompt(self.survey.problem, self.attempts, memory, budget))
        earlier = patch_exchanges(self.attempts, memory)
        notes = [fit_text(reproduction(checklist), budget // 6, estimate_tokens) for checklist in self.generated]
        notes += [f"Not found: {', '.join(self._not_found)}.\n"] * bool(self._not_found)
        notes += self.survey.problem.notes
        template = TEMPLATE.replace("{files}\n", "{files}\n" + literal("".join(f"{note}\n" for note in notes)))
        template += _ON_RETRIES * bool(earlier) + f"\n{OFFER}" * may_ask
        last = next((attempt.changes for attempt in reversed(self.attempts) if attempt.changes and earlier), ())
        patched = [Span(c.source, max(1, b.old_start), b.old_end + 1) for c in last if c.source for b in c.blocks]
        wanted = [*self._asked, *patched]
        return located_prompt(
            self.survey.problem, template, sources, sources[files] or sources, earlier, budget, wanted
        )

    def look_up(self, completion: Completion) -> list[str]:
        """What a reply asks to see, if that is all it does. Later prompts show it, the latest first."""
        requests = [] if completion.cut_off else requests_in(completion.text)
        found = {request: find(self.problem.tree, request) for request in requests}
        self._asked[:0] = (span for spans in found.values() for span in spans)
        self._not_found += (request for request, spans in found.items() if not spans)
        return requests

    def take_changes(self, changes: Sequence[FileChange], error: str = "") -> Attempt:
        """Try what an agent did to a workspace. `error` says why there is nothing to try."""
        attempt = Attempt(len(self.attempts) + 1, "", error=error)
        return self._judged(attempt if error else screened(self.problem, attempt, changes, self._test_paths))

    def use_generated(self, checklist: Checklist) -> None:
        """Judge all attempts, past and future, by these generated tests instead of any others."""
        self.generated = [checklist]
        for attempt in self.attempts:
            if attempt.is_candidate:
                attempt.findings = [finding for finding in attempt.findings if not finding.generated]
                self._run(attempt, self.generated)

    @property
    def _test_paths(self) -> frozenset[str]:
        return frozenset(test.partition("::")[0] for c in self.survey.checklists for test in c.expected if "::" in test)

    def _try(self, completion: Completion) -> Attempt:
        return self._judged(read_attempt(self.problem, len(self.attempts) + 1, completion, self._test_paths))

    def _judged(self, attempt: Attempt) -> Attempt:
        attempt.repeats = next((earlier for earlier in self.attempts if earlier.key == attempt.key), None)
        if attempt.is_candidate:
            self._run(attempt, [*self.survey.checklists, *self.generated])
        self.attempts.append(attempt)
        return attempt

    def _run(self, attempt: Attempt, checklists: Sequence[Checklist]) -> None:
        for checklist in checklists:
            run = checklist.run(self._grader, as_files(attempt.changes))
            attempt.findings += checklist.findings(
                run if self._settings.evidence else replace(run, evidence=Evidence())
            )
            if run.tampering:
                attempt.error = f"That is not allowed: {'; '.join(run.tampering)}."
