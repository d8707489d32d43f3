"""mendgym prompt"""

import argparse
from dataclasses import replace

from mendgym.cli import display, flags
from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.prompts import prompt_for
from mendgym.errors import DataError
from mendgym.formats.versions import PROMPT
from mendgym.runs.output import whole_rows
from mendgym.sources.taskfile import load_tasks


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_tasks(parser)
    flags.add_output(parser, required=True, resumable=False)
    add_prompt(parser)
    flags.add_flag(parser, "--hint", "drift tasks: name the category")


def add_prompt(parser: argparse.ArgumentParser) -> None:
    flags.add_number(parser, "--max-tokens", 8000, "of a prompt, estimated")
    flags.add_flag(parser, "--compact", "drift tasks: only the lines around the failure")
    flags.add_flag(parser, "--oracle", "repository tasks: only the functions that the gold patch changes")
    flags.add_evidence(parser)


def prompt_settings(options: argparse.Namespace) -> EpisodeSettings:
    return EpisodeSettings(
        prompt_tokens=options.max_tokens, compact=options.compact, oracle=options.oracle, evidence=options.evidence
    )


def run(options: argparse.Namespace) -> int:
    count = without_files = 0
    settings = replace(prompt_settings(options), hint=options.hint)
    with whole_rows(flags.output_path(options, options.tasks), options.if_exists) as write:
        for task in display.with_progress(load_tasks(options.tasks, clones=options.clones), "prompts"):
            try:
                prompt = prompt_for(task, settings)
            except ValueError as error:
                raise DataError(f"--max-tokens: {error}.") from error
            write(PROMPT.stamp({"instance_id": task.id, "prompt": prompt}))
            count += 1
            if not (task.files or task.clone):
                without_files += 1
    print(f"Wrote {count:,} prompts to {options.output}.")
    if without_files:
        print(f"{without_files:,} show no file, because their rows have none. Pass --clones to take them from git.")
    return 0
