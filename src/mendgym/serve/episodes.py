"""The server's episodes. A `Turn` is all that a client is told, and has no field for the gold or a hidden test."""

import logging
import random
import threading
from collections import deque
from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from mendgym import drift
from mendgym.drift.reward import RECENT_PROPOSALS
from mendgym.drift.seeded import breakable
from mendgym.errors import DataError
from mendgym.grade.grader import Grader, bench_of
from mendgym.grade.intent import Rig
from mendgym.grade.judge import Judge
from mendgym.policy.model import Completion
from mendgym.runs.prompts import prompt_for
from mendgym.runs.taskstore import TaskStore
from mendgym.solve.attempt import read_attempt
from mendgym.solve.checks import Checker
from mendgym.solve.memory import feedback
from mendgym.solve.problem import from_task
from mendgym.solve.settings import Settings
from mendgym.solve.solver import Episode
from mendgym.task import Task
from mendgym.verdict import Outcome, Verdict

_UNSCORED = "The reply could not be scored. The server's log says why."
_NOT_RESOLVED = "The patch applies, but does not resolve the issue."
_log = logging.getLogger(__name__)


class RequestError(ValueError):
    """The client asked for something that cannot be. Unlike any other error, its text is sent back."""


@dataclass(frozen=True, kw_only=True)
class Turn:
    instance_id: str
    role: str
    """Whose reply is wanted next: "drift" or "repair"."""
    prompt: str = ""
    """On a role's first turn."""
    feedback: str = ""
    outcome: str = ""
    reward: float | None = None
    generator_reward: float | None = None
    attempts_left: int = 0
    done: bool = False


Play = Generator[Turn, Completion, None]
"""An episode: it yields each turn, and is sent each reply."""


@dataclass(frozen=True, kw_only=True)
class Rules:
    attempts: int
    max_tokens: int
    compact: bool
    workers: int


class Host:
    """Thread-safe. Callers hold one of `slots` while they use it, which caps the runs at any time."""

    def __init__(self, tasks: TaskStore, judge: Judge, grader: Grader, rules: Rules) -> None:
        self.tasks, self.rules = tasks, rules
        self.slots = threading.BoundedSemaphore(rules.workers)
        self._judge, self._lab = judge, drift.Lab(grader)
        self._ids = list(tasks)
        self._recent: deque[Task] = deque(maxlen=RECENT_PROPOSALS)

    def score(self, task_id: str, reply: Completion) -> Verdict:
        return self._verdict(self._judge, self._task(task_id), reply)

    def repair(self, task_id: str | None, seed: int | None) -> Play:
        if not self._ids:
            raise RequestError('This server was started without tasks, so it has only episodes of kind "drift".')
        task = self._task(random.Random(seed).choice(self._ids) if task_id is None else task_id)
        yield (yield from self._repair(task, self._judge, ""))

    def drift(self, seed: int | None) -> Play:
        name, category = random.Random(seed).choice(self._briefs)
        script = self._scripts[name]
        prompt = drift.generator_prompt(script, category, self._lab.versions)
        reply = yield Turn(instance_id=name, role="drift", prompt=prompt, attempts_left=1)
        made = self._lab.inject(script, "" if reply.cut_off else reply.text, category=category, name=name)
        rate = None
        if isinstance(made, Task):
            last = yield from self._repair(made, Judge.of(self._lab.grader), "valid")
            if last.reward is not None:  # the likeliest solve rate, given the attempts that a first success took
                rate = (last.outcome == Outcome.RESOLVED) / (self.rules.attempts - last.attempts_left)
        else:
            last = Turn(instance_id=name, role="drift", outcome=made.reason, feedback=made.detail, done=True)
        (earned,) = drift.generator_rewards([made], [rate], recent=list(self._recent))
        if isinstance(made, Task):
            self._recent.append(made)
        yield replace(last, generator_reward=earned, reward=earned if last.role == "drift" else last.reward)

    def _repair(self, task: Task, judge: Judge, outcome: str) -> Generator[Turn, Completion, Turn]:
        """Returns the last turn. Feedback is the solver's, which is built without the gold and the hidden tests."""
        problem, left = from_task(task), self.rules.attempts
        prompt = prompt_for(task, self.rules.max_tokens, compact=self.rules.compact)
        reply = yield Turn(instance_id=task.id, role="repair", prompt=prompt, outcome=outcome, attempts_left=left)
        solver = None
        while True:
            verdict, left = self._verdict(judge, task, reply), left - 1
            turn = Turn(
                instance_id=task.id, role="repair", outcome=verdict.outcome, reward=verdict.reward, attempts_left=left
            )
            if verdict.reward is None:
                return replace(turn, feedback=_UNSCORED, done=True)
            if verdict.outcome in (Outcome.RESOLVED, Outcome.SCORED) or not left:
                return replace(turn, done=True)
            if judge.grader:
                solver = solver or Episode(problem, self._checker, Settings(test_attempts=0))
                attempt = solver.attempt(0, reply)
            else:
                attempt = read_attempt(problem, 1, reply, frozenset())
            reply = yield replace(turn, feedback=feedback(attempt) or _NOT_RESOLVED)

    def _task(self, task_id: str) -> Task:
        try:
            return self.tasks[task_id]
        except DataError:
            raise RequestError(f"No task has the id {task_id!r}.") from None

    @staticmethod
    def _verdict(judge: Judge, task: Task, reply: Completion) -> Verdict:
        verdict = judge(task, reply.text, cut_off=reply.cut_off)
        if verdict.reward is None:
            _log.error("Unscored: %r", verdict.detail)
        return verdict

    @cached_property
    def _checker(self) -> Checker:
        bench = bench_of(self._lab.grader)
        return Checker(bench, Rig(bench))

    @cached_property
    def _scripts(self) -> Mapping[str, str]:
        return drift.scripts("train")

    @cached_property
    def _briefs(self) -> list[tuple[str, str]]:
        return breakable(self._scripts)
