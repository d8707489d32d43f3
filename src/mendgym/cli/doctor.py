"""mendgym doctor"""

import argparse

from mendgym.cli import display
from mendgym.cli.grading import add_sandbox, grader_of
from mendgym.sandbox.model import Interpreter
from mendgym.sandbox.protections import Inspector


def configure(parser: argparse.ArgumentParser) -> None:
    add_sandbox(parser)


def run(options: argparse.Namespace) -> int:
    with grader_of(options) as grader:
        results = dict(Inspector(grader.executor.sandbox, Interpreter(grader.python, image=grader.image)).results())
    rows = ((name, "holds" if holds else "DOES NOT HOLD") for name, holds in results.items())
    display.table(("protection", options.sandbox), rows, numeric=False)
    return 0 if all(results.values()) else 1
