"""Progress and tables in the terminal. Text from users and models is never read as markup or control codes."""

import logging
import re
import shutil
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from mendgym.cli.layout import table_lines, wrapped
from mendgym.runs.comparison import compare
from mendgym.runs.passrate import pass_at_k
from mendgym.runs.records import Record
from mendgym.runs.standing import Standing, standing_of
from mendgym.verdict import Outcome, Verdict

Item = TypeVar("Item")
Json = Mapping[str, Any]
Label = Callable[[], str]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LOG_EVERY_S = 30
_PROGRESS = "{task.description} {task.completed:,.0f}"
_SHOWN_PROBLEMS, _SHOWN_FAILURES = 20, 5
_TOKENS = "tokens a task"
_ABOUT_RATES = (
    "Resolved is a share of tasks, with a 95% interval. "
    "An unanswered task counts as failed, and an unscored or untested one is left out."
)
_TERMS = {
    "edit": "overlap of the tokens put in and taken out",
    "complete": "below 1 for each token of the gold's new lines that is missing",
    "novelty": "share of the gold's new words, as against those retyped from nearby",
    "logic": "below 1 for a gold line with another operator, negation, constant or order",
    "sound": "far below 1 if the patch cannot run, misplaces the fix, or deletes code in use",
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


def with_progress(items: Iterable[Item], label: str | Label) -> Iterator[Item]:
    """A live count on a terminal; in a log, a line now and then."""
    say = label if callable(label) else lambda: label
    if not stderr.is_terminal:
        logged_at = time.monotonic()
        for count, item in enumerate(items, 1):
            if time.monotonic() - logged_at > _LOG_EVERY_S:
                logged_at = time.monotonic()
                stderr.print(f"{say()} {count:,}")
            yield item
        return
    columns = SpinnerColumn(), TextColumn(_PROGRESS, markup=False), TimeElapsedColumn()
    with Progress(*columns, console=stderr, transient=True) as progress:
        bar = progress.add_task(say(), total=None)
        for item in items:
            progress.update(bar, advance=1, description=say())
            yield item


def _width() -> int:
    """`COLUMNS`, or else the terminal's width. A pipe or a file has no limit, so each row there is one line."""
    return shutil.get_terminal_size(fallback=(sys.maxsize, 1)).columns


def paragraph(text: str, console: Console = stdout) -> None:
    console.print("\n".join(wrapped(plain(text), _width())))


def table(headers: Iterable[str], rows: Iterable[Iterable[str]], *, numeric: bool = True) -> None:
    def cells(row: Iterable[str]) -> list[str]:
        return [plain(cell).replace("\n", "\\n").replace("\t", "\\t") for cell in row]

    rule = "-" if stdout.options.ascii_only else "─"
    lines = table_lines(cells(headers), [cells(row) for row in rows], _width(), numeric=numeric, rule=rule)
    stdout.print("\n".join(lines))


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
        self._standings: Counter[Standing] = Counter()
        self._similarity: dict[str, float] = defaultdict(float)
        self._reward: dict[str, float] = defaultdict(float)
        self._from_diffs = self._suspects = self._unaudited = self._overturned = 0
        self._models: dict[str, Record] = defaultdict(Record)

    def add(self, row: Mapping[str, Any]) -> None:
        self.counts[row["outcome"]] += 1
        self._standings[standing_of(row)] += 1
        if row["from_diffs"]:
            self._from_diffs += 1
        self._suspects += bool(row.get("suspicions"))
        self._unaudited += row.get("audit") == "impossible"
        self._overturned += bool(row.get("listed_outcome"))
        if row["reward"] is not None:
            self._similarity[row["outcome"]] += row["similarity"]
            self._reward[row["outcome"]] += row["reward"]
        self._models[row["model_name_or_path"] or "(unnamed)"].add(row)

    def show_models(self, tasks: Sequence[str], *, were_run: bool) -> None:
        """Show each model's results over `tasks`, and its pass@k if the tests were run."""
        stdout.print()
        comparison(compare(self._models, dict.fromkeys(tasks, "")))
        if not were_run:
            return
        for name, record in self._models.items():
            counts = [(record.resolved[task], record.tested[task]) for task in record.rated_tasks(tasks)]
            if len(self._models) == 1:
                pass_rates(counts)
            elif min(record.tested.values(), default=0) > 1:
                pass_rates(counts, f"{name}: ")

    def show(self) -> None:
        rows = [self._row(outcome, [outcome]) for outcome, _ in self.counts.most_common()]
        headers = "outcome", "replies", "share of replies", "similarity", "reward"
        table(headers, [*rows, self._row("all", list(self.counts))])
        if untested := self._standings[Standing.UNTESTED]:
            paragraph(f"Untested replies: {untested:,}. With --run, the tests show which resolve their task.")
        if unscored := self._standings[Standing.UNSCORED]:
            paragraph(f"Unscored replies: {unscored:,}. The data or mendgym failed, so no mean or rate counts them.")
        if self._from_diffs:
            paragraph(
                f"{self._from_diffs:,} were compared from the diffs alone. With --clones they are applied and checked."
            )
        if self._overturned:
            resolved = self.counts[Outcome.RESOLVED]
            paragraph(
                f"Resolved: {resolved:,}. By the listed tests alone, as a benchmark counts: "
                f"{resolved + self._overturned:,}. The others break wider tests, or serve only the tested inputs."
            )
        if self._suspects:
            paragraph(f"Resolved, but worth reading: {self._suspects:,}. The report lists them as suspects.")
        if self._unaudited:
            paragraph(f"Resolved without an audit, since no target test could be falsified: {self._unaudited:,}.")

    def _row(self, label: str, outcomes: list[str]) -> list[str]:
        count = sum(self.counts[outcome] for outcome in outcomes)
        scored = sum(self.counts[outcome] for outcome in outcomes if outcome in self._reward)
        sums = (sum(totals.get(outcome, 0.0) for outcome in outcomes) for totals in (self._similarity, self._reward))
        means = [f"{total / scored:.3f}" if scored else "-" for total in sums]
        return [label, f"{count:,}", f"{count / max(1, self.counts.total()):.1%}", *means]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def rate(found: Json) -> str:
    if found["rate"] is None:
        return "untested" if found["untested"] else "-"
    low, high = found["interval"]
    return f"{found['rate']:.1%} ({low:.0%} to {high:.0%})"


def reward(found: Json, *, with_interval: bool = True) -> str:
    if found["mean_reward"] is None:
        return "-"
    low, high = found["reward_interval"]
    mean = f"{found['mean_reward']:.3f}"
    return f"{mean} ({low:.2f} to {high:.2f})" if with_interval else mean


def cohorts(found: Json) -> list[list[Json]]:
    """A comparison's models, in the sets whose rewards can be ranked together."""
    by_name = {model["model"]: model for model in found["models"]}
    return [[by_name[name] for name in names] for names in found["cohorts"]]


def comparison(found: Json) -> None:
    """Show a comparison's warnings, and a table for each cohort under a caption that says what it counts."""
    for warning in found["warnings"]:
        paragraph(f"warning: {warning}", stderr)
    for number, models in enumerate(cohorts(found)):
        if number > 0:
            stdout.print()
        if number > 0 and models[0]["shared"]:
            paragraph("These rewards come from other tasks, or are of another kind, than those above.")
        if number == 0 and models[0]["tested"]:
            paragraph(_ABOUT_RATES)
        paragraph(_about_rewards(models, names_version=bool(found["warnings"])))
        rows = [_model_row(model) for model in models]
        headers = [header for header in rows[0] if header != "untested" or any(map(_is_partly_tested, models))]
        if all(model["mean_tokens"] is None for model in models):
            headers.remove(_TOKENS)
        table(headers, ([row[header] for header in headers] for row in rows))


def _is_partly_tested(model: Json) -> bool:
    return bool(model["tested"] and model["untested"])


def _model_row(model: Json) -> dict[str, str]:
    row = {
        "model": model["model"],
        "tasks": f"{model['tasks']:,}",
        "unanswered": f"{model['tasks'] - model['answered']:,}",
        "unscored": f"{model['unscored']:,}",
        "untested": f"{model['untested']:,}",
        "reward": reward(model, with_interval=not model["tested"]),
    }
    if model["tested"]:
        row["tasks resolved"] = rate(model)
    return row | {_TOKENS: "" if model["mean_tokens"] is None else f"{model['mean_tokens']:,.0f}"}


def _about_rewards(models: Sequence[Json], *, names_version: bool) -> str:
    first = models[0]
    if not first["shared"]:
        return "No reply to these tasks was scored."
    name = f"Reward (version {first['reward_version']})" if names_version else "Reward"
    mean = f"{name} is the mean over {counted(first['shared'], 'shared task' if len(models) > 1 else 'task')}"
    return f"{mean}." if first["tested"] else f"No tests were run. {mean}, with a 95% interval."


def pass_rates(counts: list[tuple[int, int]], label: str = "") -> None:
    """`counts` has each task's successes and samples."""
    for k, share, low, high in pass_at_k(counts):
        paragraph(
            f"{label}pass@{k}: {share:.1%} of {counted(len(counts), 'task')} (95% interval {low:.1%} to {high:.1%})"
        )


def explain(task_id: str, verdict: Verdict) -> None:
    """Show why one reply got its score."""
    earned = "none" if verdict.reward is None else f"{verdict.reward:.3f}"
    heading = f"{task_id}: {verdict.outcome}, similarity {verdict.similarity:.3f}, reward {earned}"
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
