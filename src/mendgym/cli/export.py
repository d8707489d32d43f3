"""mendgym export"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from mendgym.cli import display, flags
from mendgym.cli.prompt import add_prompt, prompt_settings
from mendgym.episodes.prompts import prompted_tasks
from mendgym.errors import DataError
from mendgym.exports import harbor, parquet, sft, swebench
from mendgym.exports.testbed import UnfitError, tested_plan
from mendgym.formats.digests import slug
from mendgym.runs.output import LOG_NAME, whole, whole_rows
from mendgym.sources.taskfile import load_tasks
from mendgym.task import Task

Made = TypeVar("Made")

_TARGETS = """\
from a task file: verl and hf (Parquet), swe-bench (JSONL) and harbor (a folder); \
from `mendgym score`'s output: predictions; from a solver run: sft, or tokens for a harness's token ids"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="tasks, scores or a solver run")
    parser.add_argument("--to", choices=_EXPORTS, required=True, help=_TARGETS)
    flags.add_output(parser, required=True, resumable=False, shown="OUT")
    flags.add_clones(parser)
    add_prompt(parser)
    flags.add_text(
        parser, "--scores", "FILE", "sft, tokens: go by `score --run` on the predictions, not the solver's tests"
    )


def run(options: argparse.Namespace) -> int:
    print(f"Wrote {_EXPORTS[options.to](options)} to {options.output}.")
    return 0


def _from_run(
    rows_of: Callable[[Path, str | None], Iterable[dict[str, Any]]], noun: str, options: argparse.Namespace
) -> str:
    folder = Path(options.source)
    rows = rows_of(folder, options.scores)
    return f"{_write_rows(options, rows, str(folder / LOG_NAME), options.scores):,} {noun}"


def _predictions(options: argparse.Namespace) -> str:
    return f"{_write_for_harness(options, swebench.predictions(options.source)):,} predictions"


def _swe_bench(options: argparse.Namespace) -> str:
    return f"{_write_for_harness(options, _fitting(options, swebench.task_row)):,} tasks"


def _verl(options: argparse.Namespace) -> str:
    prompted = prompted_tasks(options.source, options.clones, prompt_settings(options))
    rows = (parquet.verl_row(index, *pair) for index, pair in enumerate(display.with_progress(prompted, "tasks")))
    with whole(flags.output_path(options, options.source), options.if_exists) as path:
        return f"{parquet.write_parquet(path, rows):,} tasks"


def _hugging_face(options: argparse.Namespace) -> str:
    rows = map(parquet.shared_row, load_tasks(options.source, clones=options.clones))
    with whole(flags.output_path(options, options.source), options.if_exists) as path:
        types = parquet.column_types(_fitting(options, parquet.shared_row))
        return f"{parquet.write_parquet(path, rows, types):,} tasks"


def _harbor(options: argparse.Namespace) -> str:
    """Only the tasks' own folders are ever replaced."""

    def write(task: Task) -> None:
        tested_plan(task)
        with whole(options.output / slug(task.id), options.if_exists) as folder:
            harbor.write_task(task, folder)

    return f"{sum(1 for _ in _fitting(options, write)):,} tasks"


def _fitting(options: argparse.Namespace, convert: Callable[[Task], Made]) -> Iterator[Made]:
    """Tasks that the format cannot hold are counted and reported."""
    unfit: Counter[str] = Counter()
    count = 0
    for task in display.with_progress(load_tasks(options.source, clones=options.clones), "tasks"):
        try:
            yield convert(task)
            count += 1
        except UnfitError as error:
            unfit[str(error)] += 1
    for reason, skipped in unfit.most_common():
        display.stderr.print(f"Left out {skipped:,}: {reason}.")
    if not count:
        raise DataError(f"{options.source}: no task can be exported to {options.to}.")


def _write_for_harness(options: argparse.Namespace, rows: Iterable[dict[str, Any]]) -> int:
    if options.output.suffix != ".jsonl":
        raise DataError(f"{options.output}: SWE-bench goes by the name, so end it in .jsonl.")
    return _write_rows(options, rows, options.source)


def _write_rows(options: argparse.Namespace, rows: Iterable[dict[str, Any]], *inputs: str | None) -> int:
    with whole_rows(flags.output_path(options, *inputs), options.if_exists) as write:
        return sum(1 for _ in map(write, rows))


_EXPORTS: dict[str, Callable[[argparse.Namespace], str]] = {
    "verl": _verl,
    "hf": _hugging_face,
    "swe-bench": _swe_bench,
    "harbor": _harbor,
    "predictions": _predictions,
    "sft": partial(_from_run, sft.episodes, "episodes"),
    "tokens": partial(_from_run, sft.token_sequences, "sequences"),
}
