"""mendgym report"""

import argparse
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from mendgym.cli import flags
from mendgym.report.page import render
from mendgym.report.read import merged, read_report
from mendgym.runs.comparison import compare, scale_warnings
from mendgym.runs.output import LOG_NAME, whole
from mendgym.runs.records import read_records
from mendgym.sources.taskfile import load_tasks
from mendgym.sources.taskstore import TaskStore


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", type=Path, nargs="+", metavar="RUN_OR_SCORES", help="what score, solve or train wrote"
    )
    flags.add_output(parser, required=True, resumable=False, shown="FILE.html")
    flags.add_text(
        parser, "--tasks", "TASKS", "the gold patches for a solver's run, and all the tasks for a comparison"
    )
    flags.add_clones(parser)
    flags.add_number(parser, "--max-rows", 30000, "of more, show a sample")


def run(options: argparse.Namespace) -> int:
    target = flags.output_path(
        options, *(str(source / name) for source in options.sources for name in ("", LOG_NAME)), options.tasks
    )
    with (
        whole(target, options.if_exists) as path,
        closing(TaskStore(load_tasks(options.tasks, clones=options.clones) if options.tasks else ())) as tasks,
    ):
        share = max(1, options.max_rows // len(options.sources))
        reports = [read_report(source, tasks, share) for source in options.sources]
        scores = [source for source, report in zip(options.sources, reports, strict=True) if report.kind == "score"]
        records, repos = read_records(scores)
        repos = {name: tasks[name].repo for name in tasks} or repos
        # In one file, models with a single reply each are labels on examples rather than rivals.
        are_rivals = len(scores) > 1 or (len(records) > 1 and all(len(one.answered) > 1 for one in records.values()))
        comparison = compare(records, repos) if are_rivals and repos else None
        report = replace(merged(reports), comparison=comparison, warnings=scale_warnings(records))
        path.write_text(render(report), encoding="utf-8")
    print(f"Wrote {target}.")
    return 0
