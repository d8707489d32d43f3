"""Sample a role's groups and judge them. Training and evaluation both go through here."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mendgym.drift.lab import Lab
from mendgym.drift.proposal import Invalid
from mendgym.grade.judge import Judge
from mendgym.runs.pool import ordered_map
from mendgym.sandbox.model import SandboxError
from mendgym.task import Task
from mendgym.train.groups import Group, Prompt, Reply, Sample, Sampler
from mendgym.train.views import Brief

_LOGGED_FAILURES = 5


class Question(NamedTuple):
    task: Task
    prompt: Prompt
    source: str


Injection = Task | Invalid | SandboxError


@dataclass
class Arena:
    sample: Sampler
    judge: Judge
    lab: Lab
    workers: int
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
        return [
            Group(
                prompt=prompt,
                samples=samples[at * n : (at + 1) * n],
                name=task.id,
                source=source,
                category=str(task.extra.get("category") or ""),
                task=task,
            )
            for at, (task, prompt, source) in enumerate(questions)
        ]

    def grade(self, pairs: Sequence[tuple[Task, Reply]]) -> list[Sample]:
        with self.timing("grading"):
            return list(ordered_map(self._graded, pairs, self.workers, threads=True))

    def propose(self, briefs: Sequence[Brief], n: int, seed: str) -> tuple[list[Group], list[Injection]]:
        """Groups without rewards, which must wait for the repair agent, and what each sample made."""
        with self.timing("generating"):
            replies = self.sample("drift", [brief.prompt for brief in briefs], n, seed=seed)
        with self.timing("grading"):
            pairs = [(brief, reply) for brief, group in zip(briefs, replies, strict=True) for reply in group]
            made = list(ordered_map(self._injected, pairs, self.workers, threads=True))
        samples = [_proposed(reply, result) for (_, reply), result in zip(pairs, made, strict=True)]
        groups = [
            Group(prompt=brief.prompt, samples=samples[at * n : (at + 1) * n], name=brief.name, category=brief.category)
            for at, brief in enumerate(briefs)
        ]
        return groups, made

    def _graded(self, pair: tuple[Task, Reply]) -> Sample:
        task, reply = pair
        judge = self.judge if task.fail_to_pass else replace(self.judge, grader=None)
        verdict = judge(task, reply.text, cut_off=reply.cut_off)
        failures = tuple(result for result in verdict.results if result.status != "passed")[:_LOGGED_FAILURES]
        return Sample(reply, verdict.reward, verdict.outcome.value, replace(verdict, results=failures).to_row())

    def _injected(self, pair: tuple[Brief, Reply]) -> Injection:
        brief, reply = pair
        if reply.cut_off:
            return Invalid("malformed", "The reply hit the token limit.")
        try:
            return self.lab.inject(brief.script, reply.text, category=brief.category, name=brief.name)
        except SandboxError as error:
            return error


def _proposed(reply: Reply, result: Injection) -> Sample:
    if isinstance(result, Task):
        return Sample(reply, None, "valid", {"instance_id": result.id, "proposal": result.extra["proposal"]})
    if isinstance(result, Invalid):
        return Sample(reply, None, result.reason, {"detail": result.detail})
    return Sample(reply, None, "error", {"detail": str(result)})
