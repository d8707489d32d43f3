"""The repair prompt that suits a task."""

import logging
from collections.abc import Iterable, Iterator
from functools import cache

from mendgym.episodes.agent_prompt import agent_prompt
from mendgym.episodes.model import AgentSettings, EpisodeSettings
from mendgym.errors import DataError
from mendgym.kinds import problem_of, task_kind
from mendgym.patch.text import as_unicode
from mendgym.similarity.gold import prepare_gold
from mendgym.sources.rows import Source
from mendgym.sources.taskfile import load_tasks
from mendgym.task import Task

_ONLY_ONE_REPLY = (
    "Some tasks need several turns, since a run shows only the first of their faults, but here each gets a single "
    "reply. It earns a share of the reward for the faults that it mends, and will seldom resolve the task. The column "
    "needs_several_turns marks them. Give them several attempts, or an agent."
)


@cache
def warn_of_a_single_reply() -> None:
    """Tell the user, once, that a task which needs several turns gets only one."""
    logging.getLogger("mendgym.notices").warning(_ONLY_ONE_REPLY)


def prompt_for(task: Task, settings: EpisodeSettings) -> str:
    """The first prompt of an episode by whole replies. Raises `ValueError` if the budget is too small."""
    kind = task_kind(task.runtime)
    if settings.attempts == 1 and kind.needs_several_turns(task):
        warn_of_a_single_reply()
    return kind.prompt(task, settings)


def prompted_tasks(
    source: Source, clones: Source | Iterable[Source], settings: EpisodeSettings, agent: AgentSettings | None = None
) -> Iterator[tuple[Task, str]]:
    """For a trainer. Raises `DataError` at a task that could not be scored, or if there is none."""
    task = None
    for task in load_tasks(source, clones=clones):
        prepare_gold(task)
        try:
            prompt = agent_prompt(problem_of(task), agent) if agent else prompt_for(task, settings)
        except ValueError as error:
            raise DataError(f"max_tokens: {error}.") from error
        yield task, as_unicode(prompt)
    if task is None:
        raise DataError(f"{source}: no task.")
