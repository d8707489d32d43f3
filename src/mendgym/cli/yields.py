"""Count what became of the candidates of a run, and show it."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mendgym.candidates import Skip
from mendgym.cli import display
from mendgym.runs.sifting import Fate, skips_path
from mendgym.task import Task

_SKIPS_TO_SHOW = 5
_SHOWN_CAUSES = 3
_SLOW_S = 45

_log = logging.getLogger("mendgym.notices")


@dataclass
class Yield:
    name: str = ""
    kept: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    unfit: Counter[str] = field(default_factory=Counter)
    """Those of `skipped` that were no candidates, and so were never tried."""
    seconds: float = 0.0
    failure: str = ""

    def count(self, fates: Iterable[Fate], unit: str) -> None:
        started = time.monotonic()
        try:
            for fate in display.with_progress(fates, unit):
                if isinstance(fate, Skip):
                    self._count_skip(fate)
                else:
                    self.kept += 1
        finally:
            self.seconds = time.monotonic() - started

    def _count_skip(self, skip: Skip) -> None:
        self.skipped[skip.reason] += 1
        # A broken environment fails every task, which should not take the whole run to show.
        if skip.detail and not skip.is_final:
            display.stderr.print(display.plain(skip.detail))
        elif skip.detail and self.skipped[skip.reason] == _SKIPS_TO_SHOW > self.kept:
            display.stderr.print(display.plain(f"Many are skipped as '{skip.reason}'. The last: {skip.detail.strip()}"))

    def show(self, unit: str) -> None:
        if self.skipped:
            display.table(("skipped", unit), ((reason, f"{count:,}") for reason, count in self.skipped.most_common()))

    def as_row(self) -> list[str]:
        rejected = self.skipped - self.unfit
        causes = ", ".join(
            f"{count:,} {reason}" for reason, count in (rejected or self.unfit).most_common(_SHOWN_CAUSES)
        )
        counts = self.kept + self.skipped.total(), self.kept + rejected.total(), self.kept
        minutes = f"{self.seconds / 60:.1f}"
        return [self.name, *(f"{count:,}" for count in counts), minutes, self.failure.partition("\n")[0] or causes]


def show_yields(yields: Sequence[Yield]) -> None:
    headers = "repository", "commits", "tried", "tasks", "minutes", "why not more"
    display.table(headers, (one.as_row() for one in yields), numeric=False)
    print(f"{sum(one.kept > 0 for one in yields):,} of {len(yields):,} repositories gave tasks.")


def show_output(output: Path, kept: int) -> None:
    print(f"{output} has {kept:,} tasks.")
    skips = skips_path(output)
    if skips.is_file() and skips.stat().st_size:
        print(f"{skips} says why each of the others failed its check.")


def named_if_slow(check: Callable[[Task], Task | Skip], task: Task) -> Task | Skip:
    notice = threading.Timer(_SLOW_S, _log.info, ("%s is still being checked, after %d s.", task.id, _SLOW_S))
    notice.daemon = True
    notice.start()
    try:
        return check(task)
    finally:
        notice.cancel()
