"""Make tasks by a slow step that may reject them, and resume without taking any step twice."""

from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple, Self

from mendgym.candidates import Candidate, Skip
from mendgym.errors import DataError, MendgymError, ResumableError
from mendgym.formats.versions import SKIP, TASK
from mendgym.runs.output import IfExists, Output
from mendgym.sources.taskfile import task_to_row
from mendgym.task import Task

MADE_FROM = "made_from"

_QUEUED_PER_WORKER = 2


class Done(NamedTuple):
    """A task that an earlier run kept."""

    id: str


Fate = Task | Done | Skip


def skips_path(output: Path) -> Path:
    return output.with_suffix(".skipped.jsonl")


def sift(
    candidates: Iterable[Candidate | Skip], path: Path, if_exists: IfExists, *, workers: int, limit: int | None = None
) -> Iterator[Fate]:
    """Yield each candidate's fate once it is on disk. The rejected ones are listed beside the output."""
    with Sieve(path, if_exists) as sieve:
        yield from sieve.sift(candidates, workers=workers, limit=limit)


class Sieve:
    """A task file and its list of skips. Rows are written as they are decided, and put in order at the end."""

    def __init__(self, path: Path, if_exists: IfExists) -> None:
        self._path, self._if_exists = path, if_exists
        self._places: dict[str, int] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._tasks = stack.enter_context(Output(self._path, self._if_exists))
            self._kept = {str(row["instance_id"]): row.get(MADE_FROM) for row in self._tasks.finished_rows(TASK)}
            self._has_old_skips = self._if_exists != "resume"
            skips = Output(skips_path(self._path), "overwrite" if self._has_old_skips else "resume")
            self._skips = stack.enter_context(closing(skips))
            self._rejected = {str(row["instance_id"]): row for row in self._skips.finished_rows(SKIP)}
            self._closing = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        try:
            if not kind:
                self._drop_old_skips()
                for output in (self._tasks, self._skips):
                    output.sort(lambda row: self._places.get(str(row["instance_id"]), -1))
        finally:
            self._closing.__exit__(kind, None, None)

    def sift(self, candidates: Iterable[Candidate | Skip], *, workers: int, limit: int | None = None) -> Iterator[Fate]:
        """A slow candidate holds up no other. Yet `limit` always keeps the first ones that pass, in their order."""
        with closing(_Queue(workers, limit)) as queue:
            try:
                for candidate in candidates:
                    if isinstance(candidate, Skip):
                        yield candidate
                        continue
                    self._places.setdefault(candidate.id, len(self._places))
                    queue.add(candidate, self._earlier_fate(candidate))
                    yield from self._written(queue.decided(until_empty=False))
                    if queue.has_enough:
                        return
            except ResumableError:  # the last row may be torn
                raise
            except MendgymError:  # in the input, so what came before it is still good
                yield from self._written(queue.decided(until_empty=True))
                raise
            yield from self._written(queue.decided(until_empty=True))

    def _earlier_fate(self, candidate: Candidate) -> Done | Skip | None:
        if candidate.id in self._kept:
            return self._unless_changed(candidate, Done(candidate.id), self._kept[candidate.id])
        if row := self._rejected.get(candidate.id):
            return self._unless_changed(candidate, Skip(row["reason"]), row.get(MADE_FROM))
        return None

    def _unless_changed(self, candidate: Candidate, fate: Done | Skip, was: str | None) -> Done | Skip:
        if candidate.digest and was and was != candidate.digest:
            raise DataError(f"task {candidate.id} has changed since {self._path} began. Use another output.")
        return fate

    def _drop_old_skips(self) -> None:
        """Only once there is something to put in their place."""
        if self._has_old_skips:
            self._has_old_skips = False
            skips_path(self._path).unlink(missing_ok=True)

    def _written(self, decided: Iterable[tuple[Candidate, Fate]]) -> Iterator[Fate]:
        for candidate, fate in decided:
            self._drop_old_skips()
            source = {MADE_FROM: candidate.digest} if candidate.digest else {}
            if isinstance(fate, Task):
                self._tasks.write(task_to_row(fate) | source)
            elif isinstance(fate, Skip) and fate.is_final and candidate.id not in self._rejected:
                self._skips.write(SKIP.stamp({"instance_id": candidate.id, **fate._asdict(), **source}))
            yield fate


class _Queue:
    """The candidates that are being decided, in their order."""

    def __init__(self, workers: int, limit: int | None) -> None:
        self._pool = ThreadPoolExecutor(workers) if workers > 1 else None
        self._most_under_way = workers * _QUEUED_PER_WORKER
        self._waiting: dict[Future[Fate], Candidate] = {}
        self._wanted = limit or float("inf")

    @property
    def has_enough(self) -> bool:
        return self._wanted <= 0

    def add(self, candidate: Candidate, known: Fate | None) -> None:
        if self._pool and not known:
            future: Future[Fate] = self._pool.submit(candidate.make)
        else:
            future = Future()
            future.set_result(known or candidate.make())
        self._waiting[future] = candidate

    def decided(self, *, until_empty: bool) -> Iterator[tuple[Candidate, Fate]]:
        """Those that are, and more until there is room for another candidate. If one has failed, that is raised."""
        while not self.has_enough:
            under_way = [future for future in self._waiting if not future.done()]
            yield from self._released()
            is_full = len(under_way) >= self._most_under_way or len(self._waiting) - len(under_way) >= self._wanted
            if self.has_enough or not (under_way and (until_empty or is_full)):
                return
            wait(under_way, return_when=FIRST_COMPLETED)

    def _released(self) -> Iterator[tuple[Candidate, Fate]]:
        """A task is held back only while enough earlier candidates may yet pass to fill the limit."""
        earlier = 0
        for future, candidate in [*self._waiting.items()]:
            if self.has_enough:
                return
            if not future.done() or earlier >= self._wanted or (earlier and future.exception()):
                earlier += 1
                continue
            del self._waiting[future]
            if error := future.exception():
                self._waiting.clear()
                raise error
            self._wanted -= not isinstance(future.result(), Skip)
            yield candidate, future.result()

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
