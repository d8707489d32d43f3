"""The solver's loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.prompts import warn_of_a_single_reply
from mendgym.episodes.reproduce import TestWriter
from mendgym.episodes.survey import FILES_SHOWN
from mendgym.episodes.ungraded import UngradedEpisode
from mendgym.grade.model import Grading
from mendgym.kinds.problem import Problem
from mendgym.policy.model import Policy
from mendgym.prompts.attempts import Attempt
from mendgym.prompts.memory import feedback
from mendgym.runs.output import Event
from mendgym.solve.acting import Agent
from mendgym.solve.asking import Asker
from mendgym.solve.log import Journal
from mendgym.solve.select import best_attempt
from mendgym.solve.settings import SolverSettings

SUCCESSES = ("solved", "unverified")
_LOOKUPS = 3  # before each patch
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
    Strategy("another location", 1.0, slice(2, 2 + FILES_SHOWN)),
)


@dataclass(frozen=True)
class Solver:
    policy: Policy
    grader: Grading
    settings: SolverSettings
    agent: Agent | None = None

    def solve(self, log: Journal, problem: Problem) -> Event:
        """The best patch, and why the solver stopped."""
        if result := log.earlier(problem.id, "result", 0):
            return result
        if problem.needs_several_turns and self.settings.attempts == 1 and not self.agent:
            warn_of_a_single_reply()
        return _Search(problem, self.grader, Asker(self.policy, log, problem.id, self.settings), self.agent).run()


class _Search:
    """Drives one problem's episode: asks for tests and patches, and changes strategy when the model repeats itself."""

    def __init__(self, problem: Problem, grader: Grading, asker: Asker, agent: Agent | None) -> None:
        self._grader, self._agent = grader, agent
        self._asker, self._settings = asker, (settings := asker.settings)
        self._record = partial(asker.log.write, problem.id)
        rules = EpisodeSettings(compact=settings.compact, memory=settings.memory, evidence=settings.evidence)
        self._episode = UngradedEpisode(problem, grader, rules)
        self._attempts, survey = self._episode.attempts, self._episode.survey
        self._calls: dict[int, int | None] = {}  # each attempt's model call, unless a harness made it
        self._writer = TestWriter(survey, grader) if survey.wants_reproduction else None
        checks = sum(len(checklist.expected) for checklist in survey.checklists)
        self._record(
            "located", 0, {"sources": survey.sources[:FILES_SHOWN], "checks": checks, "problem": problem.digest}
        )

    def run(self) -> Event:
        self._write_tests()
        reason = self._patch_until_done()
        best = None if reason == "gave_up" else best_attempt(self._attempts)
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
        if best and reason == "solved" and (checked := self._episode.problem.what_was_checked(best)) is not None:
            result["checked"] = checked
        if reason != "out_of_tokens":
            self._record("result", 0, result)
        else:  # a larger budget can take it up again
            earlier = [event for event in self._asker.log.all_earlier(self._asker.task) if event["kind"] == "paused"]
            if not earlier or earlier[-1]["tokens"] != result["tokens"]:
                self._record("paused", len(earlier), result)
        return result

    def _patch_until_done(self) -> str:
        doubted, strategies, settings = 0, list(_STRATEGIES), self._settings
        for _ in range(settings.attempts):
            if not (fresh := [*(self._episodes if self._agent else self._replies)(strategies[0])]):
                return "out_of_tokens"
            blocked = [a for a in self._attempts if a.failures and all(finding.generated for finding in a.failures)]
            if len(blocked) >= doubted + _PATCHES_BEFORE_DOUBT and not self._success():
                doubted = len(blocked)
                self._write_tests(again=True)
            if success := self._success():
                return success
            if all(attempt.gives_up for attempt in fresh):
                return "gave_up"
            if all(attempt.repeats for attempt in fresh):
                del strategies[0]
            if not strategies:
                return "repeating"
        return "out_of_attempts"

    def _success(self) -> str | None:
        return next((attempt.outcome for attempt in self._attempts if attempt.outcome in SUCCESSES), None)

    def _replies(self, strategy: Strategy) -> Iterator[Attempt]:
        """A round of whole replies. While none of them is a patch, the model may ask to see more."""
        settings, episode = self._settings, self._episode
        budget, heat = int(settings.prompt_tokens * strategy.budget_factor), self._temperature(strategy)
        lookups = _LOOKUPS if episode.problem.needs_locating else 0
        for lookups_left in range(lookups, -1, -1):
            prompt = partial(episode.prompt, files=strategy.files, may_ask=bool(lookups_left))
            answers, made = self._asker.ask("patch", prompt, budget, heat, settings.samples), len(self._attempts)
            for call, completion in answers:
                if lookups_left and (requests := episode.look_up(completion)):
                    self._asker.once("lookup", {"call": call, "feedback": ", ".join(requests)})
                else:
                    yield self._recorded(episode.try_reply(completion), strategy, {"call": call})
            if not answers or len(self._attempts) > made:
                return

    def _episodes(self, strategy: Strategy) -> Iterator[Attempt]:
        assert self._agent
        for _ in range(self._settings.samples):
            if not self._asker.can_play:
                return
            attempt, about = self._agent.attempt(self._episode, self._grader, self._asker, self._temperature(strategy))
            if not attempt:
                return
            yield self._recorded(attempt, strategy, about)

    def _temperature(self, strategy: Strategy) -> float:
        return max(self._settings.temperature, strategy.least_temperature)

    def _recorded(self, attempt: Attempt, strategy: Strategy, about: Event) -> Attempt:
        self._calls[attempt.number] = call = about.get("call")
        fields = {"call": call, "strategy": strategy.name, "outcome": attempt.outcome, "patch": attempt.patch}
        if (memory := self._settings.memory) != "full":
            fields["sent"] = "" if memory == "none" else feedback(attempt, memory)
        self._record("attempt", attempt.number - 1, fields | {"feedback": feedback(attempt)} | about)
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
