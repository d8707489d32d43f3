"""Put candidate tasks through a slow check, keep those that pass, and resume without checking any twice."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from mendgym.errors import DataError
from mendgym.runs.output import IfExists, Output
from mendgym.runs.pool import ordered_map
from mendgym.sources.taskfile import task_to_row
from mendgym.sources.validate import Skip
from mendgym.task import Task

FORMAT_VERSION = 1


class Done(NamedTuple):
    """A task that an earlier run kept."""

    id: str


def skips_path(output: Path) -> Path:
    return output.with_suffix(".skipped.jsonl")


def sift(
    candidates: Iterable[Task | Skip],
    check: Callable[[Task], Task | Skip] | None,
    path: Path,
    if_exists: IfExists,
    *,
    workers: int,
    limit: int | None = None,
) -> Iterator[Task | Done | Skip]:
    """Yield each candidate's fate once it is on disk. Those that `check` rejects are listed beside the output."""
    with ExitStack() as stack:
        output = stack.enter_context(Output(path, if_exists))
        kept = {_id_of(row, "mendgym_task", path) for row in output.finished_rows()}
        skips = (
            stack.enter_context(Output(skips_path(path), "resume" if if_exists == "resume" else "overwrite"))
            if check
            else None
        )
        rejected = {_id_of(row, "mendgym_skip", path): row["reason"] for row in skips.finished_rows()} if skips else {}

        def decide(candidate: Task | Skip) -> tuple[Task | Done | Skip, str]:
            if isinstance(candidate, Skip):
                return candidate, ""
            if candidate.id in kept or candidate.id in rejected:
                return Done(candidate.id) if candidate.id in kept else Skip(rejected[candidate.id]), ""
            return check(candidate) if check else candidate, candidate.id

        count = 0
        fates = stack.enter_context(closing(ordered_map(decide, candidates, workers if check else 1, threads=True)))
        for fate, checked_id in fates:
            if isinstance(fate, Task):
                output.write(task_to_row(fate))
            elif isinstance(fate, Skip) and checked_id and skips:
                skips.write({"mendgym_skip": FORMAT_VERSION, "instance_id": checked_id, **fate._asdict()})
            yield fate
            count += not isinstance(fate, Skip)
            if count == limit:
                return


def _id_of(row: dict[str, object], marker: str, path: Path) -> str:
    if marker not in row:
        raise DataError(f"{path} holds rows of another kind, so it cannot be resumed.")
    return str(row["instance_id"])
