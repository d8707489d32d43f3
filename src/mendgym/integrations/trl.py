"""A data set and a reward function for TRL's GRPOTrainer."""

import logging
from collections.abc import Callable, Iterable, Sequence
from itertools import islice, repeat
from statistics import fmean
from typing import Any

from mendgym.episodes.prompts import prompted_tasks
from mendgym.errors import DataError, MissingExtraError
from mendgym.integrations.scoring import figures, read_task, shared_grader
from mendgym.policy.model import user_prompt
from mendgym.runs.parallel import ordered_map, usable_cores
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
) -> Any:
    """A `datasets.Dataset` with `prompt`, `instance_id` and `task`. Raises `DataError` at a task that is unusable."""
    try:
        from datasets import Dataset, concatenate_datasets
    except ImportError as error:
        raise MissingExtraError.of("trl", "Building a data set for TRL") from error
    rows = (
        {"prompt": user_prompt(prompt) if chat else prompt, "instance_id": task.id, "task": task_text(task)}
        for task, prompt in prompted_tasks(tasks, clones, max_tokens, compact=compact)
    )
    return concatenate_datasets([Dataset.from_list(part) for part in iter(lambda: list(islice(rows, _BATCH_ROWS)), [])])


class Reward:
    """Make it the only reward function: beside another, TRL would count an unscored completion as 0."""

    __name__ = "mendgym"

    def __init__(self, *, workers: int | None = None, **settings: Any) -> None:
        """`settings` are the flags of `mendgym score`, such as `run=True`."""
        self._grader = shared_grader(settings)
        self._workers = workers or usable_cores()

    def __call__(
        self,
        completions: Sequence[Any],
        task: Sequence[str] | None = None,
        log_metric: Callable[[str, float], None] | None = None,
        log_extra: Callable[[str, list[str]], None] | None = None,
        prompts: Sequence[Any] | None = None,
        **_: object,
    ) -> list[float | None]:
        if task is None:
            raise DataError('the data set has no "task" column. Build it with mendgym.integrations.trl.dataset.')
        replies = (reply_text(*turn) for turn in zip(completions, prompts or repeat(None), strict=False))
        pairs = zip(task, replies, strict=True)
        verdicts = list(ordered_map(self._verdict, pairs, self._workers, threads=True))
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

    def _verdict(self, pair: tuple[str, str]) -> Verdict:
        task, reply = pair
        return self._grader.grade(read_task(task), reply)
