"""Score a stream of replies: one row for each, in order, whatever is wrong with any of them."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, islice, tee
from typing import Any, NamedTuple, TypeVar

from mendgym.errors import DataError
from mendgym.formats.digests import score_inputs, score_key
from mendgym.formats.versions import SCORE
from mendgym.grade.model import Grading
from mendgym.runs.output import Output
from mendgym.runs.parallel import ordered_map
from mendgym.sources.replies import Reply
from mendgym.sources.rows import Source, read_rows
from mendgym.sources.spelling import respelled
from mendgym.sources.taskfile import digest_of
from mendgym.sources.taskstore import TaskStore, unpack
from mendgym.task import Task
from mendgym.verdict import REWARD_VERSION, Outcome, Verdict, unscored

_BATCH_REPLIES = 64
_BATCH_BYTES = 4_000_000
_KEPT_CHARS = 20_000  # of the gold and of a refused reply, which a row holds for the report
_COLUMNS = (SCORE.key, "instance_id", "model_name_or_path", *unscored(Outcome.ERROR, "").to_row())

_log = logging.getLogger("mendgym.notices")

ScoreRow = dict[str, Any]
Read = TypeVar("Read")


class _Batch(NamedTuple):
    replies: list[Reply]
    tasks: dict[str, bytes]


class Score(NamedTuple):
    task_id: str
    model: str
    verdict: Verdict
    row: ScoreRow

    @classmethod
    def of(cls, row: ScoreRow) -> "Score":
        return cls(str(row["instance_id"]), row.get("model_name_or_path") or "", Verdict.from_row(row), row)


def read_scores(source: Source) -> Iterator[Score]:
    return read_score_rows(source, Score.of)


def read_score_rows(source: Source, read: Callable[[ScoreRow], Read]) -> Iterator[Read]:
    """What `score_replies` wrote. Raises `DataError` at any other row, and at one that `read` fails on."""
    for row in read_rows(source):
        if row.problem:
            raise DataError(f"{row.place}: {row.problem}.")
        try:
            yield read(SCORE.read(respelled(row.values, _COLUMNS), row.place))
        except (KeyError, TypeError, ValueError) as error:
            raise DataError(f"{row.place}: the score is damaged ({error!r}).") from error


def score_replies(
    tasks: TaskStore,
    replies: Iterable[Reply],
    grader: Grading,
    output: Output | None,
    workers: int,
) -> Generator[ScoreRow, None, None]:
    """Yield every row: first those that `output` already has, then each new one once it is written.

    An output never holds two versions of the reward. Rather than add to another version's rows, it sets them aside,
    and scores every reply again. Raises `SandboxError` before any new row if the tests cannot be run at all.
    """
    stream, settings = iter(replies), grader.settings.resume_key()
    if not output:
        yield from _scored(tasks, stream, grader, workers)
        return
    versions = {row["reward_version"] for row in output.earlier_rows(SCORE)}
    must_start_again = False
    if versions - {REWARD_VERSION}:
        is_complete, stream = _has_every_reply(output, tasks, stream, settings)
        must_start_again = len(versions) > 1 or not is_complete
    named = "-".join(sorted(map(str, versions)))
    if not must_start_again:
        yield from _finished(output, tasks, stream, settings)
        if versions - {REWARD_VERSION}:
            _log.info("%s is complete, with version %s of the reward. --overwrite scores it again.", output.path, named)
    with closing(_scored(tasks, stream, grader, workers)) as rows:
        for number, row in enumerate(rows):
            if must_start_again and number == 0:  # not before scoring is seen to work
                aside = output.set_aside(f"reward-{named}")
                _log.info("The reward's version has changed, so all is scored again. %s has the earlier scores.", aside)
            output.write(row)
            yield row


def _has_every_reply(
    output: Output, tasks: TaskStore, replies: Iterator[Reply], settings: str
) -> tuple[bool, Iterator[Reply]]:
    """Whether the output is complete, and the replies again from the first, since they may come from a pipe."""
    checked, again = tee(replies)
    deque(_finished(output, tasks, checked, settings), maxlen=0)
    return next(checked, None) is None, again


def _scored(
    tasks: TaskStore, stream: Iterator[Reply], grader: Grading, workers: int
) -> Generator[ScoreRow, None, None]:
    runs_tests = grader.settings.run
    batches = _batches(tasks, stream, 1 if runs_tests else _BATCH_REPLIES)
    head = list(islice(batches, 1))
    if not (runs_tests or (head and _is_full(head[0], _BATCH_REPLIES))):
        workers = 1
    for rows in ordered_map(partial(_score_batch, grader), chain(head, batches), workers, threads=runs_tests):
        yield from rows


def _finished(output: Output, tasks: TaskStore, replies: Iterator[Reply], settings: str) -> Iterator[ScoreRow]:
    for number, row in enumerate(output.finished_rows(SCORE), 1):
        reply = next(replies, None)
        if reply is None or row.get("key") != score_key(settings, reply.task_id, reply.text, row["reward_version"]):
            raise DataError(f"{output.path}, line {number}: it has other replies or settings. Use another output.")
        if row.get("gold"):
            task = None if tasks.fault(reply.task_id) else tasks[reply.task_id]
            # A row without `inputs` shows only a change of the gold.
            is_same = (
                task and row.get("inputs", now := _inputs(task, reply)) == now and task.gold.startswith(row["gold"])
            )
            if not is_same:
                changed = f"task {reply.task_id} or its reply's finish_reason has changed"
                raise DataError(f"{output.path}, line {number}: {changed}. Use another output.")
        yield row


def _inputs(task: Task, reply: Reply) -> str:
    return score_inputs(_digest_of(task), cut_off=reply.cut_off)


_digest_of = lru_cache(maxsize=32)(digest_of)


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


def _score_batch(grader: Grading, batch: _Batch) -> list[ScoreRow]:
    settings, rows = grader.settings.resume_key(), []
    if grader.settings.run:
        grader.require_sandbox()
    for reply in batch.replies:
        task = None if reply.problem else unpack(batch.tasks[reply.task_id])
        verdict = unscored(Outcome.BAD_INPUT, reply.problem)
        if task:
            verdict = grader.grade(task, reply.text, cut_off=reply.cut_off)
        if task and verdict.reward is None:
            if grader.settings.run:
                grader.require_sandbox()  # if all workers are lost, the run stops here and can be resumed
            verdict = replace(verdict, detail=f"{reply.place}: {verdict.detail}")
        fields = {
            "instance_id": reply.task_id,
            "model_name_or_path": reply.model,
            **verdict.to_row(),
            "repo": task.repo if task else "",
            "gold": task.gold[:_KEPT_CHARS] if task else "",
            "reply": "" if verdict.patch else reply.text[-_KEPT_CHARS:],
            "run": grader.settings.run,
            "inputs": _inputs(task, reply) if task else "",
            "key": score_key(settings, reply.task_id, reply.text, REWARD_VERSION),
        }
        rows.append(SCORE.stamp(fields if reply.tokens is None else fields | {"tokens": reply.tokens}))
    return rows
