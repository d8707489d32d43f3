"""mendgym doctor"""

import argparse
from contextlib import closing

from mendgym.cli import display
from mendgym.cli.grading import add_sandbox, settings_of
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Interpreter
from mendgym.sandbox.protections import Inspector


def configure(parser: argparse.ArgumentParser) -> None:
    add_sandbox(parser)


def run(options: argparse.Namespace) -> int:
    settings = settings_of(options)
    with closing(Executor(settings)) as executor:
        results = dict(Inspector(executor.sandbox, Interpreter(settings.python, image=settings.image)).results())
    rows = ((name, "holds" if holds else "DOES NOT HOLD") for name, holds in results.items())
    display.table(("protection", options.sandbox), rows, numeric=False)
    return 0 if all(results.values()) else 1
