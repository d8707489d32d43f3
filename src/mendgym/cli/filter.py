"""mendgym filter"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

from mendgym.candidates import Candidate
from mendgym.cli import display, flags
from mendgym.cli.agents import add_agent, chosen_agent
from mendgym.cli.grading import add_sandbox, grader_of
from mendgym.cli.harnesses import add_harness, chosen_harness, harness_agent
from mendgym.cli.models import add_model, policy_of, prompt_budget, tasks_at_a_time
from mendgym.cli.validate import sift_and_report
from mendgym.errors import DataError
from mendgym.runs.output import written_rows
from mendgym.runs.sifting import skips_path
from mendgym.solve.filtering import FilterSettings, Sieve, measured_counts
from mendgym.solve.settings import AskingSettings
from mendgym.sources.taskfile import digest_of, load_tasks
from mendgym.task import Task
from mendgym.verdict import REWARD_VERSION

_ASKING = AskingSettings(temperature=0.8, prompt_tokens=8_000)
_MARK = f" reward {REWARD_VERSION}"  # follows a task's hash in `made_from`


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_tasks(parser)
    flags.add_output(parser, required=True)
    flags.add_number(parser, "-k --samples", 8, "replies or episodes for each task", unit="K")
    flags.add_number(parser, "--min-rate", 0.01, "the lowest solve rate to keep")
    flags.add_number(parser, "--max-rate", 0.99, "the highest")
    flags.add_flag(parser, "--run", "solved means that the tests pass")
    flags.add_number(parser, "--threshold", 0.7, "otherwise, this similarity")
    flags.add_workers(parser)
    add_model(parser, _ASKING)
    add_agent(parser)
    add_harness(parser)
    add_sandbox(parser)


def run(options: argparse.Namespace) -> int:
    if options.min_rate > options.max_rate:
        raise DataError("--min-rate is above --max-rate.")
    flags.open_output(options, options.tasks)
    with grader_of(options, max_runs=options.workers) as grader:
        settings = replace(flags.filled(FilterSettings, options), prompt_tokens=prompt_budget(options, _ASKING))
        harness, policy = chosen_harness(options), policy_of(options)
        in_harness = harness_agent(harness, policy, options, settings) if harness else None
        sieve = Sieve(policy, grader, settings, chosen_agent(options), in_harness)
        tasks = load_tasks(options.tasks, clones=options.clones)
        mark = _earlier_mark(options)
        measure = sieve.measure if mark == _MARK else partial(_refuse, options.output)
        candidates = (Candidate(task.id, partial(measure, task), digest_of(task) + mark) for task in tasks)
        sift_and_report(candidates, "tasks", options, tasks_at_a_time(options))
    display.pass_rates(measured_counts(options.output))
    return 0


def _earlier_mark(options: argparse.Namespace) -> str:
    """That of the rows which are being resumed, if there are any."""
    paths = (options.output, skips_path(options.output)) if options.if_exists == "resume" else ()
    rows = (row for path in paths if path.is_file() for _, row, _ in written_rows(path) if row)
    marks = ("".join(str(row.get("made_from") or "").partition(" ")[1:]) for row in rows)
    return next(marks, _MARK)


def _refuse(output: Path, task: Task) -> Task:
    raise DataError(
        f"{output} holds solve rates from another version of the reward, so task {task.id} cannot join them. "
        "It is left as it is. Use another output."
    )
