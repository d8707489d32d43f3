"""mendgym validate"""

import argparse
from collections import Counter
from collections.abc import Iterable
from functools import partial

from mendgym.candidates import Candidate, Skip
from mendgym.cli import display, flags
from mendgym.cli.grading import add_environments, add_sandbox, checked_tasks, grader_of
from mendgym.runs.sifting import sift, skips_path
from mendgym.sources.taskfile import digest_of

_SKIPS_TO_SHOW = 5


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
        candidates = (Candidate(task.id, partial(check, task), digest_of(task)) for task in tasks)
        sift_and_report(candidates, "tasks", options, options.workers, options.limit)
    return 0


def sift_and_report(
    candidates: Iterable[Candidate | Skip],
    unit: str,
    options: argparse.Namespace,
    workers: int,
    limit: int | None = None,
) -> None:
    fates = sift(candidates, options.output, options.if_exists, workers=workers, limit=limit)
    counts: Counter[str] = Counter()
    for fate in display.with_progress(fates, unit):
        counts[fate.reason if isinstance(fate, Skip) else ""] += 1
        # A broken environment fails every task, which should not take the whole run to show.
        if isinstance(fate, Skip) and fate.detail and not fate.is_final:
            display.stderr.print(display.plain(fate.detail))
        elif isinstance(fate, Skip) and fate.detail and counts[fate.reason] == _SKIPS_TO_SHOW > counts[""]:
            display.stderr.print(display.plain(f"Many are skipped as '{fate.reason}'. The last: {fate.detail.strip()}"))
    kept = counts.pop("", 0)
    if counts:
        display.table(("skipped", unit), ((reason, f"{count:,}") for reason, count in counts.most_common()))
    print(f"{options.output} has {kept:,} tasks.")
    skips = skips_path(options.output)
    if skips.is_file() and skips.stat().st_size:
        print(f"{skips} says why each of the others failed its check.")
