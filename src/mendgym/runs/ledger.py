"""The output of `inject`, and what became of each bug in this run and in the runs that it goes on from."""

from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from mendgym.candidates import Skip
from mendgym.errors import DataError
from mendgym.factory.batches import Fate
from mendgym.formats.versions import SKIP, TASK
from mendgym.runs.output import IfExists, Output
from mendgym.runs.sifting import MADE_FROM, skips_path
from mendgym.sources.sketch import Known, Sketch
from mendgym.sources.taskfile import task_from_row, task_to_row
from mendgym.task import Task

_REPEATED = Skip("repeats another task")


@dataclass
class Yield:
    """Of one repository."""

    made_from: str = ""
    by_source: Counter[str] = field(default_factory=Counter)
    in_several_places: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    _changes: Known = field(default_factory=Known)
    _reports: set[int] = field(default_factory=set)

    @property
    def tasks(self) -> int:
        return self.by_source.total()

    def add(self, task: Task) -> None:
        self.by_source[str(task.extra.get("bug_source"))] += 1
        self.in_several_places += int(task.extra.get("bug_places") or 1) > 1
        self._changes.add(Sketch.of(task))
        self._reports.add(_report_of(task))

    def has_twin_of(self, task: Task) -> bool:
        """Whether a task makes nearly the same change, or has the same source, functions and statement."""
        return _report_of(task) in self._reports or bool(self._changes.duplicate_of(Sketch.of(task)))


class Ledger:
    def __init__(self, path: Path, if_exists: IfExists, stack: ExitStack) -> None:
        """The stack closes the files."""
        self.yields: dict[str, Yield] = defaultdict(Yield)
        self.settled: set[str] = set()
        self._tasks = stack.enter_context(Output(path, if_exists))
        for row in self._tasks.finished_rows(TASK):
            task = task_from_row(row)
            self.settled.add(task.id)
            self.yields[task.repo].add(task)
            self.yields[task.repo].made_from = str(row.get(MADE_FROM))
        self._has_stale_skips = if_exists != "resume"
        self._skips = stack.enter_context(
            closing(Output(skips_path(path), "resume" if if_exists == "resume" else "overwrite"))
        )
        for row in self._skips.finished_rows(SKIP):
            self.settled.add(row["instance_id"])
            self.yields[str(row.get("repo"))].dropped[row["reason"]] += 1
            self.yields[str(row.get("repo"))].made_from = str(row.get(MADE_FROM))

    def begin(self, repo: str, made_from: str) -> Yield:
        """Raises `DataError` if the repository's earlier rows were made in another way."""
        so_far = self.yields[repo]
        if so_far.made_from not in ("", made_from):
            other = "another commit, seed, choice of tests or of bugs, or --hide-tests"
            raise DataError(f"{self._tasks.path} has tasks of {repo} from {other}. Use another output.")
        so_far.made_from = made_from
        return so_far

    def write(self, repo: str, fate: Fate) -> Task | Skip:
        if self._has_stale_skips:  # they last as long as the tasks that they belong to
            self._skips.path.unlink(missing_ok=True)
            self._has_stale_skips = False
        so_far, result = self.yields[repo], fate.result
        made_from = {MADE_FROM: so_far.made_from}
        if isinstance(result, Task) and so_far.has_twin_of(result):
            result = _REPEATED
        if isinstance(result, Task):
            self._tasks.write(task_to_row(result) | made_from)
            so_far.add(result)
        else:
            so_far.dropped[result.reason] += 1
            if result.is_final:
                self._skips.write(SKIP.stamp({"instance_id": fate.id, "repo": repo, **result._asdict()} | made_from))
        self.settled.add(fate.id)
        return result


def _report_of(task: Task) -> int:
    return hash((task.extra.get("bug_source"), str(task.extra.get("bug_functions")), task.statement))
