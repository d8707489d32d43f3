"""Two roles: one breaks a training script, and the other tries several times to repair it."""

import asyncio
from collections import deque
from collections.abc import Iterator
from functools import cache
from statistics import fmean
from typing import Any, Literal

import verifiers.v1 as vf
from pydantic import Field

from mendgym import drift
from mendgym.drift.reward import RECENT_PROPOSALS
from mendgym.drift.seeded import breakable
from mendgym.errors import MendgymError
from mendgym.integrations.scoring import Scoring, grader_for
from mendgym.integrations.verifiers.repair import (
    LOCAL_AGENT,
    RepairData,
    RepairTask,
    ScoringConfig,
    reply_of,
    scoring_of,
)
from mendgym.task import Task


@cache
def _lab(scoring: Scoring) -> drift.Lab:
    return drift.Lab(grader_for(scoring))


class DriftData(vf.TaskData):
    script: str
    category: str


class DriftTask(vf.Task[DriftData, vf.State, ScoringConfig]):
    @property
    def key(self) -> str:
        return str(self.data.id)


class DriftScoringConfig(ScoringConfig):
    run: Literal[True] = True
    timeout: float = 30


class DriftConfig(vf.TasksetConfig):
    split: Literal["train", "test"] = "train"
    task: DriftScoringConfig = DriftScoringConfig()


class DriftTaskset(vf.Taskset[DriftTask, DriftConfig]):
    def load(self) -> Iterator[DriftTask]:
        scripts, lab = drift.scripts(self.config.split), _lab(scoring_of(self.config.task))
        for name, category in breakable(scripts):
            prompt = drift.generator_prompt(scripts[name], category, lab.versions)
            data = DriftData(id=f"{name} {category}", name=name, prompt=prompt, script=scripts[name], category=category)
            yield DriftTask(data, self.config.task)


class DriftEnvConfig(vf.EnvConfig):
    drift: vf.AgentConfig = LOCAL_AGENT
    repair: vf.AgentConfig = LOCAL_AGENT
    repairs: int = Field(4, ge=1)
    """Replies to each valid proposal. The share that resolve it sets the generator's reward."""
    compact: bool = False


class DriftEnv(vf.Env[DriftEnvConfig]):
    def __init__(self, config: DriftEnvConfig) -> None:
        super().__init__(config)
        self._recent: deque[Task] = deque(maxlen=RECENT_PROPOSALS)

    async def run(self, task: DriftTask, agents: Any) -> None:
        proposal = await agents.drift.run(task)
        if not proposal.ok:
            return
        made = await asyncio.to_thread(self._inject, task, proposal)
        rate = await self._solve_rate(made, task.config, agents) if isinstance(made, Task) else None
        (reward,) = drift.generator_rewards([made], [rate], recent=list(self._recent))
        if reward is None:
            raise MendgymError("no repair of the proposal could be scored.")
        proposal.record_reward("mendgym", reward)
        proposal.record_metrics({"valid": float(rate is not None), **({} if rate is None else {"solve_rate": rate})})
        proposal.info["outcome"] = "valid" if isinstance(made, Task) else made.reason
        if isinstance(made, Task):
            self._recent.append(made)

    def _inject(self, task: DriftTask, proposal: Any) -> Task | drift.Invalid:
        if proposal.is_truncated:
            return drift.Invalid("malformed", "The reply hit the token limit.")
        data = task.data
        return _lab(scoring_of(task.config)).inject(
            data.script, reply_of(proposal), category=data.category, name=data.name
        )

    async def _solve_rate(self, made: Task, config: Any, agents: Any) -> float | None:
        task = RepairTask(RepairData(id=made.id, prompt=drift.repair_prompt(made, compact=self.config.compact)), config)
        task.made = made
        traces = await asyncio.gather(*(agents.repair.run(task) for _ in range(self.config.repairs)))
        resolved = [trace.metrics["resolved"] for trace in traces if trace.ok]
        return fmean(resolved) if resolved else None
