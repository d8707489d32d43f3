"""The solver's loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from mendgym.errors import DataError
from mendgym.grade.bench import as_files
from mendgym.grade.runners import target_for
from mendgym.policy.model import Completion, Message, Policy
from mendgym.roles import repair
from mendgym.roles.excerpts import estimate_tokens, fit_files, fit_text
from mendgym.solve import reproduce
from mendgym.solve.asking import Asker
from mendgym.solve.attempt import Attempt, read_attempt
from mendgym.solve.checks import Checker, Role, Suite
from mendgym.solve.compact import compact_prompt
from mendgym.solve.locate import rank_sources, rank_tests, traceback_lines
from mendgym.solve.log import Event, Journal
from mendgym.solve.memory import Turn, clean, feedback, patch_turn, patch_turns, recall, shown_message
from mendgym.solve.problem import Problem
from mendgym.solve.select import best_attempt
from mendgym.solve.settings import Settings

_FILES_SHOWN, _RELATED_TEST_FILES = 4, 2
_PATCHES_BEFORE_DOUBT = 2  # that fail nothing but generated tests


Record = Callable[[str, int, Event], None]


class Strategy(NamedTuple):
    name: str
    least_temperature: float = 0.0
    files: slice = slice(_FILES_SHOWN)  # of the ranking
    budget_factor: float = 1.0


# Each repeat moves one step down. A repeat at the last step ends the run.
_STRATEGIES = (
    Strategy("first"),
    Strategy("hotter sampling", 1.0),
    Strategy("wider context", 1.0, slice(2 * _FILES_SHOWN), 1.5),
    Strategy("another location", 1.0, slice(_FILES_SHOWN // 2, 2 * _FILES_SHOWN)),
)


@dataclass(frozen=True)
class Solver:
    policy: Policy
    checker: Checker
    log: Journal
    settings: Settings

    def solve(self, problem: Problem) -> Event:
        """The best patch, and why the solver stopped."""
        if result := self.log.earlier(problem.id, "result", 0):
            return result
        episode = Episode(problem, self.checker, self.settings, partial(self.log.write, problem.id))
        return episode.run(Asker(self.policy, self.log, problem.id, self.settings))


def retry_prompt(problem: Problem, first: Completion, checker: Checker, settings: Settings) -> list[Message] | None:
    """What the solver would ask after this first reply, or None if its checks find nothing wrong with it."""
    episode = Episode(problem, checker, settings)
    return episode.patch_prompt(settings.prompt_tokens) if feedback(episode.attempt(0, first)) else None


class Episode:
    def __init__(
        self, problem: Problem, checker: Checker, settings: Settings, record: Record = lambda *event: None
    ) -> None:
        self._settings, self._record, self._checker = settings, record, checker
        self._problem = problem
        self._attempts: list[Attempt] = []
        self._calls: dict[int, int] = {}  # each attempt's model call
        self._suites: list[Suite] = []
        self._writer: reproduce.TestWriter | None = None
        self._strategy = 0
        if problem.suite or problem.command or problem.script:
            self._run_own_tests()
        self._sources = rank_sources(problem.tree, self._problem.statement)
        self._related = (
            []
            if problem.script
            else rank_tests(problem.tree, self._problem.statement, self._sources[:2])[:_RELATED_TEST_FILES]
        )
        self._find_tests()

    def run(self, asker: Asker) -> Event:
        self._write_tests(asker)
        reason = self._patch_until_done(asker)
        best = best_attempt(self._attempts)
        result: Event = {
            "reason": reason,
            "patch": best.patch if best else "",
            "attempt": best.number if best else None,
            "call": self._calls[best.number] if best else None,
            "reply": best.reply if best else "",
            "attempts": len(self._attempts),
            "repeats": sum(bool(attempt.repeats) for attempt in self._attempts),
            "tokens": asker.tokens,
        }
        if reason != "out_of_tokens":  # a larger budget can take it up again
            self._record("result", 0, result)
        return result

    def _patch_until_done(self, asker: Asker) -> str:
        doubted = 0
        for _ in range(self._settings.attempts):
            strategy = _STRATEGIES[self._strategy]
            budget = int(self._settings.prompt_tokens * strategy.budget_factor)
            temperature = max(self._settings.temperature, strategy.least_temperature)
            answers = asker.ask("patch", self.patch_prompt, budget, temperature, self._settings.samples)
            if not answers:
                return "out_of_tokens"
            fresh = [self.attempt(*answer) for answer in answers]
            blocked = [a for a in self._attempts if a.failures and all(finding.generated for finding in a.failures)]
            if len(blocked) >= doubted + _PATCHES_BEFORE_DOUBT and not self._success():
                doubted = len(blocked)
                self._write_tests(asker, again=True)
            if success := self._success():
                return success
            if all(attempt.repeats for attempt in fresh):
                self._strategy += 1
                if self._strategy == len(_STRATEGIES):
                    return "repeating"
        return "out_of_attempts"

    def _success(self) -> str | None:
        return next(
            (attempt.outcome for attempt in self._attempts if attempt.outcome in ("solved", "unverified")), None
        )

    def attempt(self, call: int, completion: Completion) -> Attempt:
        test_paths = frozenset(
            test.partition("::")[0] for suite in self._suites for test in suite.roles if "::" in test
        )
        attempt = read_attempt(self._problem, len(self._attempts) + 1, completion, test_paths)
        attempt.repeats = next((earlier for earlier in self._attempts if earlier.key == attempt.key), None)
        if attempt.is_candidate:
            self._check(attempt, self._all_suites())
        self._attempts.append(attempt)
        self._calls[attempt.number] = call
        fields = {
            "call": call,
            "strategy": _STRATEGIES[self._strategy].name,
            "outcome": attempt.outcome,
            "patch": attempt.patch,
        }
        self._record("attempt", attempt.number - 1, fields | {"feedback": feedback(attempt)})
        return attempt

    def _all_suites(self) -> list[Suite]:
        return [*self._suites, *([self._writer.suite] if self._writer and self._writer.suite else [])]

    def _check(self, attempt: Attempt, suites: Sequence[Suite]) -> None:
        for suite in suites:
            findings, tampering = self._checker.findings(suite, as_files(attempt.changes))
            attempt.findings += findings
            if tampering:
                attempt.error = f"That is not allowed: {'; '.join(tampering)}."

    def _run_own_tests(self) -> None:
        """What fails today tells the model, and the locator, where to look."""
        problem = self._problem
        suite, run = self._checker.own_suite(problem)
        self._suites.append(suite)
        failing = [run.results[test] for test, role in suite.roles.items() if role is Role.FAIL_TO_PASS]
        if not failing and not problem.statement:
            raise DataError(
                f"{problem.script or 'The test command'} does not fail here, so there is nothing to repair."
            )
        if problem.plan.runtime.runner != "training":  # there the statement is already the trace
            shown = "".join(f"\n\n{result.id} fails today:\n{shown_message(result.message)}" for result in failing[:2])
            self._problem = replace(problem, statement=(problem.statement + shown).strip())

    def _find_tests(self) -> None:
        problem, runtime = self._problem, self._problem.plan.runtime
        if runtime.runner in ("pytest", "unittest") and not problem.script:
            if self._related and not self._suites:
                targets = tuple(target_for(runtime, path) for path in self._related)
                self._suites += [
                    s for s in [self._checker.passing_suite(problem.plan, replace(runtime, targets=targets))] if s.roles
                ]
            # Tests of the user's own that fail today are better evidence than any that a model writes.
            if not any(Role.FAIL_TO_PASS in suite.roles.values() for suite in self._suites):
                self._writer = reproduce.TestWriter(
                    problem, self._checker, reproduce.reproduction_path(problem, self._related)
                )
        fields = {
            "sources": self._sources[: 2 * _FILES_SHOWN],
            "checks": sum(len(suite.roles) for suite in self._suites),
        }
        self._record("located", 0, fields)

    def _write_tests(self, asker: Asker, *, again: bool = False) -> None:
        """Until they reproduce the issue. `again` asks once more, because the tests may be what is wrong."""
        writer, settings = self._writer, self._settings
        if not writer:
            return
        before = writer.suite
        for _ in range(settings.test_attempts):
            if writer.reproduces and not again:
                break
            answers = asker.ask(
                "tests", partial(self._test_prompt, writer), settings.prompt_tokens, settings.temperature, 1
            )
            for call, completion in answers:
                taken, told = writer.consider(completion)
                self._record("tests", len(writer.turns) - 1, {"call": call, "taken": taken, "feedback": told})
                again = again and not taken
        if writer.suite and writer.suite is not before:
            for attempt in (attempt for attempt in self._attempts if attempt.is_candidate):
                attempt.findings = [finding for finding in attempt.findings if not finding.generated]
                self._check(attempt, [writer.suite])

    def patch_prompt(self, budget: int) -> list[Message]:
        if self._settings.compact and self._problem.plan.runtime.runner == "training":
            return compact_prompt(self._problem, self._attempts, self._settings.memory, budget)
        ranked = self._sources[_STRATEGIES[self._strategy].files] or self._sources
        return self._prompt(repair.TEMPLATE, ranked, patch_turns(self._attempts, self._settings.memory), budget)

    def _test_prompt(self, writer: reproduce.TestWriter, budget: int) -> list[Message]:
        memory, runner = self._settings.memory, self._problem.plan.runtime.runner
        turns = list({"none": [], "errors": writer.hard_errors, "full": writer.turns}[memory])
        if memory == "full" and (tried := [patch_turn(a, feedback(a)) for a in self._attempts if a.is_candidate]):
            patches = "\n\n".join(f"{turn.answer}\n{turn.feedback}" for turn in tried)
            doubt = "If these patches do fix the issue, correct the tests. Otherwise give the same tests again."
            turns[-1] = turns[-1]._replace(
                feedback=f"{turns[-1].feedback}\n\nThe patches tried so far:\n{patches}\n\n{doubt}"
            )
        template = reproduce.TEMPLATE.replace("{runner}", runner).replace(
            "{path}", writer.path.replace("{", "{{").replace("}", "}}")
        )
        return self._prompt(template, [*self._sources[:2], *self._related[:1]], turns, budget)

    def _prompt(self, template: str, ranked: Sequence[str], turns: Sequence[Turn], budget: int) -> list[Message]:
        problem = self._problem
        summary, conversation = recall(turns, budget * 2 // 5)
        issue = fit_text(clean(problem.statement), budget // 4, estimate_tokens)
        remembered = summary + "".join(message["content"] for message in conversation)
        room = budget - estimate_tokens(template + issue + remembered)
        # Files that a failure's frames point to are worth showing, wherever they rank.
        marks = traceback_lines(dict.fromkeys([*problem.pinned, *self._sources]), issue + remembered)
        paths = dict.fromkeys([*problem.pinned, *(path for path, _ in marks[-_FILES_SHOWN:]), *ranked])
        files = fit_files({path: problem.tree[path] for path in paths}, issue, room, estimate_tokens, marks)
        return [{"role": "user", "content": template.format(issue=issue, files=files) + summary}, *conversation]
