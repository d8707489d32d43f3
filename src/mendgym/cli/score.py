"""mendgym score"""

import argparse
from collections.abc import Iterable
from contextlib import ExitStack, closing

from mendgym.cli import display, flags
from mendgym.cli.grading import add_reward, grader_of
from mendgym.errors import DataError
from mendgym.runs.scoring import score_replies
from mendgym.sources.replies import Reply, read_replies
from mendgym.sources.taskfile import read_tasks
from mendgym.sources.taskstore import TaskStore
from mendgym.toolchains.matching import check_tables
from mendgym.verdict import Outcome, Verdict


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_tasks(parser)
    parser.add_argument("replies", metavar="REPLIES", nargs="?", help="rows of instance_id, completion or model_patch")
    flags.add_text(parser, "--reply", "FILE", "score this one reply instead, and show why (- for standard input)")
    parser.add_argument("--id", help="the task that --reply answers, if there are several")
    flags.add_flag(parser, "--gold", "score each task's own gold patch instead, to check the tasks")
    flags.add_output(parser, required=False)
    flags.add_workers(parser)
    add_reward(parser)


def run(options: argparse.Namespace) -> int:
    if [bool(options.replies), bool(options.reply), options.gold].count(True) != 1:
        raise DataError("give exactly one of REPLIES, --reply FILE and --gold.")
    grader = grader_of(options)
    problems, summary = display.Problems(), display.ScoreSummary()
    with ExitStack() as stack:
        stack.enter_context(grader)
        inputs = options.tasks, options.replies, options.reply
        output = stack.enter_context(flags.open_output(options, *inputs)) if options.output else None
        tasks = stack.enter_context(
            closing(TaskStore(display.with_progress(read_tasks(options.tasks, options.clones), "tasks")))
        )
        for message in tasks.problems:
            problems.report(message)
        if not len(tasks):
            raise DataError(f"{options.tasks}: no usable task.")
        check_tables(grader.settings.choices, tasks.values())
        rows = score_replies(tasks, _replies(options, tasks), grader, output, options.workers)
        for row in display.with_progress(stack.enter_context(closing(rows)), "scored"):
            summary.add(row)
            if row["reward"] is None:
                problems.report(row["detail"])
    if not summary.counts:
        display.stderr.print(display.plain(f"{options.replies} holds no reply."))
    elif summary.counts.total() == 1:
        display.explain(row["instance_id"], Verdict.from_row(row))
    else:
        summary.show()
    if summary.counts and not options.reply and (len(tasks) > 1 or summary.counts.total() > 1):
        summary.show_models([*tasks], were_run=options.run)
    return 2 if tasks.problems or summary.counts[Outcome.BAD_INPUT] else 1 if summary.counts[Outcome.ERROR] else 0


def _replies(options: argparse.Namespace, tasks: TaskStore) -> Iterable[Reply]:
    if options.gold:
        return (Reply(options.tasks, task_id, tasks[task_id].gold, "gold") for task_id in tasks)
    if not options.reply:
        return read_replies(options.replies)
    if not options.id and len(tasks) > 1:
        raise DataError(f"{options.tasks} has {len(tasks):,} tasks. Say with --id which one the reply answers.")
    return [Reply(options.reply, options.id or next(iter(tasks)), flags.read_text(options.reply))]
