"""No flag goes without a test, or without a place in the docs."""

import argparse
import ast
import re
import subprocess
import sys
from importlib import import_module

import pytest
from support import ROOT, mendgym

from mendgym.cli import COMMANDS


def spellings_of_flags(parser):
    """Each flag of a command and of its subcommands, such as ["-j", "--workers"]."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subcommand in action.choices.values():
                yield from spellings_of_flags(subcommand)
        elif action.option_strings:
            yield action.option_strings


@pytest.fixture(scope="module")
def commands_by_flag():
    found = {}
    for command in (name for group in COMMANDS.values() for name in group):
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"mendgym.cli.{command}").configure(parser)
        for spellings in spellings_of_flags(parser):
            found.setdefault(tuple(spellings), set()).add(command)
    del found["-h", "--help"]
    return found


def test_every_flag_is_in_a_test(commands_by_flag):
    """It must be a whole string of its own, in a file that also names a command which takes it."""
    untested = dict(commands_by_flag)
    for path in [*ROOT.glob("tests/test_*.py"), *ROOT.glob("tests/*/test_*.py")]:
        code = path.read_text()
        strings = {node.value for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant)}
        words = set(re.findall(r"\w+", code))
        for spellings, commands in commands_by_flag.items():
            if strings.intersection(spellings) and commands & words:
                untested.pop(spellings, None)
    assert untested == {}


def test_the_command_reference_is_what_the_parsers_give_and_has_every_flag(commands_by_flag):
    made = subprocess.run([sys.executable, ROOT / "scripts/command_reference.py"], capture_output=True, text=True)
    assert made.stdout == (ROOT / "docs/commands.md").read_text(), made.stderr or "Make it again, as the script says."
    shown = set(re.findall(r"[\w-]+", made.stdout))
    assert [spellings for spellings in commands_by_flag if not shown.issuperset(spellings)] == []


def test_the_help_groups_the_commands_as_the_manual_does():
    goals = re.findall(r"(?m)^([A-Z][a-z ]+):$", mendgym("--help").stdout)
    chapters = re.findall(r"(?m)^\| \[([\w ]+)\]\(docs/\w+/README.md\)", (ROOT / "README.md").read_text())
    assert goals == chapters == ["Get tasks", "Grade", "Run an agent", "Train", "Scale out"]
