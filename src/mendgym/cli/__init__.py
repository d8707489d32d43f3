"""The command line. Each command's module has `configure(parser)` and `run(options) -> exit status`."""

import argparse
import io
import os
import sys
import threading
from collections.abc import Container, Sequence
from importlib import import_module

from mendgym import __version__
from mendgym.errors import DataError, MendgymError, MissingExtraError, ResumableError

# By what a user wants to do. The manual has a chapter for each group.
COMMANDS = {
    "Get tasks": {
        "inject": "write bugs into repositories whose tests pass, and keep those that the tests notice",
        "mine": "make tasks from a git repository's history",
        "drift": "make tasks by breaking training scripts as library releases do",
        "validate": "keep the tasks whose tests fail before the gold patch and pass after it",
        "statements": "flag statements that hide what the tests need or give the fix away, and mend them",
        "stats": "describe task files, and find what they share",
        "split": "split a task file by repository, function or date",
        "examples": "copy the example tasks, replies and training recipes to a folder",
    },
    "Grade": {
        "score": "give each model reply a reward",
        "compare": "say which model resolves more, from files of scores",
        "report": "show scores, a solver run or a training run in one HTML file",
        "apply": "apply a model's reply to a folder",
        "collect": "give tasks the patches that resolved them, as further references for similarity",
    },
    "Run an agent": {
        "solve": "repair each task of a file, a checkout or a crashing script, with a model or a harness",
        "filter": "keep the tasks that a model solves some of the time",
        "prompt": "write the repair prompt for each task",
    },
    "Train": {
        "train": "train a repair agent with GRPO, on your repositories or tasks, alone or in self-play",
        "export": "write tasks, predictions or SFT data in another tool's format",
    },
    "Scale out": {
        "doctor": "report which protections the sandbox gives on this host",
        "serve": "grade for other machines, and offer episodes and scores to OpenEnv clients",
        "bundle": "put tasks in a folder with all that they need, for machines without a network",
        "cache": "show what is stored for running tests, or prune it",
    },
}
_RUN_SCRIPTS = ("solve", "drift")  # after a script, what follows -- is for it


def run_program() -> None:
    status = main()
    if status and threading.active_count() > 1:  # or Python would wait for a request that may take minutes
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def make_parser(configured: Container[str]) -> argparse.ArgumentParser:
    """Only the `configured` commands get their options, so that the one that runs pays for no other's imports."""
    listing = (
        "\n".join([f"{goal}:", *(f"  {name:12}{summary}" for name, summary in group.items())])
        for goal, group in COMMANDS.items()
    )
    parser = argparse.ArgumentParser(
        prog="mendgym",
        description="\n\n".join(["Train and run models that repair code with patches.", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"mendgym {__version__}")
    parser.set_defaults(script_arguments=[], how_to_resume="")
    commands = parser.add_subparsers(
        metavar="COMMAND", required=True, help="one of those above; each has its own --help"
    )
    for name, summary in (command for group in COMMANDS.values() for command in group.items()):
        command = commands.add_parser(name, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False)
        if name in configured:
            module = import_module(f"mendgym.cli.{name}")
            module.configure(command)
            command.set_defaults(command=module.run, command_name=command.prog)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 the work itself failed, 2 bad usage or input."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    parser = make_parser(arguments[:1])
    own = arguments.index("--") if "--" in arguments and arguments[0] in _RUN_SCRIPTS else len(arguments)
    if any(word.lower().endswith(".py") for word in arguments[:own]):
        parser.set_defaults(script_arguments=arguments[own + 1 :])
        del arguments[own:]
    options, unknown = parser.parse_known_args(arguments)
    if unknown:
        parser.exit(2, f"mendgym: unrecognized arguments: {' '.join(unknown)}. See `{options.command_name} --help`.\n")
    import_module("mendgym.cli.display").show_notices()
    try:
        return int(options.command(options))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except ResumableError as error:
        print(f"mendgym: {error} {options.how_to_resume}".rstrip(), file=sys.stderr)
        return 1
    except (MendgymError, OSError) as error:
        print(f"mendgym: {error}", file=sys.stderr)
        return 2 if isinstance(error, DataError | MissingExtraError) else 1
    except KeyboardInterrupt:
        print(f"mendgym: interrupted. {options.how_to_resume}".rstrip(), file=sys.stderr)
        return 130
