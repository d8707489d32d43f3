"""mendgym doctor"""

import argparse
from collections.abc import Mapping
from contextlib import closing

from mendgym.cli import display
from mendgym.cli.grading import add_sandbox, settings_of
from mendgym.sandbox.backends import SANDBOXES
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Interpreter, SandboxError
from mendgym.sandbox.protections import Inspector


def configure(parser: argparse.ArgumentParser) -> None:
    add_sandbox(parser, may_be_remote=False)


def run(options: argparse.Namespace) -> int:
    settings = settings_of(options)
    with closing(Executor(settings)) as executor:
        try:
            results = dict(Inspector(executor.sandbox, Interpreter(settings.python, image=settings.image)).results())
        except SandboxError as error:
            failures = executor.passed_over
            if len(failures) < len(settings.candidates):
                failures = failures | {executor.name: str(error)}
            raise SandboxError(f"No code can be run here.\n\n{_explained(failures)}") from error
        drawbacks = executor.sandbox.drawbacks
    if executor.passed_over:
        display.paragraph(f"{_explained(executor.passed_over)}\n")
    display.paragraph(f"Runs use {executor.name}. {drawbacks}".strip() + "\n")
    rows = ((name, "holds" if holds else "DOES NOT HOLD") for name, holds in results.items())
    display.table(("protection", executor.name), rows, numeric=False)
    return 0 if all(results.values()) else 1


def _explained(failures: Mapping[str, str]) -> str:
    def explain(name: str) -> str:
        why = failures[name].partition("\nRun `mendgym doctor`")[0].strip().rpartition("\n")[2]
        needs = SANDBOXES[name].needs
        return f"{name} does not work. {why}" + (f"\nTo have it, ask your administrator for {needs}." if needs else "")

    return "\n\n".join(map(explain, failures))
