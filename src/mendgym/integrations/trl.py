"""A data set, a reward function and shell episodes for TRL's GRPOTrainer."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice, repeat
from statistics import fmean
from typing import Any

from mendgym.episodes.model import AgentSettings, EpisodeSettings
from mendgym.episodes.prompts import prompted_tasks
from mendgym.errors import DataError, MissingExtraError
from mendgym.integrations.scoring import figures, read_task, shared_grader
from mendgym.integrations.trl_shell import Shell
from mendgym.policy.model import user_prompt
from mendgym.runs.parallel import calls_at_a_time, ordered_map
from mendgym.sources.completions import reply_text
from mendgym.sources.rows import Source
from mendgym.sources.taskfile import task_text
from mendgym.verdict import Verdict

__all__ = ["Reward", "dataset"]

_BATCH_ROWS = 256
_log = logging.getLogger(__name__)


def dataset(
    tasks: Source,
    *,
    clones: Source | Iterable[Source] = (),
    max_tokens: int = 8_000,
    chat: bool = True,
    compact: bool = False,
    evidence: bool = True,
    agent: bool = False,
) -> Any:
    """A `datasets.Dataset` with `prompt`, `instance_id` and `task`. Raises `DataError` at a task that is unusable.

    With `agent`, each prompt is left empty, for the episode to fill in.
    """
    try:
        from datasets import Dataset, concatenate_datasets
    except ImportError as error:
        raise MissingExtraError.of("trl", "Building a data set for TRL") from error
    settings = EpisodeSettings(prompt_tokens=max_tokens, compact=compact, evidence=evidence)
    prompted = prompted_tasks(tasks, clones, settings, AgentSettings() if agent else None)
    texts = ((task, "" if agent else prompt) for task, prompt in prompted)
    rows = (
        {"prompt": user_prompt(text) if chat else text, "instance_id": task.id, "task": task_text(task)}
        for task, text in texts
    )
    return concatenate_datasets([Dataset.from_list(part) for part in iter(lambda: list(islice(rows, _BATCH_ROWS)), [])])


class Reward:
    """Make it the only reward function: beside another, TRL would count an unscored completion as 0."""

    __name__ = "mendgym"

    def __init__(self, *, workers: int | None = None, **settings: Any) -> None:
        """`settings` are the flags of `mendgym score`, such as `run=True`."""
        self._grader = shared_grader(settings)
        self._workers = workers

    def shells(self, **limits: Any) -> Callable[[], Shell]:
        """An `environment_factory`, whose trees this reward then grades. `limits` are those of `solve --agent`."""
        return partial(Shell, self._grader, AgentSettings(protocol="tools", **limits))

    def __call__(
        self,
        completions: Sequence[Any],
        task: Sequence[str] | None = None,
        log_metric: Callable[[str, float], None] | None = None,
        log_extra: Callable[[str, list[str]], None] | None = None,
        prompts: Sequence[Any] | None = None,
        environments: Sequence[object] | None = None,
        **_: object,
    ) -> list[float | None]:
        if task is None:
            raise DataError('the data set has no "task" column. Build it with mendgym.integrations.trl.dataset.')
        turns = zip(completions, prompts or repeat(None), environments or repeat(None), strict=False)
        workers = self._workers or calls_at_a_time(self._grader)
        verdicts = list(ordered_map(self._verdict, zip(task, turns, strict=True), workers, threads=True))
        if faults := [verdict.detail for verdict in verdicts if verdict.reward is None]:
            _log.warning("%d of %d completions are unscored. The first: %s", len(faults), len(verdicts), faults[0])
        if log_metric and verdicts:
            every = [figures(verdict) for verdict in verdicts]
            scored = [found for found in every if not found["unscored"]] or every
            for name in every[0]:
                log_metric(f"mendgym/{name}", fmean(found[name] for found in (every if name == "unscored" else scored)))
        if log_extra:
            log_extra("outcome", [verdict.outcome.value for verdict in verdicts])
        return [verdict.reward for verdict in verdicts]

    def _verdict(self, rollout: tuple[str, tuple[Any, Any, object]]) -> Verdict:
        task, (completion, prompt, environment) = rollout
        if isinstance(environment, Shell) and environment.episode:
            return environment.episode.finish()
        return self._grader.grade(read_task(task), reply_text(completion, prompt))
