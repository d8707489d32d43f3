"""mendgym score"""

import argparse
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from mendgym.cli import display
from mendgym.cli.options import add_output, add_tasks, add_workers, amount, open_output, read_text
from mendgym.cli.sandboxing import add_sandbox, grader_of
from mendgym.errors import DataError
from mendgym.grade.baselines import BASELINES, score_baseline
from mendgym.grade.gold import prepare_gold
from mendgym.grade.grader import Grader
from mendgym.grade.judgement import RULES
from mendgym.grade.score import refused, score
from mendgym.grade.shaping import Shaping
from mendgym.patch.model import PatchError, Refusal
from mendgym.runs.scoring import Job, score_replies
from mendgym.runs.taskstore import TaskStore, unpack
from mendgym.sources.replies import Reply, read_replies
from mendgym.sources.taskfile import read_tasks
from mendgym.task import Task
from mendgym.verdict import Outcome, Verdict


def configure(parser: argparse.ArgumentParser) -> None:
    add_tasks(parser)
    parser.add_argument(
        "replies", metavar="REPLIES", nargs="?", help="rows with instance_id, and completion or model_patch"
    )
    parser.add_argument(
        "--reply", metavar="FILE", help="score this one reply instead, and show why (- for standard input)"
    )
    parser.add_argument("--id", help="the task that --reply answers, if there are several")
    parser.add_argument(
        "--gold", action="store_true", help="score each task's own gold patch instead, to check the tasks"
    )
    add_output(parser, required=False)
    add_workers(parser)
    parser.add_argument("--run", action="store_true", help="also run each task's tests, in a sandbox")
    parser.add_argument("--rules", choices=RULES, default="strict", help="what counts as a pass (default %(default)s)")
    add_sandbox(parser)
    reward = parser.add_argument_group("reward")
    default = Shaping()
    for name, meaning in (
        ("power", "raise the similarity to this power"),
        ("exact_bonus", "add this for a similarity of exactly 1"),
        ("format_penalty", "what an unusable reply costs"),
        ("repair_cost", "what each repair costs"),
    ):
        flag = "--" + name.replace("_", "-")
        reward.add_argument(
            flag, type=amount, default=getattr(default, name), metavar="X", help=f"{meaning} (default %(default)s)"
        )
    reward.add_argument("--strict", action="store_true", help="refuse a patch that needs any repair")
    reward.add_argument("--baseline", choices=BASELINES, help="use a published formula instead of ours")


@dataclass(frozen=True)
class _Judge:
    shaping: Shaping
    strict: bool
    baseline: str | None
    grader: Grader | None

    def __call__(self, task: Task, reply: Reply) -> Verdict:
        if self.baseline:
            return score_baseline(self.baseline, task, reply.text)
        if reply.cut_off:
            prepare_gold(task)  # a fault of the task comes first
            return refused(PatchError(Refusal.TRUNCATED, "The reply hit the token limit."), self.shaping)
        if self.grader:
            return self.grader.grade(task, reply.text)
        return score(task, reply.text, shaping=self.shaping, strict=self.strict)


def run(options: argparse.Namespace) -> int:
    if [bool(options.replies), bool(options.reply), options.gold].count(True) != 1:
        raise DataError("give exactly one of REPLIES, --reply FILE and --gold.")
    judge = _judge(options)
    problems, summary = display.Problems(), display.ScoreSummary()
    with ExitStack() as stack:
        if judge.grader:
            stack.enter_context(judge.grader)
        inputs = options.tasks, options.replies, options.reply
        output = stack.enter_context(open_output(options, *inputs)) if options.output else None
        tasks = stack.enter_context(
            closing(TaskStore(display.with_progress(read_tasks(options.tasks, options.clones), "tasks")))
        )
        for message in tasks.problems:
            problems.report(message)
        if not len(tasks):
            raise DataError(f"{options.tasks}: no usable task.")
        rows = score_replies(
            tasks, _replies(options, tasks), Job(judge, repr(judge), options.workers, options.run), output
        )
        for row in display.with_progress(rows, "scored"):
            summary.add(row)
            if row["reward"] is None:
                problems.report(row["detail"])
    if summary.counts.total() == 1:
        display.explain(row["instance_id"], Verdict.from_row(row))
    else:
        summary.show()
        if options.run:
            summary.show_pass_rates()
    return 2 if tasks.problems or summary.counts[Outcome.BAD_INPUT] else 1 if summary.counts[Outcome.ERROR] else 0


def _judge(options: argparse.Namespace) -> _Judge:
    try:
        shaping = Shaping(
            power=options.power,
            exact_bonus=options.exact_bonus,
            format_penalty=options.format_penalty,
            repair_cost=options.repair_cost,
        )
    except ValueError as error:
        raise DataError(f"{error}.") from error
    if options.baseline and (shaping != Shaping() or options.strict or options.run):
        raise DataError("--baseline gives a published formula as it is, and takes no other reward option.")
    grader = replace(grader_of(options), rules=options.rules, shaping=shaping, strict=options.strict)
    return _Judge(shaping, options.strict, options.baseline, grader if options.run else None)


def _replies(options: argparse.Namespace, tasks: TaskStore) -> Iterable[Reply]:
    if options.gold:
        return (Reply(options.tasks, task_id, unpack(tasks.packed(task_id)).gold, "gold") for task_id in tasks)
    if not options.reply:
        return read_replies(options.replies)
    if not options.id and len(tasks) > 1:
        raise DataError(f"{options.tasks} has {len(tasks):,} tasks. Say with --id which one the reply answers.")
    return [Reply(options.reply, options.id or next(iter(tasks)), read_text(options.reply))]
