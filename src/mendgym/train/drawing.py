"""Choose the repair agent's tasks. They follow the policy: more come of those that it solves only sometimes."""

import math
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from mendgym.errors import DataError
from mendgym.sandbox.model import SandboxError
from mendgym.task import Task
from mendgym.train.arena import Arena
from mendgym.train.config import Config
from mendgym.train.data import Data, TaskSet
from mendgym.train.groups import Group, Question
from mendgym.train.state import State

_REVISIT_UP_TO = 0.5  # a solve rate
_REVISIT_AFTER = 4  # rounds; Adam's momentum spreads a step over several


@dataclass(frozen=True)
class TaskDrawer:
    config: Config
    data: Data
    arena: Arena
    state: State

    def beside(self, generated: int) -> list[Question]:
        """A round's other tasks, at their shares beside those from the generator, and more if it would be short."""
        repair = self.config.repair
        generators_share = 1 - sum(self._shares.values()) - repair.retry_share
        total = max(repair.groups, generated / generators_share if generated else 0)
        retries = self.state.retries[: self._count("retry", total * repair.retry_share)]
        places = max(0.0, total - generated - len(retries))
        revisits = self._revisits(_rounded(places * repair.revisit_share))
        similar = self._similar(_rounded((places - len(revisits)) * repair.similar_share))
        return [*retries, *revisits, *similar, *self.next_in_line(max(0.0, places - len(revisits) - len(similar)))]

    def next_in_line(self, places: float) -> list[Question]:
        """From the run's task sets, each at its share."""
        task_sets, whole = {"tasks": self.data.tasks, "real": self.data.real}, sum(self._shares.values())
        counts = {name: self._count(name, places * share / whole) for name, share in self._shares.items()}
        return [
            question for name, count in counts.items() for question in islice(self._draw(name, task_sets[name]), count)
        ]

    def follow(self, groups: Sequence[Group]) -> None:
        """Take note of how a round went, for the next rounds' draws."""
        self._keep_retries(groups)
        self._keep_revisits(groups)
        if self.config.repair.similar_share:
            mixed = [group for group in groups if 0 < (group.solve_rate or 0) < 1]
            mixed.sort(key=lambda group: abs((group.solve_rate or 0) - 0.5))
            self.state.sometimes_solved = [group.task for group in mixed if group.task]

    @property
    def _shares(self) -> dict[str, float]:
        if drift := self.config.drift:
            return {"tasks": drift.seeded_share, "real": drift.real_share}
        return {"tasks": 1 - self.config.repair.retry_share}

    def _count(self, source: str, due: float) -> int:
        """Rounds to a whole number, and carries the rest over, so that a small share is kept in the long run."""
        due += self.state.owed.get(source, 0.0)
        count = max(0, _rounded(due))
        self.state.owed[source] = due - count
        return count

    def _draw(self, source: str, task_set: TaskSet) -> Iterator[Question]:
        """Each task once before any comes again. One whose prompt is over the budget is passed over.

        The first pass goes backwards through the order of the warm start, so it begins with tasks that were not shown.
        """
        order: list[int] = []
        passed_over = 0
        while passed_over < 2 * len(task_set):
            epoch, at = divmod(self.state.drawn.get(source, 0), len(task_set))
            if not order or not at:
                order = task_set.order(self.state.seed, epoch)[::-1]
            self.state.drawn[source] = epoch * len(task_set) + at + 1
            passed_over += 1
            if question := self._question(task_set[order[at]], source):
                passed_over = 0
                yield question
        raise DataError(f"model.prompt_tokens: no prompt of the {len(task_set)} {source!r} tasks fits.")

    def _question(self, task: Task, source: str) -> Question | None:
        prompt = self.arena.rules.prompt(task)
        return Question(task, prompt, source) if self.arena.rules.fits(prompt) else None

    def _revisits(self, most: int) -> list[Question]:
        due = [name for name, seen in self.state.revisits.items() if seen + _REVISIT_AFTER <= self.state.round]
        tasks = (self.data.by_id(name) for name in due[:most])
        return [Question(task, self.arena.rules.prompt(task), "revisit") for task in tasks]

    def _similar(self, most: int) -> list[Question]:
        """New tasks, each with the same sort of bug as one that was sometimes solved in the last round."""
        known = {*self.data.tasks.ids, *self.state.made}

        def similar_to(model: Task) -> Task | None:
            with suppress(SandboxError):  # a task from the sets takes its place
                return self.data.factory.similar(model, random.Random(self.state.seed_for(model.id)), known)
            return None

        found = self.arena.in_parallel(similar_to, self.state.sometimes_solved[:most])
        made = {task.id: task for task in found if task}
        self.state.made += made
        return [question for task in made.values() if (question := self._question(task, "similar"))]

    def _keep_revisits(self, groups: Sequence[Group]) -> None:
        """One step seldom teaches a repair that one sample of a group found by luck."""
        if not self.config.repair.revisit_share:
            return
        for group in groups:
            if group.source in ("tasks", "real", "revisit"):
                self.state.revisits.pop(group.name, None)
                if 0 < (group.solve_rate or 0) <= _REVISIT_UP_TO:
                    self.state.revisits[group.name] = self.state.round

    def _keep_retries(self, groups: Sequence[Group]) -> None:
        """Failed replies, with what the solver would say to them, for the next round."""
        wanted = math.ceil(max(len(groups), self.config.repair.groups) * self.config.repair.retry_share)
        rng = random.Random(self.state.seed_for("retries"))
        self.state.retries = []
        for group in rng.sample(groups, len(groups)):
            failed = [sample for sample in group.scored if sample.outcome != "resolved"]
            if len(self.state.retries) < wanted and failed and group.task and group.source != "retry":
                with self.arena.timing("grading"):
                    prompt = self.arena.rules.retry(group.task, rng.choice(failed).reply)
                if prompt:
                    self.state.retries.append(Question(group.task, prompt, "retry"))


def _rounded(number: float) -> int:
    return math.floor(number + 0.5)
