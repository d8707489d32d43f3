"""Options that several commands share."""

import argparse
import inspect
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from mendgym.defaults import DefaultInt
from mendgym.encoding import read_saved_text
from mendgym.errors import DataError
from mendgym.runs.output import Output
from mendgym.sandbox.executor import usable_cores

Record = TypeVar("Record")
Parser = argparse._ActionsContainer  # or a group of one


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, found {text!r}")
    return int(text)


def amount(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number from 0, found {text!r}")
    return value


def add_number(parser: Parser, flags: str, default: float, meaning: str, unit: str = "") -> None:
    """A whole number from 1 or, if the default is a float, any number from 0. A default of 0 means none."""
    read, shown = (amount, unit or "X") if isinstance(default, float) else (positive, unit or "N")
    if default or read is amount:
        meaning = f"{meaning} (default %(default)s)"
    parser.add_argument(*flags.split(), type=read, default=default, metavar=shown, help=meaning)


def add_flag(parser: Parser, flag: str, meaning: str) -> None:
    parser.add_argument(flag, action="store_true", help=meaning)


def add_text(parser: Parser, flag: str, metavar: str, meaning: str, default: str | None = None) -> None:
    parser.add_argument(flag, metavar=metavar, default=default, help=meaning)


def add_run_folder(parser: argparse.ArgumentParser, meaning: str, *, required: bool = True) -> None:
    parser.add_argument("-o", "--output", type=Path, required=required, metavar="RUN", help=meaning)
    parser.set_defaults(how_to_resume="Finished work is kept; a run in the same folder goes on from it.")


def add_list(parser: Parser, flag: str, metavar: str, meaning: str) -> None:
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{meaning} (repeatable)")


def add_tasks(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    meaning = "a JSONL, JSON or Parquet file, or a data set as ORG/NAME[:CONFIG][@SPLIT]"
    parser.add_argument("tasks", metavar="TASKS", nargs=None if required else "?", help=meaning)
    add_clones(parser)


def add_clones(parser: argparse.ArgumentParser) -> None:
    add_list(parser, "--clones", "DIR", "take base files from this clone, or from the clones in this folder")


def add_workers(parser: argparse.ArgumentParser) -> None:
    meaning = "how much to do at a time (default: one for each core, here or with --remote there)"
    flags = "-j", "--workers", "--ray-actors"
    parser.add_argument(
        *flags, type=positive, default=DefaultInt(usable_cores()), metavar="N", dest="workers", help=meaning
    )


def add_evidence(parser: argparse.ArgumentParser) -> None:
    meaning = "scripts: leave out the names that the failing process shows to exist"
    parser.add_argument("--no-evidence", dest="evidence", action="store_false", help=meaning)


def add_output(
    parser: argparse.ArgumentParser, *, required: bool, resumable: bool = True, shown: str = "OUT.jsonl"
) -> None:
    parser.add_argument("-o", "--output", type=Path, required=required, metavar=shown, help="where to write")
    existing = parser.add_mutually_exclusive_group()
    choices = {"overwrite": "replace the output"}
    if resumable:
        choices["resume"] = "go on with an unfinished output"
        parser.set_defaults(how_to_resume="Finished rows are kept; go on with --resume.")
    for name, meaning in choices.items():
        existing.add_argument(f"--{name}", dest="if_exists", action="store_const", const=name, help=meaning)
    parser.set_defaults(if_exists="refuse")


def open_output(options: argparse.Namespace, *inputs: str | None) -> Output:
    return Output(output_path(options, *inputs), options.if_exists)


def output_path(options: argparse.Namespace, *inputs: str | None) -> Path:
    path: Path = options.output
    if path.is_file() and any(name and os.path.exists(name) and path.samefile(name) for name in inputs):
        raise DataError(f"{path} is also an input. Give the output another name.")
    return path


def read_text(name: str) -> str:
    """A file, or standard input for "-", with its line endings as they are."""
    return read_saved_text(os.dup(0) if name == "-" else Path(name))


def filled(kind: Callable[..., Record], options: argparse.Namespace) -> Record:
    """A record whose fields are the options of the same names."""
    return kind(**{name: getattr(options, name) for name in inspect.signature(kind).parameters})
