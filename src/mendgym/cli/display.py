"""Progress and tables in the terminal. Text from users and models is never read as markup or control codes."""

import logging
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from mendgym.runs.comparison import Record, compare
from mendgym.runs.passrate import pass_at_k
from mendgym.verdict import Verdict

Item = TypeVar("Item")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LOG_EVERY_S = 30
_SHOWN_PROBLEMS, _SHOWN_FAILURES = 20, 5
_TERMS = {
    "content": "how much of the gold's change is there (from edit and result)",
    "edit": "overlap of the tokens put in and taken out",
    "result": "share of the gold's new lines that the new lines hold, in order",
    "novelty": "1 with a third of what is new in the gold, as against retyped from nearby",
    "logic": "below 1 for a gold line with another operator, negation, constant or order",
    "sound": "far below 1 if the patch cannot run, or deletes code that may be in use",
    "best_match": "the best similarity to any patch that is known to pass",
    "location": "how near the two patches' changes lie",
    "focus": "below 1 when the patch is many times the gold's size",
    "style": "likeness of the added text, comments included",
    "fixed": "share of the FAIL_TO_PASS tests that pass",
    "kept": "share of the PASS_TO_PASS tests that pass",
}

stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def plain(text: str) -> str:
    return _CONTROL.sub(lambda control: repr(control[0])[1:-1], text)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        stderr.print(plain(record.getMessage()), style="dim")


@cache
def show_notices() -> None:
    log = logging.getLogger("mendgym.notices")
    log.addHandler(_Printer())
    log.setLevel(logging.INFO)
    log.propagate = False


def with_progress(items: Iterable[Item], label: str) -> Iterator[Item]:
    """A live count on a terminal; in a log, a line now and then."""
    if not stderr.is_terminal:
        logged_at = time.monotonic()
        for count, item in enumerate(items, 1):
            if time.monotonic() - logged_at > _LOG_EVERY_S:
                logged_at = time.monotonic()
                stderr.print(f"{label} {count:,}")
            yield item
        return
    columns = SpinnerColumn(), TextColumn("{task.description} {task.completed:,.0f}"), TimeElapsedColumn()
    with Progress(*columns, console=stderr, transient=True) as progress:
        bar = progress.add_task(label, total=None)
        for item in items:
            progress.advance(bar)
            yield item


def table(headers: Iterable[str], rows: Iterable[Iterable[str]], *, numeric: bool = True) -> None:
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, header in enumerate(headers):
        shown.add_column(header, justify="right" if number and numeric else "left", overflow="fold")
    for row in rows:
        shown.add_row(*map(plain, row))
    stdout.print(shown, soft_wrap=False)


class Problems:
    """Prints the first faults as they are found, and counts them all."""

    def __init__(self) -> None:
        self.count = 0

    def report(self, message: str) -> None:
        self.count += 1
        if self.count <= _SHOWN_PROBLEMS:
            stderr.print(plain(message))
        elif self.count == _SHOWN_PROBLEMS + 1:
            stderr.print("Further faults are not shown here.")


class ScoreSummary:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._similarity: dict[str, float] = defaultdict(float)
        self._reward: dict[str, float] = defaultdict(float)
        self._from_diffs = self._suspects = self._unaudited = 0
        self._models: dict[str, Record] = defaultdict(Record)

    def add(self, row: Mapping[str, Any]) -> None:
        self.counts[row["outcome"]] += 1
        if row["from_diffs"]:
            self._from_diffs += 1
        self._suspects += bool(row.get("suspicions"))
        self._unaudited += row.get("audit") == "impossible"
        if row["reward"] is not None:
            self._similarity[row["outcome"]] += row["similarity"]
            self._reward[row["outcome"]] += row["reward"]
        self._models[row["model_name_or_path"] or "(unnamed)"].add(row)

    def show_models(self, tasks: Sequence[str], *, were_run: bool) -> None:
        """A task without an answer counts as not resolved."""
        for record in self._models.values():
            record.is_tested = were_run
        stdout.print()
        models(compare(self._models, dict.fromkeys(tasks, ""))["models"])
        for name, record in self._models.items() if were_run else ():
            counts = [(record.resolved[task], record.scored[task]) for task in tasks]
            if len(self._models) == 1 or min(filter(None, record.scored.values()), default=0) > 1:
                pass_rates(counts, f"{name}: " if len(self._models) > 1 else "")

    def show(self) -> None:
        rows = [self._row(outcome, [outcome]) for outcome, _ in self.counts.most_common()]
        table(("outcome", "replies", "share", "similarity", "reward"), [*rows, self._row("all", list(self.counts))])
        if self._from_diffs:
            stdout.print(
                f"{self._from_diffs:,} were compared from the diffs alone. With --clones they are applied and checked."
            )
        if self._suspects:
            stdout.print(f"Resolved, but worth reading: {self._suspects:,}. The report lists them as suspects.")
        if self._unaudited:
            stdout.print(f"Resolved without an audit, since no target test could be falsified: {self._unaudited:,}.")

    def _row(self, label: str, outcomes: list[str]) -> list[str]:
        count = sum(self.counts[outcome] for outcome in outcomes)
        scored = sum(self.counts[outcome] for outcome in outcomes if outcome in self._reward)
        sums = (sum(totals.get(outcome, 0.0) for outcome in outcomes) for totals in (self._similarity, self._reward))
        means = [f"{total / scored:.3f}" if scored else "-" for total in sums]
        return [label, f"{count:,}", f"{count / max(1, self.counts.total()):.1%}", *means]


def rate(found: Mapping[str, Any]) -> str:
    return f"{found['rate']:.1%} ({found['interval'][0]:.0%} to {found['interval'][1]:.0%})"


def models(found: Sequence[Mapping[str, Any]]) -> None:
    def cells(model: Mapping[str, Any]) -> list[str]:
        counts = model["tasks"], model["tasks"] - model["answered"], model["unscored"]
        reward = "-" if model["mean_reward"] is None else f"{model['mean_reward']:.3f}"
        return [
            model["model"],
            *(f"{count:,}" for count in counts),
            reward,
            rate(model) if model["tested"] else "not run",
        ]

    table(("model", "tasks", "unanswered", "unscored", "reward", "resolved (95% interval)"), map(cells, found))


def pass_rates(counts: list[tuple[int, int]], label: str = "") -> None:
    """`counts` has each task's successes and samples."""
    for k, share, low, high in pass_at_k(counts):
        stdout.print(
            plain(f"{label}pass@{k}: {share:.1%} (95% interval {low:.1%} to {high:.1%}, {len(counts):,} tasks)")
        )


def explain(task_id: str, verdict: Verdict) -> None:
    """Show why one reply got its score."""
    reward = "none" if verdict.reward is None else f"{verdict.reward:.3f}"
    heading = f"{task_id}: {verdict.outcome}, similarity {verdict.similarity:.3f}, reward {reward}"
    stdout.print(plain(heading), style="bold")
    stdout.print(plain(verdict.detail))
    if verdict.parts:
        stdout.print()
        rows = ((name, f"{value:.2f}", _TERMS.get(name, "")) for name, value in verdict.parts.items())
        table(("term", "value", ""), rows, numeric=False)
    for result in [result for result in verdict.results if result.status != "passed"][:_SHOWN_FAILURES]:
        stdout.print(plain(f"\n{result.id}: {result.status}\n{result.message}".rstrip()))
    for suspicion in verdict.suspicions:
        stdout.print(plain(f"suspect: {suspicion}"))
    if verdict.audit:
        stdout.print(f"audit: {verdict.audit}")
    for repair in verdict.repairs:
        stdout.print(plain(f"repaired {repair}"))
    if verdict.patch:
        stdout.print()
        for line in verdict.patch.removesuffix("\n").split("\n"):
            stdout.print(plain(line), style={"+": "green", "-": "red", "@": "cyan"}.get(line[:1], ""))
