"""The repair prompt that suits a task."""

from collections.abc import Iterable, Iterator

from mendgym import drift
from mendgym.checks import check_type
from mendgym.episodes.agent_prompt import agent_prompt
from mendgym.episodes.issue_prompt import repair_prompt
from mendgym.episodes.model import AgentSettings, EpisodeSettings
from mendgym.episodes.problem import from_task
from mendgym.errors import DataError
from mendgym.patch.text import as_unicode
from mendgym.similarity.gold import prepare_gold
from mendgym.sources.rows import Source
from mendgym.sources.taskfile import load_tasks
from mendgym.task import Task


def prompt_for(task: Task, settings: EpisodeSettings, *, hint: bool = False) -> str:
    """`compact`, `evidence` and `hint` apply to drift tasks, and the budget to the others."""
    if check_type(task.runtime).script:
        return drift.repair_prompt(task, hint=hint, compact=settings.compact, evidence=settings.evidence)
    return repair_prompt(task, max_tokens=settings.prompt_tokens, count_tokens=settings.count_tokens)


def prompted_tasks(
    source: Source,
    clones: Source | Iterable[Source],
    max_tokens: int,
    *,
    compact: bool = False,
    evidence: bool = True,
    agent: AgentSettings | None = None,
) -> Iterator[tuple[Task, str]]:
    """For a trainer. Raises `DataError` at a task that could not be scored, or if there is none."""
    task = None
    for task in load_tasks(source, clones=clones):
        prepare_gold(task)
        try:
            settings = EpisodeSettings(prompt_tokens=max_tokens, compact=compact, evidence=evidence)
            prompt = agent_prompt(from_task(task), agent) if agent else prompt_for(task, settings)
        except ValueError as error:
            raise DataError(f"max_tokens: {error}.") from error
        yield task, as_unicode(prompt)
    if task is None:
        raise DataError(f"{source}: no task.")
