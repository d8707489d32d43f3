"""mendgym bundle"""

import argparse
from pathlib import Path

from mendgym.cli import display, flags
from mendgym.cli.grading import add_environments, add_sandbox, checked_tasks, grader_of
from mendgym.errors import DataError
from mendgym.kinds.plan import require_clone
from mendgym.runs.output import Output
from mendgym.shipping.bundle import Bundle
from mendgym.sources.bundled import TASKS_FILE
from mendgym.sources.taskfile import task_to_row


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_tasks(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="where to write")
    flags.add_flag(parser, "--overwrite", f"replace its {TASKS_FILE}")
    add_environments(parser)
    add_sandbox(parser, may_be_remote=False)


def run(options: argparse.Namespace) -> int:
    path = options.output / TASKS_FILE
    if path.resolve() == Path(options.tasks).resolve():
        raise DataError(f"{path} is also the input. Choose another folder.")
    if path.exists() and not options.overwrite:
        raise DataError(f"{path} exists. Pass --overwrite to replace it.")
    unfinished, count = path.with_suffix(".unfinished.jsonl"), 0
    with grader_of(options) as grader, Output(unfinished, "overwrite") as output:
        bundle = Bundle(options.output, grader)
        for task in display.with_progress(checked_tasks(options, grader.settings), "tasks"):
            if not task.runtime.workdir:
                require_clone(task)
            output.write(task_to_row(bundle.add(task)))
            count += 1
        bundle.finish()
    unfinished.rename(path)
    print(
        f"{options.output} holds {display.counted(count, 'task')}. Copy the folder anywhere, and use its {TASKS_FILE}."
    )
    return 0
