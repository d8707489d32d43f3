"""Play a role's groups of episodes, and judge them. Training and evaluation both go through here."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple, TypeVar

from mendgym.drift.origin import Origin
from mendgym.episodes.rollout import Request, Rollout, completion_of, rollouts
from mendgym.episodes.selfplay import SelfPlay
from mendgym.episodes.trajectory import Trajectory, Turn
from mendgym.grade.grader import Grader
from mendgym.grade.model import Grading
from mendgym.injector import Brief, Invalid
from mendgym.policy.model import user_prompt
from mendgym.runs.parallel import ordered_map
from mendgym.sandbox.model import SandboxError
from mendgym.task import Task
from mendgym.train.groups import Group, Question, RoleSampler, Sample
from mendgym.train.rules import RepairRules

Item = TypeVar("Item")
Result = TypeVar("Result")
Injection = Task | Invalid | SandboxError

_LOGGED_FAILURES = 5


class Proposals(NamedTuple):
    group: Group
    """Without rewards, which must wait for the repair agent."""
    made: list[Injection]
    """What each of its samples made."""


@dataclass
class Arena:
    sample: RoleSampler
    rules: RepairRules
    grader: Grading
    workers: int
    episodes_at_once: int
    """An agent's workspace stays open for its whole episode, so a large held-out set is played in parts."""
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - start

    def in_parallel(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """For work in the sandbox."""
        with self.timing("grading"):
            return list(ordered_map(work, items, self.workers, threads=True))

    def repair(self, questions: Sequence[Question], n: int, seed: str | None) -> list[Group]:
        """Play `n` episodes of each question. Without a seed they are greedy."""
        calls = count()

        def next_turns(requests: Sequence[Request]) -> list[Turn | None]:
            with self.timing("generating"):
                return self.sample("repair", requests, seed and f"{seed} {next(calls)}")

        episodes = [self.rules.episode(one, self._grader_for(one.task)) for one in questions for _ in range(n)]
        samples: list[Sample] = []
        for at in range(0, len(episodes), self.episodes_at_once):
            samples += map(
                _sample_of, rollouts(episodes[at : at + self.episodes_at_once], next_turns, self.in_parallel)
            )
        groups = []
        for at, (task, prompt, source) in enumerate(questions):
            own, category = samples[at * n : (at + 1) * n], _category_of(task)
            groups.append(Group(prompt=prompt, samples=own, name=task.id, source=source, category=category, task=task))
        return groups

    def grade(self, task: Task, turn: Turn) -> Sample:
        """A reply that the model did not sample, as an episode of one turn."""
        return _sample_of(Rollout(Trajectory(turns=[turn]), self.grader.grade(task, completion_of(turn).text)))

    def propose(self, play: SelfPlay, briefs: Sequence[Brief], n: int, seed: str) -> list[Proposals]:
        def inject(pair: tuple[Brief, Turn]) -> Injection:
            try:
                return play.propose(pair[0], completion_of(pair[1]))
            except SandboxError as error:
                return error

        repeated = [brief for brief in briefs for _ in range(n)]
        with self.timing("generating"):
            requests = [Request([*map(dict, user_prompt(brief.prompt))]) for brief in repeated]
            turns = [*filter(None, self.sample("drift", requests, seed))]
        made = self.in_parallel(inject, [*zip(repeated, turns, strict=True)])
        found = []
        for at, brief in enumerate(briefs):
            own = slice(at * n, (at + 1) * n)
            samples = [*map(_proposed, turns[own], made[own])]
            group = Group(prompt=user_prompt(brief.prompt), samples=samples, name=brief.name, category=brief.category)
            found.append(Proposals(group, made[own]))
        return found

    def _grader_for(self, task: Task) -> Grading:
        """If there is nothing to run, similarity decides."""
        return self.grader if task.fail_to_pass else Grader.of(replace(self.grader.settings, run=False))


def _category_of(task: Task) -> str:
    """A drift's category, or the kind of a single injected bug."""
    kinds = list(task.extra.get("bug_kinds") or ())
    return Origin.of(task).category or (str(kinds[0]) if len(kinds) == 1 else "")


def _sample_of(rollout: Rollout) -> Sample:
    verdict = rollout.verdict
    failures = tuple(result for result in verdict.results if result.status not in ("passed", "not_run"))
    facts = replace(verdict, results=failures[:_LOGGED_FAILURES]).to_row() | {"failed": len(failures)}
    return Sample(rollout.trajectory, verdict.reward, verdict.outcome.value, facts)


def _proposed(turn: Turn, result: Injection) -> Sample:
    trajectory = Trajectory(turns=[turn])
    if isinstance(result, Task):
        return Sample(trajectory, None, "valid", {"instance_id": result.id, "proposal": Origin.of(result).proposal})
    if isinstance(result, Invalid):
        return Sample(trajectory, None, result.reason, {"detail": result.detail})
    return Sample(trajectory, None, "error", {"detail": str(result)})
