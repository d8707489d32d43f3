"""mendgym statements"""

import argparse
from collections import Counter
from dataclasses import replace
from functools import partial

from mendgym.candidates import Candidate, Skip
from mendgym.cli import flags
from mendgym.cli.grading import add_environments, add_sandbox, checked_tasks, grader_of
from mendgym.cli.models import add_model, policy_of, tasks_at_a_time
from mendgym.cli.validate import sift_and_report
from mendgym.errors import DataError
from mendgym.kinds.plan import require_clone
from mendgym.mining.statements import flagged
from mendgym.policy.model import PromptError
from mendgym.solve.reporting import as_a_report
from mendgym.solve.settings import AskingSettings
from mendgym.sources.taskfile import digest_of
from mendgym.task import Task

_ASKING = AskingSettings(temperature=0.7, reply_tokens=2_048)
_FLAGS = ("needs_interface", "spells_out_fix", "rewrite_failed")


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_tasks(parser)
    flags.add_output(parser, required=True)
    flags.add_flag(parser, "--rewrite", "have a model write each as a bug report, from the failing tests' output")
    flags.add_flag(parser, "--add-interface", "append the names, signatures and messages that the hidden tests need")
    flags.add_flag(parser, "--drop-flagged", "leave out the tasks that are still flagged after that")
    flags.add_workers(parser)
    add_model(parser, _ASKING)
    add_environments(parser)
    add_sandbox(parser)


def run(options: argparse.Namespace) -> int:
    flags.open_output(options, options.tasks)
    options.prompt_tokens, options.samples = options.prompt_tokens or _ASKING.prompt_tokens, 1
    policy, settings = policy_of(options) if options.rewrite else None, flags.filled(AskingSettings, options)

    def reviewed(task: Task) -> Task | Skip:
        require_clone(task)  # without it, every name of the project would look new
        try:
            task = as_a_report(task, policy, grader, settings) if policy else task
        except (DataError, PromptError) as error:
            task = replace(task, extra={**task.extra, "rewrite_failed": str(error)})
        task = flagged(task, add_interface=options.add_interface)
        found = [flag for flag in _FLAGS if task.extra.get(flag)]
        counts.update(found)
        return Skip(found[0].replace("_", " ")) if found and options.drop_flagged else task

    counts: Counter[str] = Counter()
    with grader_of(options, max_runs=options.workers) as grader:
        tasks = checked_tasks(options, grader.settings)
        candidates = (Candidate(task.id, partial(reviewed, task), digest_of(task)) for task in tasks)
        sift_and_report(candidates, "tasks", options, tasks_at_a_time(options))
    print(f"Flagged in this run: {', '.join(f'{counts[flag]:,} {flag}' for flag in _FLAGS)}.")
    return 0
