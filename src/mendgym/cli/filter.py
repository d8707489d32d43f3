"""mendgym filter"""

import argparse
from dataclasses import replace
from functools import partial

from mendgym.cli import display
from mendgym.cli.models import add_model, policy_of
from mendgym.cli.options import add_output, add_tasks, add_workers, amount, open_output, positive
from mendgym.cli.sandboxing import add_sandbox, grader_of
from mendgym.cli.validate import report_fates
from mendgym.errors import DataError, MendgymError
from mendgym.grade.score import score
from mendgym.policy.model import Completion, ContextOverflowError, Policy, Sampling
from mendgym.runs.prompts import prompt_for
from mendgym.runs.sifting import Candidate, sift, skips_path
from mendgym.sources.rows import read_rows
from mendgym.sources.taskfile import load_tasks
from mendgym.sources.validate import Skip
from mendgym.task import Task
from mendgym.verdict import Outcome


def configure(parser: argparse.ArgumentParser) -> None:
    shown = "default %(default)s"
    add_tasks(parser)
    add_output(parser, required=True)
    parser.add_argument(
        "-k", "--samples", type=positive, default=8, metavar="K", help=f"replies to each task ({shown})"
    )
    parser.add_argument(
        "--min-rate", type=amount, default=0.01, metavar="X", help=f"the lowest solve rate to keep ({shown})"
    )
    parser.add_argument("--max-rate", type=amount, default=0.99, metavar="X", help=f"the highest ({shown})")
    parser.add_argument("--run", action="store_true", help="solved means that the tests pass")
    parser.add_argument(
        "--threshold", type=amount, default=0.7, metavar="X", help=f"otherwise, this similarity ({shown})"
    )
    add_workers(parser)
    add_model(parser, temperature=0.8, reply_tokens=4_096, prompt_tokens=8_000)
    add_sandbox(parser)


def run(options: argparse.Namespace) -> int:
    if options.min_rate > options.max_rate:
        raise DataError("--min-rate is above --max-rate.")
    open_output(options, options.tasks)
    policy = policy_of(options)
    with grader_of(options) as grader:

        def solves(task: Task, completion: Completion) -> bool:
            verdict = grader.grade(task, completion.text) if options.run else score(task, completion.text)
            if verdict.reward is None:
                raise MendgymError(verdict.detail)
            is_right = verdict.outcome is Outcome.RESOLVED if options.run else verdict.similarity >= options.threshold
            return is_right and not completion.cut_off

        def measure(task: Task) -> Task | Skip:
            try:
                completions = _sample(policy, task, options)
                solved = sum(solves(task, completion) for completion in completions)
            except (ContextOverflowError, DataError, ValueError) as error:
                return Skip("cannot be measured", str(error))
            rate = solved / options.samples
            if options.min_rate <= rate <= options.max_rate:
                return replace(
                    task,
                    extra={
                        **task.extra,
                        "solve_rate": rate,
                        "solve_samples": options.samples,
                        "solved_by": policy.name,
                    },
                )
            return Skip(
                "solved too rarely" if rate < options.min_rate else "solved too often", f"{solved}/{options.samples}"
            )

        candidates = (
            Candidate(task.id, partial(measure, task)) for task in load_tasks(options.tasks, clones=options.clones)
        )
        report_fates(sift(candidates, options.output, options.if_exists, workers=options.workers), "tasks", options)
    display.pass_rates(_counts(options))
    return 0


def _sample(policy: Policy, task: Task, options: argparse.Namespace) -> list[Completion]:
    prompt = prompt_for(task, options.prompt_tokens)
    found: list[Completion] = []
    while (wanted := options.samples - len(found)) > 0:
        sampling = Sampling(
            temperature=options.temperature,
            max_tokens=options.reply_tokens,
            n=wanted,
            seed=options.seed * 10_000 + wanted,
        )
        found += policy.complete([{"role": "user", "content": prompt}], sampling).completions
    return found


def _counts(options: argparse.Namespace) -> list[tuple[int, int]]:
    """From the files, so that a resumed run reports on every task."""
    kept = (row.values for row in read_rows(options.output))
    counts = [(round(row["solve_rate"] * row["solve_samples"]), row["solve_samples"]) for row in kept]
    skips = skips_path(options.output)
    rates = (
        row.values["detail"].split("/")
        for row in (read_rows(skips) if skips.exists() else ())
        if row.values["reason"].startswith("solved")
    )
    return counts + [(int(solved), int(samples)) for solved, samples in rates]
