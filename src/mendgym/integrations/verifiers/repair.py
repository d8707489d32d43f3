"""One reply to each task of a file."""

import asyncio
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

import verifiers.v1 as vf
from pydantic import Field, create_model

from mendgym.defaults import is_given
from mendgym.episodes.model import AgentSettings, EpisodeSettings
from mendgym.episodes.prompts import prompted_tasks
from mendgym.errors import DataError, MendgymError
from mendgym.grade.model import Grading
from mendgym.grade.settings import OPTIONS
from mendgym.integrations.scoring import figures, shared_grader
from mendgym.policy.model import Completion
from mendgym.sources.completions import reply_text
from mendgym.sources.taskfile import load_tasks, read_tasks
from mendgym.sources.taskstore import TaskStore
from mendgym.task import Task
from mendgym.toolchains.matching import check_tables
from mendgym.verdict import Verdict

# verifiers' default is a cloud sandbox. The agent here only chats, and patches run in mendgym's own sandbox.
LOCAL_AGENT = vf.AgentConfig(runtime=vf.SubprocessConfig())


def _field(default: Any) -> tuple[Any, Any]:
    """A setting's type and default. verifiers saves and reloads a configuration, so only None can mean "not given"."""
    if is_given(default):
        return type(default), default
    (plain,) = type(default).__bases__
    return plain | None, None


_settings: dict[str, Any] = {name: _field(option.default) for name, option in OPTIONS.items()}
_settings["mount"] = list[str], []  # verifiers' command line can give a list, but no tuple
ScoringConfig: Any = create_model("ScoringConfig", __base__=vf.TaskConfig, __module__=__name__, **_settings)
_loading = threading.Lock()


def grader_of(config: Any) -> Grading:
    return shared_grader({name: value for name in OPTIONS if (value := getattr(config, name)) is not None})


def completion_of(trace: Any) -> Completion:
    """`last_reply` is stripped, which would cost a bare diff its last context line."""
    text = reply_text([message.model_dump() for message in trace.assistant_messages[-1:]] or "")
    return Completion(text, cut_off=trace.is_truncated)


class RepairData(vf.TaskData):
    """Every trace holds a copy, so it only says where the task is."""

    id: str | None = None  # the verifiers that prime-rl pins has none
    source: str = ""
    clones: tuple[str, ...] = ()


class RepairTask(vf.Task[RepairData, vf.State, ScoringConfig]):
    made: Task | None = None
    """The task itself, if it is in no file."""

    @property
    def key(self) -> str:
        return str(self.data.id)

    @vf.reward(weight=1.0)
    async def mendgym(self, trace: Any) -> float:
        task = self.made or await asyncio.to_thread(stored_task, self.data)
        grader, reply = grader_of(self.config), completion_of(trace)
        verdict = await asyncio.to_thread(grader.grade, task, reply.text, cut_off=reply.cut_off)
        return reward_of(verdict, trace)


def reward_of(verdict: Verdict, trace: Any) -> float:
    """Its figures go into the trace."""
    if verdict.reward is None:  # verifiers then marks the trace as not ok
        raise MendgymError(verdict.detail)
    trace.record_metrics(figures(verdict))
    trace.info["outcome"] = verdict.outcome.value
    return verdict.reward


def stored_task(data: RepairData) -> Task:
    with _loading:
        return _store(data.source, data.clones)[str(data.id)]


@cache
def _store(source: str, clones: tuple[str, ...]) -> TaskStore:
    return TaskStore(read_tasks(source, clones))


class TaskFileConfig(vf.TasksetConfig):
    tasks: str = ""
    """A task file, or a Hugging Face data set."""
    clones: list[str] = Field(default_factory=list)


def load_data(
    config: TaskFileConfig, settings: EpisodeSettings, agent: AgentSettings | None = None
) -> Iterator[RepairData]:
    """Each task with its prompt. A bad setting, or a table that matches no task, raises before the first."""
    if not config.tasks:
        raise DataError("name the task file with --env.taskset.tasks.")
    check_tables(grader_of(config.task).settings.choices, load_tasks(config.tasks, clones=config.clones))
    for task, prompt in prompted_tasks(config.tasks, config.clones, settings, agent):
        yield RepairData(id=task.id, prompt=prompt, source=config.tasks, clones=config.clones)


class RepairConfig(TaskFileConfig):
    max_tokens: int = 8_000
    """The prompt's budget."""
    compact: bool = False
    evidence: bool = True
    task: ScoringConfig = ScoringConfig()


class RepairTaskset(vf.Taskset[RepairTask, RepairConfig]):
    def load(self) -> Iterator[RepairTask]:
        config = self.config
        settings = EpisodeSettings(prompt_tokens=config.max_tokens, compact=config.compact, evidence=config.evidence)
        for data in load_data(config, settings):
            yield RepairTask(data, config.task)


class RepairEnvConfig(vf.EnvConfig):
    agent: vf.AgentConfig = LOCAL_AGENT


class RepairEnv(vf.Env[RepairEnvConfig]):
    async def run(self, task: RepairTask, agents: Any) -> None:
        await agents.agent.run(task)
