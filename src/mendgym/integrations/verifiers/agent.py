"""A shell episode for each task of a file. The harness only chats, and the commands run in mendgym's own sandbox."""

import asyncio
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import verifiers.v1 as vf

from mendgym.episodes.model import SINGLE_REPLY, AgentSettings
from mendgym.episodes.shell import ShellEpisode
from mendgym.integrations.verifiers import repair as single
from mendgym.policy.endings import is_cut_off


class AgentTaskConfig(single.ScoringConfig):
    run: bool = True
    turns: int = AgentSettings.turns
    episode_tokens: int = AgentSettings.episode_tokens
    command_timeout: float = AgentSettings.command_timeout
    output_chars: int = AgentSettings.output_chars

    def agent(self) -> AgentSettings:
        return AgentSettings(**{name: getattr(self, name) for name in vars(AgentSettings()).keys() - {"protocol"}})


class AgentTask(vf.Task[single.RepairData, vf.State, AgentTaskConfig]):
    @property
    def key(self) -> str:
        return str(self.data.id)


class AgentTasksetConfig(single.TaskFileConfig):
    task: AgentTaskConfig = AgentTaskConfig()


class AgentTaskset(vf.Taskset[AgentTask, AgentTasksetConfig]):
    def load(self) -> Iterator[AgentTask]:
        for data in single.load_data(self.config, SINGLE_REPLY, self.config.task.agent()):
            yield AgentTask(data, self.config.task)


class AgentEnv(vf.Env[single.RepairEnvConfig]):
    async def run(self, task: AgentTask, agents: Any) -> None:
        stored = await asyncio.to_thread(single.stored_task, task.data)
        with closing(ShellEpisode(stored, single.grader_of(task.config), task.config.agent())) as episode:
            await asyncio.to_thread(episode.start)
            async with agents.agent.interaction(task) as interaction:
                await _converse(episode, interaction)
                reward = single.reward_of(await asyncio.to_thread(episode.finish), interaction.trace)
                interaction.trace.record_reward("mendgym", reward)
                interaction.trace.record_metrics({"turns": float(episode.turns)})


async def _converse(episode: ShellEpisode, interaction: Any) -> None:
    """Until the episode ends, or one of verifiers' own limits ends it."""
    trace, segment = interaction.trace, await interaction.turn()
    while len(trace.assistant_messages) > episode.turns:
        # `is_truncated` also holds when the turns are used up, which cuts no reply off.
        cut_off = is_cut_off(trace.calls[-1].finish_reason)
        step = await asyncio.to_thread(episode.step, replace(single.completion_of(trace), cut_off=cut_off))
        if step.done or segment.terminated:
            return
        segment = await interaction.turn(step.feedback)
