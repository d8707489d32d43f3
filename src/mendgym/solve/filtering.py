"""Keep the tasks that a model solves some of the time."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from mendgym.agents.blame import HarnessError
from mendgym.agents.episode import HarnessEpisode
from mendgym.agents.running import play_and_grade
from mendgym.candidates import TRY_AGAIN, Skip
from mendgym.episodes.model import AgentSettings, EpisodeSettings
from mendgym.episodes.prompts import prompt_for
from mendgym.episodes.shell import ShellEpisode
from mendgym.errors import DataError, MendgymError
from mendgym.grade.model import Grading
from mendgym.policy.model import Completion, ContextOverflowError, Policy, PromptError, Sampling, user_prompt
from mendgym.runs.sifting import skips_path
from mendgym.solve.acting import play
from mendgym.solve.asking import Asker
from mendgym.solve.harnessing import HarnessAgent
from mendgym.solve.log import Journal
from mendgym.solve.settings import AskingSettings, SolverSettings
from mendgym.sources.rows import read_rows
from mendgym.task import Task
from mendgym.verdict import Outcome, Verdict


class _UnscoredError(MendgymError):
    """A reply could not be graded."""


@dataclass(frozen=True, kw_only=True)
class FilterSettings(AskingSettings):
    min_rate: float
    max_rate: float
    threshold: float


@dataclass(frozen=True)
class Sieve:
    policy: Policy
    grader: Grading
    settings: FilterSettings
    agent: AgentSettings | None = None
    in_harness: HarnessAgent | None = None

    def measure(self, task: Task) -> Task | Skip:
        samples = self.settings.samples
        if self.grader.settings.run or self.agent or self.in_harness:
            self.grader.require_sandbox()
        try:
            if self.grader.settings.run:  # before any token is spent
                self.grader.require_fit(task)
            solved = sum(map(self._solves, self._verdicts(task)))
        except (ContextOverflowError, DataError, ValueError) as error:
            return Skip("cannot be measured", str(error))
        except (PromptError, HarnessError, _UnscoredError) as error:
            return Skip(TRY_AGAIN, str(error))
        rate = solved / samples
        if self.settings.min_rate <= rate <= self.settings.max_rate:
            measured = {
                "solve_rate": rate,
                "solve_samples": samples,
                "solved_by": (self.in_harness or self.policy).name,
            }
            return replace(task, extra={**task.extra, **measured})
        return Skip("solved too rarely" if rate < self.settings.min_rate else "solved too often", f"{solved}/{samples}")

    def _verdicts(self, task: Task) -> Iterable[Verdict]:
        if self.in_harness:
            return (self._harness_episode(task, self.in_harness) for _ in range(self.settings.samples))
        return self._episodes(task, self.agent) if self.agent else self._replies(task)

    def _harness_episode(self, task: Task, agent: HarnessAgent) -> Verdict:
        episode = HarnessEpisode(agent.harness, agent.endpoint, agent.settings_at(self.settings.temperature))
        return play_and_grade(episode, task, self.grader)

    def _replies(self, task: Task) -> list[Verdict]:
        settings = self.settings
        prompt = user_prompt(prompt_for(task, EpisodeSettings(prompt_tokens=settings.prompt_tokens)))
        found: list[Completion] = []
        while (wanted := settings.samples - len(found)) > 0:
            seed = settings.seed * 10_000 + wanted
            sampling = Sampling(temperature=settings.temperature, max_tokens=settings.reply_tokens, n=wanted, seed=seed)
            found += self.policy.complete(prompt, sampling).completions
        return [self.grader.grade(task, reply.text, cut_off=reply.cut_off) for reply in found]

    def _episodes(self, task: Task, agent: AgentSettings) -> Iterator[Verdict]:
        asking = SolverSettings(**{name: getattr(self.settings, name) for name in vars(AskingSettings())})
        asker = Asker(self.policy, Journal((), lambda event: None), task.id, asking)
        for _ in range(asking.samples):
            with closing(ShellEpisode(task, self.grader, agent)) as episode:
                play(episode, asker, asking.temperature)
                yield episode.finish()

    def _solves(self, verdict: Verdict) -> bool:
        if verdict.reward is None:
            raise (DataError if verdict.outcome is Outcome.BAD_INPUT else _UnscoredError)(verdict.detail)
        if self.grader.settings.run:
            return verdict.outcome is Outcome.RESOLVED
        return verdict.similarity >= self.settings.threshold and verdict.outcome is not Outcome.TRUNCATED


def measured_counts(output: Path) -> list[tuple[int, int]]:
    """Each task's successes and samples. From the files, so that a resumed run reports on every task."""
    kept = (row.values for row in read_rows(output))
    counts = [(round(row["solve_rate"] * row["solve_samples"]), row["solve_samples"]) for row in kept]
    skips = read_rows(skips_path(output)) if skips_path(output).exists() else ()
    rates = (row.values["detail"].split("/") for row in skips if row.values["reason"].startswith("solved"))
    return counts + [(int(solved), int(samples)) for solved, samples in rates]
