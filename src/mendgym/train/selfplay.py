"""One round of play: what each role is asked, and what each of its replies earns."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from mendgym.drift.curriculum import Curriculum
from mendgym.episodes.selfplay import SelfPlay
from mendgym.errors import DataError
from mendgym.sandbox.model import SandboxError
from mendgym.task import Task
from mendgym.train.arena import Arena, Injection, Question
from mendgym.train.config import Config, DriftSettings
from mendgym.train.data import Data, TaskSet
from mendgym.train.groups import Group, Rollout
from mendgym.train.prompters import RepairPrompter

_REVISIT_UP_TO = 0.5  # a solve rate
_REVISIT_AFTER = 4  # rounds; Adam's momentum spreads a step over several


@dataclass
class State:
    """All that one round leaves to the next, but for the weights and the optimiser."""

    curriculum: Curriculum
    round: int = 0
    drawn: dict[str, int] = field(default_factory=dict)
    """How many tasks each set has given."""
    owed: dict[str, float] = field(default_factory=dict)
    """The fraction of a group by which each source is behind its share."""
    recent: list[str] = field(default_factory=list)
    retries: list[Question] = field(default_factory=list)
    revisits: dict[str, int] = field(default_factory=dict)
    """The id of each task that was seldom repaired, with the round in which it was, oldest first."""


@dataclass
class Game:
    config: Config
    data: Data
    arena: Arena
    repair_prompter: RepairPrompter
    state: State

    def play(self) -> dict[str, list[Group]]:
        """Play the next round, and return each role's groups."""
        self.state.round += 1
        drift = self.config.drift
        proposals, made = self._propose(drift) if drift else ([], [])
        fresh = {task.id: task for task in made if isinstance(task, Task)}
        questions = [Question(task, self.repair_prompter.prompt(task), "self-play") for task in fresh.values()]
        questions += self._anchors(len(questions))
        repairs = self.arena.repair(questions, self.config.repair.group_size, self._seed("repair"))
        self._keep_retries(repairs)
        self._keep_revisits(repairs)
        if not drift:
            return {"repair": repairs}
        for group in repairs:
            if group.category in self.state.curriculum.solve_rates() and group.solve_rate is not None:
                self.state.curriculum.record(group.category, group.solve_rate)
        solve_rates = {group.name: group.solve_rate for group in repairs if group.source == "self-play"}
        return {"repair": repairs, "drift": self._paid(proposals, made, solve_rates, drift)}

    def with_gold(self, groups: Sequence[Group]) -> list[Group]:
        """Where no sample is a repair, the gold patch takes the last one's place, so there is one to learn from."""
        stuck = {at: reply for at, group in enumerate(groups) if (reply := self._gold_reply(group))}
        guided = list(groups)
        for at, gold in zip(stuck, self.arena.grade(list(stuck.values())), strict=True):
            if gold.outcome == "resolved":
                guided[at] = replace(groups[at], samples=[*groups[at].samples[:-1], gold])
        return guided

    def _gold_reply(self, group: Group) -> tuple[Task, Rollout] | None:
        """For a group without a repair, if the model could finish such a reply."""
        if not (group.task and group.task.fail_to_pass and group.solve_rate == 0):
            return None
        answer = self.repair_prompter.answer(group.task)
        fits = self.repair_prompter.settings.count_tokens(answer) < self.config.repair.reply_tokens
        return (group.task, Rollout(answer)) if fits else None

    def _seed(self, purpose: str) -> str:
        return f"{self.config.seed} {self.state.round} {purpose}"

    def _self_play(self, drift: DriftSettings) -> SelfPlay:
        """It keeps the recent proposals in the state, which checkpoints save."""
        return SelfPlay(self.data.injector, drift.reward, self.state.recent)

    def _propose(self, drift: DriftSettings) -> tuple[list[Group], list[Injection]]:
        rng = random.Random(self._seed("briefs"))
        briefs = [self.data.injector.draw(self.state.curriculum.next_category(), rng) for _ in range(drift.groups)]
        return self.arena.propose(self._self_play(drift), briefs, drift.group_size, self._seed("drift"))

    def _paid(
        self,
        groups: Sequence[Group],
        made: Sequence[Injection],
        solve_rates: dict[str, float | None],
        drift: DriftSettings,
    ) -> list[Group]:
        judged = [result for result in made if not isinstance(result, SandboxError)]
        rates = [solve_rates[result.id] if isinstance(result, Task) else None for result in judged]
        earned = iter(self._self_play(drift).pay(judged, rates))
        rewards = (None if isinstance(result, SandboxError) else next(earned) for result in made)
        return [group.with_rewards(list(islice(rewards, len(group.samples)))) for group in groups]

    def _anchors(self, fresh: int) -> list[Question]:
        """Other tasks, at their set shares beside `fresh` from the generator, and more if the round would be short."""
        repair, drift = self.config.repair, self.config.drift
        shares = {"tasks": drift.seeded_share, "real": drift.real_share} if drift else {"tasks": 1 - repair.retry_share}
        mixed = sum(shares.values()) + repair.retry_share
        total = max(repair.groups, fresh / (1 - mixed) if fresh else 0)
        retries = self.state.retries[: self._count("retry", total * repair.retry_share)]
        left = max(0.0, total - fresh - len(retries))
        revisits = self._revisits(math.floor(left * repair.revisit_share + 0.5))
        room = max(0.0, left - len(revisits)) / sum(shares.values())
        task_sets = {"tasks": self.data.tasks, "real": self.data.real}
        counts = {name: self._count(name, room * share) for name, share in shares.items()}
        drawn = (islice(self._draw(name, task_sets[name]), count) for name, count in counts.items())
        return [*retries, *revisits, *(question for questions in drawn for question in questions)]

    def _count(self, source: str, due: float) -> int:
        """Rounds to a whole number, and carries the rest over, so that a small share is kept in the long run."""
        due += self.state.owed.get(source, 0.0)
        count = max(0, math.floor(due + 0.5))
        self.state.owed[source] = due - count
        return count

    def _draw(self, source: str, task_set: TaskSet) -> Iterator[Question]:
        """Each task once before any comes again. One whose prompt is over the budget is passed over."""
        order: list[int] = []
        passed_over = 0
        while passed_over < 2 * len(task_set):
            epoch, at = divmod(self.state.drawn.get(source, 0), len(task_set))
            if not order or not at:
                rng = random.Random(f"{self.config.seed} {source} {epoch}")
                order = rng.sample(range(len(task_set)), len(task_set))
            self.state.drawn[source] = epoch * len(task_set) + at + 1
            task = task_set[order[at]]
            prompt = self.repair_prompter.prompt(task)
            passed_over += 1
            if self.repair_prompter.fits(prompt):
                passed_over = 0
                yield Question(task, prompt, source)
        raise DataError(f"model.prompt_tokens: no prompt of the {len(task_set)} {source!r} tasks fits.")

    def _revisits(self, most: int) -> list[Question]:
        due = [name for name, seen in self.state.revisits.items() if seen + _REVISIT_AFTER <= self.state.round]
        tasks = (self.data.by_id(name) for name in due[:most])
        return [Question(task, self.repair_prompter.prompt(task), "revisit") for task in tasks]

    def _keep_revisits(self, groups: Sequence[Group]) -> None:
        """One step seldom teaches a repair that one sample of a group found by luck."""
        for group in groups if self.config.repair.revisit_share else ():
            if group.source in ("tasks", "real", "revisit"):
                self.state.revisits.pop(group.name, None)
                if 0 < (group.solve_rate or 0) <= _REVISIT_UP_TO:
                    self.state.revisits[group.name] = self.state.round

    def _keep_retries(self, groups: Sequence[Group]) -> None:
        """Failed replies, with what the solver would say to them, for the next round."""
        wanted = math.ceil(max(len(groups), self.config.repair.groups) * self.config.repair.retry_share)
        rng = random.Random(self._seed("retries"))
        self.state.retries = []
        for group in rng.sample(groups, len(groups)):
            failed = [sample for sample in group.scored if sample.outcome != "resolved"]
            if len(self.state.retries) < wanted and failed and group.task and group.source != "retry":
                with self.arena.timing("grading"):
                    prompt = self.repair_prompter.retry(group.task, rng.choice(failed).reply)
                if prompt:
                    self.state.retries.append(Question(group.task, prompt, "retry"))


def shuffled(groups: Sequence[Group], seed: str) -> list[Group]:
    """A control: the same rewards, given to the wrong replies."""
    rng = random.Random(seed)
    return [group.with_rewards(rng.sample([s.reward for s in group.samples], len(group.samples))) for group in groups]
