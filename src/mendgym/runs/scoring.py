"""Score a stream of replies: one row for each, in order, whatever is wrong with any of them."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from mendgym.errors import DataError, MendgymError
from mendgym.runs.output import Output
from mendgym.runs.pool import ordered_map
from mendgym.runs.taskstore import TaskStore, unpack
from mendgym.sources.replies import Reply
from mendgym.task import Task
from mendgym.verdict import Outcome, Verdict, unscored

FORMAT_VERSION = 1
_BATCH_REPLIES = 64
_BATCH_BYTES = 4_000_000

ScoreRow = dict[str, Any]


@dataclass(frozen=True)
class Job:
    judge: Callable[[Task, Reply], Verdict]
    settings: str
    """Whatever decides the scores, so that a resumed run cannot mix two settings."""
    workers: int
    runs_tests: bool = False


class _Batch(NamedTuple):
    replies: list[Reply]
    tasks: dict[str, bytes]


def score_replies(tasks: TaskStore, replies: Iterable[Reply], job: Job, output: Output | None) -> Iterator[ScoreRow]:
    """Yield every row: first those that `output` already has, then each new one once it is written."""
    stream = iter(replies)
    if output:
        yield from _finished(output, stream, job.settings)
    batches = _batches(tasks, stream, 1 if job.runs_tests else _BATCH_REPLIES)
    head = list(islice(batches, 1))
    workers = job.workers if job.runs_tests or (head and _is_full(head[0], _BATCH_REPLIES)) else 1
    for rows in ordered_map(partial(_score_batch, job), chain(head, batches), workers, threads=job.runs_tests):
        for row in rows:
            if output:
                output.write(row)
            yield row


def _finished(output: Output, replies: Iterator[Reply], settings: str) -> Iterator[ScoreRow]:
    for number, row in enumerate(output.finished_rows(), 1):
        reply = next(replies, None)
        if reply is None or row.get("key") != _key(reply, settings):
            raise DataError(
                f"{output.path}, line {number}: it was scored from other replies or settings. Use another output."
            )
        yield row


def _key(reply: Reply, settings: str) -> str:
    return hashlib.sha256(f"{settings}\0{reply.task_id}\0{reply.text}".encode("utf-8", "replace")).hexdigest()[:16]


def _is_full(batch: _Batch, size: int) -> bool:
    return len(batch.replies) >= size or sum(map(len, batch.tasks.values())) > _BATCH_BYTES


def _batches(tasks: TaskStore, replies: Iterator[Reply], size: int) -> Iterator[_Batch]:
    batch = _Batch([], {})
    try:
        for reply in replies:
            fault = None if reply.problem else tasks.fault(reply.task_id)
            batch.replies.append(reply._replace(problem=f"{reply.place}: {fault}") if fault else reply)
            if not (fault or reply.problem or reply.task_id in batch.tasks):
                batch.tasks[reply.task_id] = tasks.packed(reply.task_id)
            if _is_full(batch, size):
                yield batch
                batch = _Batch([], {})
    except DataError:  # the file broke off: the replies before the break still count
        if batch.replies:
            yield batch
        raise
    if batch.replies:
        yield batch


def _score_batch(job: Job, batch: _Batch) -> list[ScoreRow]:
    return [
        {
            "mendgym_score": FORMAT_VERSION,
            "instance_id": reply.task_id,
            "model_name_or_path": reply.model,
            **_verdict(job, reply, batch).to_row(),
            "key": _key(reply, job.settings),
        }
        for reply in batch.replies
    ]


def _verdict(job: Job, reply: Reply, batch: _Batch) -> Verdict:
    if reply.problem:
        return unscored(Outcome.BAD_INPUT, reply.problem)
    try:
        return job.judge(unpack(batch.tasks[reply.task_id]), reply)
    except DataError as error:
        return unscored(Outcome.BAD_INPUT, f"{reply.place}: {error}")
    except MendgymError as error:
        return unscored(Outcome.ERROR, f"{reply.place}: {error}")
    except Exception as error:  # a bug of ours must not cost the rest of the batch
        return unscored(Outcome.ERROR, f"{reply.place}: a bug in mendgym: {error!r}")
