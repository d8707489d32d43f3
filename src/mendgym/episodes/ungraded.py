"""Attempts at a `Problem` by whole replies. It has nothing to grade by, so its visible tests alone judge them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from mendgym.episodes.attempt import read_attempt, screened
from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.survey import FILES_SHOWN, Survey
from mendgym.episodes.visible import Checklist
from mendgym.grade.model import Grading
from mendgym.kinds.problem import Problem
from mendgym.patch.change import FileChange
from mendgym.policy.model import Completion, Message
from mendgym.prompts.attempts import Attempt
from mendgym.prompts.excerpts import Span, estimate_tokens, fit_text
from mendgym.prompts.issue import TEMPLATE
from mendgym.prompts.located import literal
from mendgym.prompts.lookups import OFFER, find, requests_in
from mendgym.prompts.memory import patch_exchanges
from mendgym.toolchains.evidence import Evidence
from mendgym.toolchains.running import as_files

_ON_RETRIES = """
Each new diff replaces the last one, so write it against the files as they are shown. An existing test may be outdated \
by the issue: if one asserts the very behaviour that should change, keep your fix.
"""


class UngradedEpisode:
    """Its driver asks for a `prompt`, hands the reply to `try_reply`, and decides when to stop."""

    def __init__(self, problem: Problem, grader: Grading, settings: EpisodeSettings) -> None:
        self.problem, self._grader, self._settings = problem, grader, settings
        self.attempts: list[Attempt] = []
        self.generated: list[Checklist] = []
        self._asked: list[Span] = []
        self._not_found: list[str] = []

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.problem, self._grader, evidence=self._settings.evidence)

    def prompt(self, budget: int, files: slice = slice(FILES_SHOWN), *, may_ask: bool = False) -> list[Message]:
        """The next attempt's whole prompt, with these files of the ranking and what the earlier attempts taught."""
        survey, memory = self.survey, self._settings.memory
        if self._settings.compact and (compact := survey.problem.compact_prompt(self.attempts, memory, budget)):
            return compact
        template = TEMPLATE.replace("{files}\n", "{files}\n" + literal(self._notes(budget)))
        wanted = [*self._asked]
        if earlier := patch_exchanges(self.attempts, memory):
            template += _ON_RETRIES
            wanted += self._last_patched()
        if may_ask:
            template += f"\n{OFFER}"
        return survey.located.prompt(template, survey.sources[files] or survey.sources, earlier, budget, wanted)

    def try_reply(self, completion: Completion) -> Attempt:
        """Apply the reply, and run the visible tests on it unless it is refused or a repeat."""
        return self._judged(read_attempt(self.problem, len(self.attempts) + 1, completion, self._test_paths))

    def look_up(self, completion: Completion) -> list[str]:
        """What a reply asks to see, if that is all it does. Later prompts show it, the latest first."""
        requests = [] if completion.cut_off else requests_in(completion.text)
        found = {request: find(self.problem.tree, request) for request in requests}
        self._asked[:0] = (span for spans in found.values() for span in spans)
        self._not_found += (request for request, spans in found.items() if not spans)
        return requests

    def try_changes(self, changes: Sequence[FileChange], error: str = "") -> Attempt:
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

    def _notes(self, budget: int) -> str:
        notes = [fit_text(tests.as_reproduction(), budget // 6, estimate_tokens) for tests in self.generated]
        if self._not_found:
            notes.append(f"Not found: {', '.join(self._not_found)}.\n")
        return "".join(f"{note}\n" for note in [*notes, *self.survey.problem.notes])

    def _last_patched(self) -> list[Span]:
        """The lines that the latest patch changed."""
        last = next((attempt.changes for attempt in reversed(self.attempts) if attempt.changes), ())
        return [Span(c.source, max(1, b.old_start), b.old_end + 1) for c in last if c.source for b in c.blocks]

    @property
    def _test_paths(self) -> frozenset[str]:
        return frozenset(test.partition("::")[0] for c in self.survey.checklists for test in c.expected if "::" in test)

    def _judged(self, attempt: Attempt) -> Attempt:
        attempt.repeats = next((earlier for earlier in self.attempts if earlier.key == attempt.key), None)
        if attempt.is_candidate:
            self._run(attempt, [*self.survey.checklists, *self.generated])
        self.attempts.append(attempt)
        return attempt

    def _run(self, attempt: Attempt, checklists: Sequence[Checklist]) -> None:
        for checklist in checklists:
            run = checklist.run(self._grader, as_files(attempt.changes))
            if not self._settings.evidence:
                run = replace(run, evidence=Evidence())
            attempt.findings += checklist.findings(run)
            if run.tampering:
                attempt.error = f"That is not allowed: {'; '.join(run.tampering)}."
