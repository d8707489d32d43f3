"""Sample a role's groups and judge them. Training and evaluation both go through here."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from mendgym.drift.origin import Origin
from mendgym.episodes.selfplay import SelfPlay
from mendgym.grade.grader import Grader
from mendgym.grade.model import Grading
from mendgym.injector import Brief, Invalid
from mendgym.policy.model import Prompt, user_prompt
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

    def propose(
        self, play: SelfPlay, briefs: Sequence[Brief], n: int, seed: str
    ) -> tuple[list[Group], list[Injection]]:
        """Groups without rewards, which must wait for the repair agent, and what each sample made."""
        prompts = [user_prompt(brief.prompt) for brief in briefs]
        with self.timing("generating"):
            replies = self.sample("drift", prompts, n, seed=seed)
        with self.timing("grading"):
            pairs = [(brief, reply) for brief, group in zip(briefs, replies, strict=True) for reply in group]
            made = list(ordered_map(partial(_injected, play), pairs, self.workers, threads=True))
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


def _injected(play: SelfPlay, pair: tuple[Brief, Rollout]) -> Injection:
    try:
        return play.propose(*pair)
    except SandboxError as error:
        return error


def _proposed(reply: Rollout, result: Injection) -> Sample:
    if isinstance(result, Task):
        return Sample(reply, None, "valid", {"instance_id": result.id, "proposal": Origin.of(result).proposal})
    if isinstance(result, Invalid):
        return Sample(reply, None, result.reason, {"detail": result.detail})
    return Sample(reply, None, "error", {"detail": str(result)})
