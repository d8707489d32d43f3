"""mendgym report"""

import argparse
from contextlib import closing
from pathlib import Path

from mendgym.cli import flags
from mendgym.report.page import render
from mendgym.report.read import read_report
from mendgym.runs.output import LOG_NAME, whole
from mendgym.sources.taskfile import load_tasks
from mendgym.sources.taskstore import TaskStore


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="RUN_OR_SCORES", help="what score, solve or train wrote")
    flags.add_output(parser, required=True, resumable=False, shown="FILE.html")
    flags.add_text(parser, "--tasks", "TASKS", "show the gold patches beside a solver's")
    flags.add_clones(parser)
    flags.add_number(parser, "--max-rows", 30000, "of more, show a sample")


def run(options: argparse.Namespace) -> int:
    target = flags.output_path(options, str(options.source), str(options.source / LOG_NAME), options.tasks)
    with (
        whole(target, options.if_exists) as path,
        closing(TaskStore(load_tasks(options.tasks, clones=options.clones) if options.tasks else ())) as tasks,
    ):
        path.write_text(render(read_report(options.source, tasks, options.max_rows)), encoding="utf-8")
    print(f"Wrote {target}.")
    return 0
