"""mendgym validate"""

import argparse
from collections.abc import Iterable
from functools import partial

from mendgym.candidates import Candidate, Skip
from mendgym.cli import flags
from mendgym.cli.grading import add_environments, add_sandbox, checked_tasks, grader_of
from mendgym.cli.yields import Yield, named_if_slow, show_output
from mendgym.runs.sifting import sift
from mendgym.sources.taskfile import digest_of


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_tasks(parser)
    add_validation(parser)


def add_validation(parser: argparse.ArgumentParser) -> None:
    flags.add_output(parser, required=True)
    flags.add_workers(parser)
    parser.add_argument("--limit", type=flags.positive, metavar="N", help="stop after this many tasks")
    flags.add_number(parser, "--repeats", 3, "runs before and after the fix")
    add_environments(parser)
    add_sandbox(parser)


def run(options: argparse.Namespace) -> int:
    flags.open_output(options, options.tasks)
    with grader_of(options) as grader:
        tasks, check = checked_tasks(options, grader.settings), partial(grader.validate, repeats=options.repeats)
        candidates = (Candidate(task.id, partial(named_if_slow, check, task), digest_of(task)) for task in tasks)
        sift_and_report(candidates, "tasks", options, options.workers, options.limit)
    return 0


def sift_and_report(
    candidates: Iterable[Candidate | Skip],
    unit: str,
    options: argparse.Namespace,
    workers: int,
    limit: int | None = None,
) -> None:
    found = Yield()
    found.count(sift(candidates, options.output, options.if_exists, workers=workers, limit=limit), unit)
    found.show(unit)
    show_output(options.output, found.kept)
