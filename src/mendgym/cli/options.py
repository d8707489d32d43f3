"""Options that several commands share."""

import argparse
import math
import os
import sys
from pathlib import Path

from mendgym.errors import DataError
from mendgym.runs.cluster import Cluster
from mendgym.runs.output import Output
from mendgym.runs.pool import usable_cores
from mendgym.trees.folder import read_saved_text, saved_text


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


def add_tasks(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    meaning = "a JSONL, JSON or Parquet file, or a data set as ORG/NAME[:CONFIG][@SPLIT]"
    parser.add_argument("tasks", metavar="TASKS", nargs=None if required else "?", help=meaning)
    add_clones(parser)


def add_clones(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--clones", action="append", default=[], metavar="DIR",
        help="take base files from this clone, or from the clones in this folder (repeatable)",
    )  # fmt: skip


def add_workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-j", "--workers", type=positive, default=usable_cores(), metavar="N", help="default: all cores"
    )


def add_cluster(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ray", metavar="ADDRESS", help="do the work on this Ray cluster, instead of with -j")
    parser.add_argument("--ray-actors", type=positive, default=0, metavar="N", help="default: one for each of its CPUs")


def cluster_of(options: argparse.Namespace) -> Cluster | None:
    if options.ray is None and options.ray_actors:
        raise DataError("--ray-actors needs --ray.")
    return None if options.ray is None else Cluster(options.ray, options.ray_actors)


def add_prompt(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-tokens", type=positive, default=8_000, metavar="N", help="of a prompt, estimated (default %(default)s)"
    )
    parser.add_argument("--compact", action="store_true", help="drift tasks: only the lines around the failure")


def add_output(
    parser: argparse.ArgumentParser, *, required: bool, resumable: bool = True, shown: str = "OUT.jsonl"
) -> None:
    parser.add_argument("-o", "--output", type=Path, required=required, metavar=shown)
    existing = parser.add_mutually_exclusive_group()
    if resumable:
        existing.add_argument(
            "--resume", dest="if_exists", action="store_const", const="resume", help="go on with an unfinished output"
        )
    existing.add_argument(
        "--overwrite", dest="if_exists", action="store_const", const="overwrite", help="replace the output"
    )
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
    return saved_text(sys.stdin.buffer.read()) if name == "-" else read_saved_text(Path(name))
