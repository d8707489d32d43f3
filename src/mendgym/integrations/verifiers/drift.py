"""Two roles: one breaks a training script or a repository, and the other tries several times to repair it."""

import asyncio
from collections.abc import Iterator
from itertools import cycle
from statistics import fmean
from typing import Any, Literal

import verifiers.v1 as vf
from pydantic import Field

from mendgym import drift
from mendgym.drift.announcing import ReleaseNotes
from mendgym.drift.injector import ScriptInjector
from mendgym.drift.lab import MOST_CHANGES
from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.prompts import prompt_for
from mendgym.episodes.selfplay import SelfPlay
from mendgym.errors import DataError, MendgymError
from mendgym.factory.codebase import split_by_function
from mendgym.factory.injector import RepositoryInjector
from mendgym.grade.model import Grading
from mendgym.injector import Brief, Injector, Injectors
from mendgym.integrations.verifiers import repair as single
from mendgym.once import Once
from mendgym.sources.taskfile import load_tasks
from mendgym.task import Task

_injectors: Once[Injector] = Once(16)


class DriftData(vf.TaskData):
    """Every trace holds a copy, so it only says what the injector is made from."""

    category: str = ""
    split: str = "train"
    side: str = "script"
    changes: int = 1
    release_notes: str = "none"
    repos: tuple[str, ...] = ()
    real: single.RepairData | None = None
    """A task to repair as it is, with no turn for the generator."""


class DriftTask(vf.Task[DriftData, vf.State, single.ScoringConfig]):
    @property
    def key(self) -> str:
        return str(self.data.id)


class DriftScoringConfig(single.ScoringConfig):
    run: Literal[True] = True
    timeout: float = 30


class DriftConfig(vf.TasksetConfig):
    split: Literal["train", "test"] = "train"
    side: Literal["script", "library"] = "script"
    changes: int = Field(1, ge=1, le=MOST_CHANGES)
    release_notes: ReleaseNotes = "none"
    repos: list[str] = Field(default_factory=list)
    """Clones to break, instead of the bundled scripts."""
    real_tasks: str = ""
    clones: list[str] = Field(default_factory=list)
    real_share: float = Field(0.1, ge=0, le=0.9)
    """Of the episodes, if `real_tasks` names a task file."""
    task: DriftScoringConfig = DriftScoringConfig()


class DriftTaskset(vf.Taskset[DriftTask, DriftConfig]):
    def load(self) -> Iterator[DriftTask]:
        config = self.config
        game = {name: getattr(config, name) for name in ("split", "side", "changes", "release_notes", "repos")}
        injector, real, owed = _injector(single.grader_of(config.task), config), self._real_tasks(), 0.0
        for name, category in injector.topics:
            data = DriftData(id=f"{name} {category}", **injector.brief(name, category)._asdict(), **game)
            yield DriftTask(data, config.task)
            owed += config.real_share / (1 - config.real_share) if config.real_tasks else 0
            for number in range(int(owed)):
                task = next(real)
                yield DriftTask(DriftData(id=f"{task.id} after {data.id} {number}", real=task), config.task)
            owed %= 1

    def _real_tasks(self) -> Iterator[single.RepairData]:
        source, clones = self.config.real_tasks, self.config.clones
        tasks = load_tasks(source, clones=clones)
        yield from cycle(single.RepairData(id=task.id, source=source, clones=clones) for task in tasks)
        raise DataError(f"{source} has no tasks.")


class DriftEnvConfig(vf.EnvConfig):
    drift: vf.AgentConfig = single.LOCAL_AGENT
    repair: vf.AgentConfig = single.LOCAL_AGENT
    repairs: int = Field(4, ge=1)
    """Replies to each valid proposal. The share that resolve it sets the generator's reward."""
    compact: bool = False
    evidence: bool = True


class DriftEnv(vf.Env[DriftEnvConfig]):
    def __init__(self, config: DriftEnvConfig) -> None:
        super().__init__(config)
        self._recent: list[str] = []

    async def run(self, task: DriftTask, agents: Any) -> None:
        data = task.data
        if data.real:
            await self._solve_rate(await asyncio.to_thread(single.stored_task, data.real), task.config, agents)
            return
        proposal = await agents.drift.run(task)
        if not proposal.ok:
            return
        play = SelfPlay(await asyncio.to_thread(_injector, single.grader_of(task.config), data), recent=self._recent)
        brief = Brief(data.name, data.category, data.prompt)
        made = await asyncio.to_thread(play.propose, brief, single.completion_of(proposal))
        rate = await self._solve_rate(made, task.config, agents) if isinstance(made, Task) else None
        (reward,) = play.pay([made], [rate])
        if reward is None:
            raise MendgymError("no repair of the proposal could be scored.")
        proposal.record_reward("mendgym", reward)
        proposal.record_metrics({"valid": float(rate is not None), **({} if rate is None else {"solve_rate": rate})})
        proposal.info["outcome"] = "valid" if isinstance(made, Task) else made.reason

    async def _solve_rate(self, made: Task, config: Any, agents: Any) -> float | None:
        settings = EpisodeSettings(compact=self.config.compact, evidence=self.config.evidence)
        prompt = await asyncio.to_thread(prompt_for, made, settings)
        task = single.RepairTask(single.RepairData(id=made.id, prompt=prompt), config)
        task.made = made
        traces = await asyncio.gather(*(agents.repair.run(task) for _ in range(self.config.repairs)))
        resolved = [trace.metrics["resolved"] for trace in traces if trace.ok]
        return fmean(resolved) if resolved else None


def _injector(grader: Grading, game: DriftConfig | DriftData) -> Injector:
    """Episodes that arrive together wait for one measurement of each repository."""

    def make() -> Injector:
        if not game.repos:
            lab = drift.Lab(grader, side=game.side, changes=game.changes, release_notes=game.release_notes)
            return ScriptInjector(drift.scripts(game.split), lab)
        halves = (split_by_function(RepositoryInjector.of(folder, grader).codebase, "test") for folder in game.repos)
        codebases = (unseen if game.split == "test" else trained for trained, unseen in halves)
        return Injectors([RepositoryInjector(codebase, grader) for codebase in codebases])

    return _injectors.get((id(grader), game.split, game.side, game.changes, game.release_notes, *game.repos), make)
