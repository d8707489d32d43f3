"""Make tasks by a slow step that may reject them, and resume without taking any step twice."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from mendgym.candidates import Candidate, Skip
from mendgym.errors import DataError
from mendgym.formats.versions import SKIP, TASK
from mendgym.runs.output import IfExists, Output
from mendgym.runs.parallel import ordered_map
from mendgym.sources.taskfile import task_to_row
from mendgym.task import Task

MADE_FROM = "made_from"


class Done(NamedTuple):
    """A task that an earlier run kept."""

    id: str


def skips_path(output: Path) -> Path:
    return output.with_suffix(".skipped.jsonl")


def sift(
    candidates: Iterable[Candidate | Skip], path: Path, if_exists: IfExists, *, workers: int, limit: int | None = None
) -> Iterator[Task | Done | Skip]:
    """Yield each candidate's fate once it is on disk. The rejected ones are listed beside the output."""
    with ExitStack() as stack:
        output = stack.enter_context(Output(path, if_exists))
        kept = {str(row["instance_id"]): row.get(MADE_FROM) for row in output.finished_rows(TASK)}
        if if_exists != "resume":
            skips_path(path).unlink(missing_ok=True)
        skips = stack.enter_context(closing(Output(skips_path(path), "resume")))
        rejected = {str(row["instance_id"]): row for row in skips.finished_rows(SKIP)}

        def decide(candidate: Candidate | Skip) -> tuple[Task | Done | Skip, Candidate | None]:
            if isinstance(candidate, Skip):
                return candidate, None
            if candidate.id in kept or candidate.id in rejected:
                was = kept[candidate.id] if candidate.id in kept else rejected[candidate.id].get(MADE_FROM)
                if candidate.digest and was and was != candidate.digest:
                    raise DataError(f"task {candidate.id} has changed since {path} began. Use another output.")
                return Done(candidate.id) if candidate.id in kept else Skip(rejected[candidate.id]["reason"]), None
            return candidate.make(), candidate

        count = 0
        for fate, made in stack.enter_context(closing(ordered_map(decide, candidates, workers, threads=True))):
            source = {MADE_FROM: made.digest} if made and made.digest else {}
            if isinstance(fate, Task):
                output.write(task_to_row(fate) | source)
            elif isinstance(fate, Skip) and made and fate.is_final:
                skips.write(SKIP.stamp({"instance_id": made.id, **fate._asdict(), **source}))
            yield fate
            if not isinstance(fate, Skip):
                count += 1
            if count == limit:
                return
