"""Two roles: one breaks a training script, and the other tries several times to repair it."""

import asyncio
from collections.abc import Callable, Iterator
from functools import cache
from statistics import fmean
from typing import Any, Literal

import verifiers.v1 as vf
from pydantic import Field

from mendgym import drift
from mendgym.drift.lab import MOST_CHANGES
from mendgym.drift.seeded import breakable
from mendgym.episodes.breaking import Breaking, Brief, Payroll
from mendgym.episodes.model import EpisodeSettings
from mendgym.errors import MendgymError
from mendgym.integrations.verifiers import repair as single
from mendgym.task import Task

_lab: Callable[..., drift.Lab] = cache(drift.Lab)


class DriftData(vf.TaskData):
    script: str
    category: str
    side: str = "script"
    changes: int = 1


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
    task: DriftScoringConfig = DriftScoringConfig()


class DriftTaskset(vf.Taskset[DriftTask, DriftConfig]):
    def load(self) -> Iterator[DriftTask]:
        game = {"side": self.config.side, "changes": self.config.changes}
        scripts, lab = drift.scripts(self.config.split), _lab(single.grader_of(self.config.task), **game)
        for name, category in breakable(scripts):
            data = DriftData(id=f"{name} {category}", **Brief.of(name, scripts[name], category, lab)._asdict(), **game)
            yield DriftTask(data, self.config.task)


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
        self._payroll = Payroll()

    async def run(self, task: DriftTask, agents: Any) -> None:
        proposal = await agents.drift.run(task)
        if not proposal.ok:
            return
        brief = Brief(task.data.name, task.data.script, task.data.category, task.data.prompt)
        settings = EpisodeSettings(compact=self.config.compact, evidence=self.config.evidence)
        lab = _lab(single.grader_of(task.config), side=task.data.side, changes=task.data.changes)
        episode = Breaking(brief, lab, settings)
        made = await asyncio.to_thread(episode.propose, single.completion_of(proposal))
        rate = await self._solve_rate(episode, made, task.config, agents) if isinstance(made, Task) else None
        (reward,) = self._payroll.pay([made], [rate])
        if reward is None:
            raise MendgymError("no repair of the proposal could be scored.")
        proposal.record_reward("mendgym", reward)
        proposal.record_metrics({"valid": float(rate is not None), **({} if rate is None else {"solve_rate": rate})})
        proposal.info["outcome"] = "valid" if isinstance(made, Task) else made.reason

    async def _solve_rate(self, episode: Breaking, made: Task, config: Any, agents: Any) -> float | None:
        (opening,) = episode.repair(made).start().prompt
        task = single.RepairTask(single.RepairData(id=made.id, prompt=opening["content"]), config)
        task.made = made
        traces = await asyncio.gather(*(agents.repair.run(task) for _ in range(self.config.repairs)))
        resolved = [trace.metrics["resolved"] for trace in traces if trace.ok]
        return fmean(resolved) if resolved else None
