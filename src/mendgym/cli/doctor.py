"""mendgym doctor"""

import argparse

from mendgym.cli import display
from mendgym.cli.sandboxing import add_sandbox, open_bench
from mendgym.sandbox.model import Interpreter
from mendgym.sandbox.probes import Prober


def configure(parser: argparse.ArgumentParser) -> None:
    add_sandbox(parser)


def run(options: argparse.Namespace) -> int:
    with open_bench(options) as bench:
        results = dict(Prober(bench.sandbox, Interpreter(bench.python, image=bench.image)).results())
    rows = ((name, "holds" if holds else "DOES NOT HOLD") for name, holds in results.items())
    display.table(("protection", options.sandbox), rows, numeric=False)
    return 0 if all(results.values()) else 1
