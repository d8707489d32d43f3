"""Keep the tasks that a model solves some of the time."""

from dataclasses import dataclass, replace
from pathlib import Path

from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.patching import Patching
from mendgym.errors import DataError, MendgymError
from mendgym.grade.grader import Grader
from mendgym.policy.model import Completion, ContextOverflowError, Policy, Sampling
from mendgym.runs.sifting import skips_path
from mendgym.solve.settings import AskingSettings
from mendgym.sources.candidates import Skip
from mendgym.sources.rows import read_rows
from mendgym.task import Task
from mendgym.verdict import Outcome


@dataclass(frozen=True, kw_only=True)
class FilterSettings(AskingSettings):
    min_rate: float
    max_rate: float
    threshold: float


@dataclass(frozen=True)
class Sieve:
    policy: Policy
    grader: Grader
    settings: FilterSettings

    def measure(self, task: Task) -> Task | Skip:
        samples = self.settings.samples
        try:
            solved = sum(self._solves(task, completion) for completion in self._sample(task))
        except (ContextOverflowError, DataError, ValueError) as error:
            return Skip("cannot be measured", str(error))
        rate = solved / samples
        if self.settings.min_rate <= rate <= self.settings.max_rate:
            measured = {"solve_rate": rate, "solve_samples": samples, "solved_by": self.policy.name}
            return replace(task, extra={**task.extra, **measured})
        return Skip("solved too rarely" if rate < self.settings.min_rate else "solved too often", f"{solved}/{samples}")

    def _sample(self, task: Task) -> list[Completion]:
        settings = self.settings
        prompt = Patching(task, self.grader, EpisodeSettings(prompt_tokens=settings.prompt_tokens)).start().prompt
        found: list[Completion] = []
        while (wanted := settings.samples - len(found)) > 0:
            seed = settings.seed * 10_000 + wanted
            sampling = Sampling(temperature=settings.temperature, max_tokens=settings.reply_tokens, n=wanted, seed=seed)
            found += self.policy.complete(prompt, sampling).completions
        return found

    def _solves(self, task: Task, completion: Completion) -> bool:
        verdict = Patching(task, self.grader).verdict(completion)
        if verdict.reward is None:
            raise (DataError if verdict.outcome is Outcome.BAD_INPUT else MendgymError)(verdict.detail)
        if self.grader.run:
            return verdict.outcome is Outcome.RESOLVED
        return verdict.similarity >= self.settings.threshold and not completion.cut_off


def measured_counts(output: Path) -> list[tuple[int, int]]:
    """Each task's successes and samples. From the files, so that a resumed run reports on every task."""
    kept = (row.values for row in read_rows(output))
    counts = [(round(row["solve_rate"] * row["solve_samples"]), row["solve_samples"]) for row in kept]
    skips = read_rows(skips_path(output)) if skips_path(output).exists() else ()
    rates = (row.values["detail"].split("/") for row in skips if row.values["reason"].startswith("solved"))
    return counts + [(int(solved), int(samples)) for solved, samples in rates]
