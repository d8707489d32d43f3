"""Flags for the commands that run or break training scripts."""

import argparse

from mendgym.cli import flags
from mendgym.drift.announcing import RELEASE_NOTES
from mendgym.drift.lab import MOST_CHANGES, SIDES, Lab
from mendgym.errors import DataError
from mendgym.grade.model import Grading
from mendgym.kinds.script.users import STEPS


def add_side(parser: argparse.ArgumentParser) -> None:
    meaning = "which of the two a drift changes (default %(default)s)"
    parser.add_argument("--side", choices=SIDES, default=SIDES[0], help=meaning)
    meaning = "in one task (default %(default)s)"
    parser.add_argument("--changes", type=int, choices=range(1, MOST_CHANGES + 1), default=1, metavar="N", help=meaning)
    meaning = "with --side library: how much a task tells of its changes (default %(default)s)"
    parser.add_argument("--release-notes", choices=RELEASE_NOTES, default="none", help=meaning)


def lab_of(grader: Grading, options: argparse.Namespace, *, suffix: bool = True) -> Lab:
    if options.release_notes != "none" and options.side != "library":
        raise DataError("--release-notes needs --side library.")
    return Lab(grader, suffix=suffix, side=options.side, changes=options.changes, release_notes=options.release_notes)


def add_max_steps(parser: argparse.ArgumentParser) -> None:
    flags.add_number(parser, "--max-steps", STEPS, "end your script's training after this many optimizer steps")
    parser.epilog = "A script's own arguments go last, after --."
