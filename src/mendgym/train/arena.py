"""Sample a role's groups and judge them. Training and evaluation both go through here."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mendgym.drift.lab import Lab
from mendgym.drift.origin import Origin
from mendgym.drift.proposal import Invalid
from mendgym.episodes.breaking import Breaking, Brief
from mendgym.grade.grader import Grader
from mendgym.grade.model import Grading
from mendgym.policy.model import Prompt
from mendgym.runs.parallel import ordered_map
from mendgym.sandbox.model import SandboxError
from mendgym.task import Task
from mendgym.train.groups import Group, Rollout, Sample, Sampler

_LOGGED_FAILURES = 5


class Question(NamedTuple):
    task: Task
    prompt: Prompt
    source: str


Injection = Task | Invalid | SandboxError


@dataclass
class Arena:
    sample: Sampler
    grader: Grading
    lab: Lab
    workers: int
    examiner: Grading | None = None
    """For held-out tasks, if they are not judged by the reward that is trained on."""
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - start

    def repair(self, questions: Sequence[Question], n: int, seed: str | None) -> list[Group]:
        with self.timing("generating"):
            replies = self.sample("repair", [question.prompt for question in questions], n, seed=seed)
        samples = self.grade(
            [(question.task, reply) for question, group in zip(questions, replies, strict=True) for reply in group]
        )
        groups = []
        for at, (task, prompt, source) in enumerate(questions):
            own, category = samples[at * n : (at + 1) * n], Origin.of(task).category
            groups.append(Group(prompt=prompt, samples=own, name=task.id, source=source, category=category, task=task))
        return groups

    def grade(self, pairs: Sequence[tuple[Task, Rollout]]) -> list[Sample]:
        with self.timing("grading"):
            return list(ordered_map(self._graded, pairs, self.workers, threads=True))

    def propose(self, briefs: Sequence[Brief], n: int, seed: str) -> tuple[list[Group], list[Injection]]:
        """Groups without rewards, which must wait for the repair agent, and what each sample made."""
        episodes = [Breaking(brief, self.lab) for brief in briefs]
        prompts = [episode.start().prompt for episode in episodes]
        with self.timing("generating"):
            replies = self.sample("drift", prompts, n, seed=seed)
        with self.timing("grading"):
            pairs = [(episode, reply) for episode, group in zip(episodes, replies, strict=True) for reply in group]
            made = list(ordered_map(_injected, pairs, self.workers, threads=True))
        samples = [_proposed(reply, result) for (_, reply), result in zip(pairs, made, strict=True)]
        groups = [
            Group(prompt=prompts[at], samples=samples[at * n : (at + 1) * n], name=brief.name, category=brief.category)
            for at, brief in enumerate(briefs)
        ]
        return groups, made

    def _graded(self, pair: tuple[Task, Rollout]) -> Sample:
        task, reply = pair
        grader = self.grader
        if not task.fail_to_pass:  # there is nothing to run, so similarity decides
            grader = Grader.of(replace(grader.settings, run=False))
        verdict = grader.grade(task, reply.text, cut_off=reply.cut_off)
        failures = tuple(result for result in verdict.results if result.status not in ("passed", "not_run"))
        facts = replace(verdict, results=failures[:_LOGGED_FAILURES]).to_row() | {"failed": len(failures)}
        return Sample(reply, verdict.reward, verdict.outcome.value, facts)


def _injected(pair: tuple[Breaking, Rollout]) -> Injection:
    episode, reply = pair
    try:
        return episode.propose(reply)
    except SandboxError as error:
        return error


def _proposed(reply: Rollout, result: Injection) -> Sample:
    if isinstance(result, Task):
        return Sample(reply, None, "valid", {"instance_id": result.id, "proposal": Origin.of(result).proposal})
    if isinstance(result, Invalid):
        return Sample(reply, None, result.reason, {"detail": result.detail})
    return Sample(reply, None, "error", {"detail": str(result)})
