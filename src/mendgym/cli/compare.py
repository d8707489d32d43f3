"""mendgym compare"""

import argparse
import json
from pathlib import Path
from typing import Any

from mendgym.cli import display, flags
from mendgym.errors import DataError
from mendgym.runs.comparison import compare, read_records
from mendgym.sources.taskfile import load_tasks


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scores", type=Path, metavar="SCORES", nargs="+", help="what `mendgym score --run` wrote")
    flags.add_text(parser, "--tasks", "TASKS", "all the tasks that count (default: those that any model answered)")
    flags.add_flag(parser, "--json", "print all of it as JSON")


def run(options: argparse.Namespace) -> int:
    records, repos = read_records(options.scores)
    if options.tasks:
        answered, repos = repos, {task.id: task.repo for task in load_tasks(options.tasks)}
        if others := answered.keys() - repos.keys():
            display.stderr.print(display.plain(f"Left out: {len(others):,} tasks that are not in {options.tasks}."))
    if not (records and repos):
        raise DataError("there is no score to compare.")
    found = compare(records, repos)
    if options.json:
        print(json.dumps(found))
        return 0
    display.models(found["models"])
    tested = [model for model in found["models"] if model["tested"]]
    if tested and len(tested[0]["repositories"]) > 1:
        print()
        rows = (
            (repo, model["model"], model["repositories"][repo])
            for repo in tested[0]["repositories"]
            for model in tested
        )
        cells = ((repo, name, f"{part['tasks']:,}", display.rate(part)) for repo, name, part in rows)
        display.table(("repository", "model", "tasks", "resolved (95% interval)"), cells)
    for pair in found["pairs"]:
        print(display.plain(f"\n{_told(pair)}"))
    return 0


def _told(pair: dict[str, Any]) -> str:
    first, second, (low, high) = pair["first"], pair["second"], pair["interval"]
    verdict = f"{first if pair['first_better'] > pair['second_better'] else second} is better"
    return (
        f"{first} against {second}, on {pair['shared']:,} shared tasks: better on {pair['first_better']:,} and "
        f"worse on {pair['second_better']:,}.\nThe difference is {100 * pair['difference']:+.1f} points "
        f"(95% interval {100 * low:+.1f} to {100 * high:+.1f}). "
        f"p = {pair['p']:.2g}: {verdict if pair['p'] < 0.05 else 'it may be chance'}."
    )
