"""mendgym compare"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from mendgym.cli import display, flags
from mendgym.errors import DataError
from mendgym.runs.comparison import compare
from mendgym.runs.records import read_records
from mendgym.sources.taskfile import load_tasks


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scores", type=Path, metavar="SCORES", nargs="+", help="what `mendgym score` wrote")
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
        for warning in found["warnings"]:
            display.paragraph(f"warning: {warning}", display.stderr)
        print(json.dumps(found))
        return 0
    show(found)
    return 0


def show(found: display.Json, *, by_repository: bool = True) -> None:
    display.comparison(found)
    for models in display.cohorts(found):
        if by_repository and models[0]["shared"] and len(models[0]["repositories"]) > 1:
            print()
            _show_repositories(models)
    for pair in found["pairs"]:
        print()
        _show_pair(pair)


def _show_repositories(models: Sequence[display.Json]) -> None:
    parts = [
        (repo, model["model"], model["repositories"][repo]) for repo in models[0]["repositories"] for model in models
    ]
    if models[0]["tested"]:
        rows = [(repo, name, f"{part['rated']:,}", display.rate(part)) for repo, name, part in parts]
        display.table(("repository", "model", "tasks", "tasks resolved"), rows)
    else:
        rows = [(repo, name, f"{part['shared']:,}", display.reward(part)) for repo, name, part in parts]
        display.table(("repository", "model", "shared tasks", "reward"), rows)


def _show_pair(pair: display.Json) -> None:
    difference, (low, high) = pair["difference"], pair["interval"]
    if pair["measure"] == "reward":
        gap = f"in reward is {difference:+.3f} (95% interval {low:+.3f} to {high:+.3f})"
    else:
        gap = (
            f"in tasks resolved is {100 * difference:+.1f} points (95% interval {100 * low:+.1f} to {100 * high:+.1f})"
        )
    display.paragraph(
        f"{pair['first']} against {pair['second']}, on {display.counted(pair['shared'], 'shared task')}: "
        f"better on {pair['first_better']:,} and worse on {pair['second_better']:,}."
    )
    display.paragraph(f"The difference {gap}. p = {pair['p']:.2g}: {pair['verdict']}.")
