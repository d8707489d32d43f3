"""The solver's loop."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from mendgym.episodes.attempt import Attempt
from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.patching import Patching
from mendgym.episodes.problem import Problem
from mendgym.episodes.reproduce import TestWriter
from mendgym.episodes.survey import FILES_SHOWN
from mendgym.grade.grader import Grader
from mendgym.policy.model import Completion, Policy
from mendgym.runs.output import Event
from mendgym.solve.asking import Asker
from mendgym.solve.log import Journal
from mendgym.solve.select import best_attempt
from mendgym.solve.settings import SolverSettings

SUCCESSES = ("solved", "unverified")
_PATCHES_BEFORE_DOUBT = 2  # that fail nothing but generated tests


class Strategy(NamedTuple):
    name: str
    least_temperature: float = 0.0
    files: slice = slice(FILES_SHOWN)  # of the ranking
    budget_factor: float = 1.0


# Each repeat moves one step down. A repeat at the last step ends the run.
_STRATEGIES = (
    Strategy("first"),
    Strategy("hotter sampling", 1.0),
    Strategy("wider context", 1.0, slice(2 * FILES_SHOWN), 1.5),
    Strategy("another location", 1.0, slice(FILES_SHOWN // 2, 2 * FILES_SHOWN)),
)


@dataclass(frozen=True)
class Solver:
    policy: Policy
    grader: Grader
    settings: SolverSettings

    def solve(self, log: Journal, problem: Problem) -> Event:
        """The best patch, and why the solver stopped."""
        if result := log.earlier(problem.id, "result", 0):
            return result
        return _Search(problem, self.grader, Asker(self.policy, log, problem.id, self.settings)).run()


class _Search:
    """Drives one problem's episode: asks for tests and patches, and changes strategy when the model repeats itself."""

    def __init__(self, problem: Problem, grader: Grader, asker: Asker) -> None:
        self._asker, self._settings = asker, (settings := asker.settings)
        self._record = partial(asker.log.write, problem.id)
        most = settings.attempts * settings.samples
        rules = EpisodeSettings(attempts=most, compact=settings.compact, memory=settings.memory)
        self._episode = Patching(problem, grader, rules)
        self._attempts, survey = self._episode.attempts, self._episode.survey
        self._calls: dict[int, int] = {}  # each attempt's model call
        self._writer = TestWriter(survey, grader) if survey.wants_reproduction else None
        checks = sum(len(checklist.expected) for checklist in survey.checklists)
        self._record("located", 0, {"sources": survey.sources[: 2 * FILES_SHOWN], "checks": checks})

    def run(self) -> Event:
        self._write_tests()
        reason = self._patch_until_done()
        best = best_attempt(self._attempts)
        result: Event = {
            "reason": reason,
            "patch": best.patch if best else "",
            "attempt": best.number if best else None,
            "call": self._calls[best.number] if best else None,
            "reply": best.reply if best else "",
            "attempts": len(self._attempts),
            "repeats": sum(bool(attempt.repeats) for attempt in self._attempts),
            "tokens": self._asker.tokens,
        }
        if reason != "out_of_tokens":  # a larger budget can take it up again
            self._record("result", 0, result)
        return result

    def _patch_until_done(self) -> str:
        doubted, strategies, settings = 0, list(_STRATEGIES), self._settings
        for _ in range(settings.attempts):
            strategy = strategies[0]
            prompt = partial(self._episode.prompt, files=strategy.files)
            budget = int(settings.prompt_tokens * strategy.budget_factor)
            temperature = max(settings.temperature, strategy.least_temperature)
            answers = self._asker.ask("patch", prompt, budget, temperature, settings.samples)
            if not answers:
                return "out_of_tokens"
            fresh = [self._attempt(call, completion, strategy) for call, completion in answers]
            blocked = [a for a in self._attempts if a.failures and all(finding.generated for finding in a.failures)]
            if len(blocked) >= doubted + _PATCHES_BEFORE_DOUBT and not self._success():
                doubted = len(blocked)
                self._write_tests(again=True)
            if success := self._success():
                return success
            if all(attempt.repeats for attempt in fresh):
                del strategies[0]
            if not strategies:
                return "repeating"
        return "out_of_attempts"

    def _success(self) -> str | None:
        return next((attempt.outcome for attempt in self._attempts if attempt.outcome in SUCCESSES), None)

    def _attempt(self, call: int, completion: Completion, strategy: Strategy) -> Attempt:
        step, attempt = self._episode.step(completion), self._attempts[-1]
        self._calls[attempt.number] = call
        fields = {"call": call, "strategy": strategy.name, "outcome": step.outcome, "patch": attempt.patch}
        self._record("attempt", attempt.number - 1, fields | {"feedback": step.feedback})
        return attempt

    def _write_tests(self, *, again: bool = False) -> None:
        """Until they reproduce the issue. `again` asks once more, because the tests may be what is wrong."""
        writer, settings = self._writer, self._settings
        if not writer:
            return
        before, prompt = writer.checklist, partial(writer.prompt, self._attempts, settings.memory)
        for _ in range(settings.test_attempts):
            if writer.reproduces and not again:
                break
            for call, completion in self._asker.ask("tests", prompt, settings.prompt_tokens, settings.temperature, 1):
                taken, told = writer.consider(completion)
                self._record("tests", len(writer.exchanges) - 1, {"call": call, "taken": taken, "feedback": told})
                again = again and not taken
        if writer.checklist and writer.checklist is not before:
            self._episode.use_generated(writer.checklist)
