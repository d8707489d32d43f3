"""mendgym prompt"""

import argparse

from mendgym.cli import display
from mendgym.cli.options import add_output, add_prompt, add_tasks, output_path
from mendgym.errors import DataError
from mendgym.runs.output import whole_rows
from mendgym.runs.prompts import prompt_for
from mendgym.sources.taskfile import load_tasks

FORMAT_VERSION = 1


def configure(parser: argparse.ArgumentParser) -> None:
    add_tasks(parser)
    add_output(parser, required=True, resumable=False)
    add_prompt(parser)
    parser.add_argument("--hint", action="store_true", help="drift tasks: name the category")


def run(options: argparse.Namespace) -> int:
    count = without_files = 0
    with whole_rows(output_path(options, options.tasks), options.if_exists) as write:
        for task in display.with_progress(load_tasks(options.tasks, clones=options.clones), "prompts"):
            try:
                prompt = prompt_for(task, options.max_tokens, compact=options.compact, hint=options.hint)
            except ValueError as error:
                raise DataError(f"--max-tokens: {error}.") from error
            write({"mendgym_prompt": FORMAT_VERSION, "instance_id": task.id, "prompt": prompt})
            count += 1
            without_files += not (task.files or task.clone)
    print(f"Wrote {count:,} prompts to {options.output}.")
    if without_files:
        print(f"{without_files:,} show no file, because their rows have none. Pass --clones to take them from git.")
    return 0
