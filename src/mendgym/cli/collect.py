"""mendgym collect"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterable

from mendgym.cli import display, flags
from mendgym.runs.output import whole_rows
from mendgym.runs.scoring import read_scores
from mendgym.similarity.passing import with_passing
from mendgym.sources.taskfile import load_tasks, task_to_row
from mendgym.verdict import Outcome


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_tasks(parser)
    parser.add_argument("scores", metavar="SCORES", nargs="+", help="what `mendgym score --run` wrote")
    flags.add_output(parser, required=True, resumable=False)
    flags.add_number(parser, "--max-patches", 8, "for each task; scoring compares a reply with every one")


def run(options: argparse.Namespace) -> int:
    path = flags.output_path(options, options.tasks, *options.scores)
    patches, left_out = _passing(options.scores)
    counts = []
    with whole_rows(path, options.if_exists) as write:
        for task in display.with_progress(load_tasks(options.tasks, clones=options.clones), "tasks"):
            richer = with_passing(task, patches.pop(task.id), options.max_patches) if task.id in patches else task
            write(task_to_row(richer))
            counts.append(len(richer.passing_patches))
    left_out[f"their task is not in {options.tasks}"] = sum(map(len, patches.values()))
    print(f"{path}: {sum(map(bool, counts)):,} of {len(counts):,} tasks carry passing patches, {sum(counts):,} in all.")
    for reason, count in (+left_out).items():
        print(f"Left out, since {reason}: {count:,}.")
    return 0


def _passing(paths: Iterable[str]) -> tuple[dict[str, list[str]], Counter[str]]:
    """The resolved patches by task, and how many were not trusted, by reason."""
    patches: dict[str, list[str]] = defaultdict(list)
    left_out: Counter[str] = Counter()
    for score in (score for path in paths for score in read_scores(path)):
        verdict = score.verdict
        if verdict.outcome is Outcome.SCORED:
            left_out["they were scored without --run"] += 1
        elif verdict.outcome is not Outcome.RESOLVED:
            continue
        elif verdict.reward_version < 2:
            left_out["an older mendgym passed them without an audit"] += 1
        elif verdict.suspicions:
            left_out["they are suspects"] += 1
        else:
            patches[score.task_id].append(verdict.patch)
    return patches, left_out
