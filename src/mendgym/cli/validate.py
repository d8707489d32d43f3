"""mendgym validate"""

import argparse
from collections import Counter
from collections.abc import Iterable
from functools import partial

from mendgym.cli import display
from mendgym.cli.options import add_cluster, add_output, add_tasks, add_workers, cluster_of, open_output, positive
from mendgym.cli.sandboxing import add_sandbox, grader_of
from mendgym.grade.grader import Grader, bench_of
from mendgym.runs.cluster import spread
from mendgym.runs.sifting import Candidate, Done, sift, skips_path
from mendgym.sources.taskfile import load_tasks
from mendgym.sources.validate import Skip, validate
from mendgym.task import Task

_SKIPS_TO_SHOW = 5


def configure(parser: argparse.ArgumentParser) -> None:
    add_tasks(parser)
    add_cluster(parser)
    add_validation(parser)


def add_validation(parser: argparse.ArgumentParser) -> None:
    add_output(parser, required=True)
    add_workers(parser)
    parser.add_argument("--limit", type=positive, metavar="N", help="stop after this many tasks")
    parser.add_argument(
        "--repeats", type=positive, default=3, metavar="N", help="runs before and after the fix (default %(default)s)"
    )
    add_sandbox(parser)


def run(options: argparse.Namespace) -> int:
    open_output(options, options.tasks)
    with (
        grader_of(options) as grader,
        spread(partial(_validate, grader, options.repeats), options.workers, cluster_of(options)) as (check, workers),
    ):
        tasks = load_tasks(options.tasks, clones=options.clones)
        candidates = (Candidate(task.id, partial(check, task)) for task in tasks)
        fates = sift(candidates, options.output, options.if_exists, workers=workers, limit=options.limit)
        report_fates(fates, "tasks", options)
    return 0


def _validate(grader: Grader, repeats: int, task: Task) -> Task | Skip:
    return validate(task, bench_of(grader), repeats)


def report_fates(fates: Iterable[Task | Done | Skip], unit: str, options: argparse.Namespace) -> None:
    counts: Counter[str] = Counter()
    for fate in display.with_progress(fates, unit):
        counts[fate.reason if isinstance(fate, Skip) else ""] += 1
        # A broken environment fails every task, which should not take the whole run to show.
        if isinstance(fate, Skip) and fate.detail and counts[fate.reason] == _SKIPS_TO_SHOW > counts[""]:
            display.stderr.print(display.plain(f"Many are skipped as '{fate.reason}'. The last: {fate.detail.strip()}"))
    kept = counts.pop("", 0)
    if counts:
        display.table(("skipped", unit), ((reason, f"{count:,}") for reason, count in counts.most_common()))
    print(f"{options.output} has {kept:,} tasks.")
    skips = skips_path(options.output)
    if skips.is_file() and skips.stat().st_size:
        print(f"{skips} says why each of the others failed its check.")
