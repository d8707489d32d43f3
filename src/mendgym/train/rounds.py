"""One round of play: the generator proposes breakages, the repair agent plays its tasks, and both are paid."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from mendgym.episodes.selfplay import SelfPlay
from mendgym.injector import Brief, Invalid
from mendgym.sandbox.model import SandboxError
from mendgym.task import Task
from mendgym.train.arena import Arena, Proposals
from mendgym.train.config import Config, DriftSettings
from mendgym.train.data import Data
from mendgym.train.drawing import TaskDrawer
from mendgym.train.groups import Group, Question
from mendgym.train.state import State
from mendgym.train.template import Template


class Played(NamedTuple):
    """One role's part in a round."""

    groups: list[Group]
    """All that the model played. The log, the figures and the generator's pay go by these."""
    taught: list[Group]
    """Those that the step learns from. Each has a signal, and may hold a gold patch."""


@dataclass
class Game:
    config: Config
    data: Data
    arena: Arena
    template: Template
    state: State

    def play(self) -> dict[str, Played]:
        """Play the next round, and return each role's part."""
        self.state.round += 1
        if not (drift := self.config.drift):
            return {"repair": self._repair([])}
        proposals = self._propose(drift)
        generated = {task.id: task for one in proposals for task in one.made if isinstance(task, Task)}
        repairs = self._repair([*generated.values()])
        for group in repairs.groups:
            if group.category in self.state.curriculum.solve_rates() and group.solve_rate is not None:
                self.state.curriculum.record(group.category, group.solve_rate)
        paid = self._paid(proposals, {group.name: group.solve_rate for group in repairs.groups}, drift)
        return {"repair": repairs, "drift": Played(paid, [group for group in paid if group.has_signal])}

    def _repair(self, generated: Sequence[Task]) -> Played:
        """Groups with no signal are replaced by groups of further tasks, up to `refills` times."""
        settings, drawer = self.config.repair, TaskDrawer(self.config, self.data, self.arena, self.state)
        questions = [Question(task, self.arena.rules.prompt(task), "self-play") for task in generated]
        questions += drawer.beside(len(generated))
        played = Played([], [])
        for refill in range(settings.refills + 1):
            if refill:
                questions = drawer.next_in_line(settings.groups - len(played.taught))
            groups = self.arena.repair(questions, settings.group_size, self.state.seed_for(f"repair {refill}"))
            lessons = self.arena.in_parallel(self._with_gold, groups) if settings.gold_when_stuck else groups
            played.groups.extend(groups)
            played.taught.extend(group for group in lessons if group.has_signal)
            if len(played.taught) >= settings.groups:
                break
        drawer.follow(played.groups)
        return played

    def _with_gold(self, group: Group) -> Group:
        """Where no sample is a repair, the gold patch takes the last one's place, so there is one to learn from."""
        if not (group.task and group.task.fail_to_pass and group.solve_rate == 0):
            return group
        answer = self.arena.rules.answer(group.task)
        turn = self.template.demonstration(group.prompt, {"role": "assistant", "content": answer})
        if len(turn.reply_ids or ()) > self.config.repair.reply_tokens:  # the model could never finish such a reply
            return group
        gold = self.arena.grade(group.task, turn)
        return replace(group, samples=[*group.samples[:-1], gold]) if gold.outcome == "resolved" else group

    def _propose(self, drift: DriftSettings) -> list[Proposals]:
        """A group whose proposals all come to the same can have no signal, so it is replaced too."""
        rng, injector = random.Random(self.state.seed_for("briefs")), self.data.injector
        briefs = self._briefs_like_the_sometimes_solved(round(drift.groups * self.config.repair.similar_share))
        proposals: list[Proposals] = []
        for refill in range(drift.refills + 1):
            if missing := drift.groups - sum(map(_can_differ, proposals)):
                briefs += [
                    injector.draw(self.state.curriculum.next_category(), rng) for _ in range(missing - len(briefs))
                ]
                seed = self.state.seed_for(f"drift {refill}")
                proposals += self.arena.propose(self._self_play(drift), briefs, drift.group_size, seed)
                briefs = []
        return proposals

    def _briefs_like_the_sometimes_solved(self, most: int) -> list[Brief]:
        examples = filter(None, map(self.data.injector.example, self.state.sometimes_solved))
        return [brief for brief, _ in islice(examples, most)]

    def _paid(
        self, proposals: Sequence[Proposals], solve_rates: dict[str, float | None], drift: DriftSettings
    ) -> list[Group]:
        made = [result for one in proposals for result in one.made]
        judged = [result for result in made if not isinstance(result, SandboxError)]
        rates = [solve_rates[result.id] if isinstance(result, Task) else None for result in judged]
        earned = iter(self._self_play(drift).pay(judged, rates))
        rewards = (None if isinstance(result, SandboxError) else next(earned) for result in made)
        return [one.group.with_rewards(list(islice(rewards, len(one.made)))) for one in proposals]

    def _self_play(self, drift: DriftSettings) -> SelfPlay:
        """It keeps the recent proposals in the state, which checkpoints save."""
        return SelfPlay(self.data.injector, drift.reward, self.state.recent)


def _can_differ(proposals: Proposals) -> bool:
    """Whether they make several tasks, or are invalid for several reasons, or some of each."""
    tasks = {result.id for result in proposals.made if isinstance(result, Task)}
    reasons = {result.reason for result in proposals.made if isinstance(result, Invalid)}
    return len(tasks) + len(reasons) > 1


def shuffled(groups: Sequence[Group], seed: str) -> list[Group]:
    """A control: the same rewards, given to the wrong replies."""
    rng = random.Random(seed)
    return [group.with_rewards(rng.sample([s.reward for s in group.samples], len(group.samples))) for group in groups]
