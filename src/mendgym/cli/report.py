"""mendgym report"""

import argparse
from contextlib import closing
from pathlib import Path

from mendgym.cli.options import add_clones, add_output, output_path, positive
from mendgym.report.page import render
from mendgym.report.read import read_report
from mendgym.runs.output import whole
from mendgym.runs.taskstore import TaskStore
from mendgym.solve.log import LOG_NAME
from mendgym.sources.taskfile import load_tasks


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="RUN_OR_SCORES", help="what score, solve or train wrote")
    add_output(parser, required=True, resumable=False, shown="FILE.html")
    parser.add_argument("--tasks", metavar="TASKS", help="show the gold patches beside a solver's")
    add_clones(parser)
    parser.add_argument(
        "--max-rows", type=positive, default=30_000, metavar="N", help="of more, show a sample (default %(default)s)"
    )


def run(options: argparse.Namespace) -> int:
    target = output_path(options, str(options.source), str(options.source / LOG_NAME), options.tasks)
    with (
        whole(target, options.if_exists) as path,
        closing(TaskStore(load_tasks(options.tasks, clones=options.clones) if options.tasks else ())) as tasks,
    ):
        path.write_text(render(read_report(options.source, tasks, options.max_rows)), encoding="utf-8")
    print(f"Wrote {target}.")
    return 0
