"""mendgym filter"""

import argparse
from dataclasses import replace
from functools import partial

from mendgym.cli import display, flags
from mendgym.cli.agents import add_agent, chosen_agent
from mendgym.cli.grading import add_sandbox, grader_of
from mendgym.cli.models import add_model, policy_of, prompt_budget, tasks_at_a_time
from mendgym.cli.validate import sift_and_report
from mendgym.errors import DataError
from mendgym.solve.filtering import FilterSettings, Sieve, measured_counts
from mendgym.solve.settings import AskingSettings
from mendgym.sources.candidates import Candidate
from mendgym.sources.taskfile import digest_of, load_tasks

_ASKING = AskingSettings(temperature=0.8, prompt_tokens=8_000)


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
    add_sandbox(parser)


def run(options: argparse.Namespace) -> int:
    if options.min_rate > options.max_rate:
        raise DataError("--min-rate is above --max-rate.")
    flags.open_output(options, options.tasks)
    with grader_of(options) as grader:
        settings = replace(flags.filled(FilterSettings, options), prompt_tokens=prompt_budget(options, _ASKING))
        sieve = Sieve(policy_of(options), grader, settings, chosen_agent(options))
        tasks = load_tasks(options.tasks, clones=options.clones)
        candidates = (Candidate(task.id, partial(sieve.measure, task), digest_of(task)) for task in tasks)
        sift_and_report(candidates, "tasks", options, tasks_at_a_time(options, grader))
    display.pass_rates(measured_counts(options.output))
    return 0
