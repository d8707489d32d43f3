"""The options of every command that runs code."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager

from mendgym.cli.options import amount, positive
from mendgym.errors import DataError
from mendgym.grade.bench import Bench
from mendgym.grade.grader import Grader, bench_of
from mendgym.sandbox.backends import CONTAINERS, SANDBOXES
from mendgym.sandbox.model import Limits, SandboxError
from mendgym.sandbox.pythons import find_python


def add_sandbox(parser: argparse.ArgumentParser) -> None:
    group, default = parser.add_argument_group("sandbox"), Limits()
    group.add_argument("--sandbox", choices=SANDBOXES, default="bubblewrap", help="default %(default)s")
    group.add_argument("--python", default="", metavar="INTERPRETER", help="run the tests with this interpreter")
    group.add_argument("--image", default="", help="the container image, instead of each task's own")
    group.add_argument(
        "--mount", action="append", default=[], metavar="PATH", help="let runs read this path (repeatable)"
    )
    group.add_argument(
        "--timeout",
        type=amount,
        default=default.timeout_s,
        metavar="SECONDS",
        help="for each run (default %(default)s)",
    )
    for name in ("memory_mb", "disk_mb", "processes"):
        group.add_argument(
            f"--{name.replace('_', '-')}",
            type=positive,
            default=getattr(default, name),
            metavar="N",
            help="default %(default)s",
        )


def _limits_of(options: argparse.Namespace) -> Limits:
    try:
        return Limits(
            timeout_s=options.timeout, memory_mb=options.memory_mb, disk_mb=options.disk_mb, processes=options.processes
        )
    except ValueError as error:
        raise DataError(f"{error}.") from error


def python_of(options: argparse.Namespace) -> str:
    """The interpreter's absolute path, after checking that the sandbox options make sense together."""
    if missing := next((path for path in options.mount if not os.path.exists(path)), None):
        raise DataError(f"--mount {missing}: there is no such path.")
    if options.sandbox in CONTAINERS:
        return str(options.python)
    if options.image:
        raise DataError("--image needs --sandbox docker or --sandbox podman.")
    try:
        return find_python(options.python)[0] if options.python else ""
    except SandboxError as error:
        raise DataError(str(error)) from error


def grader_of(options: argparse.Namespace) -> Grader:
    python, limits = python_of(options), _limits_of(options)
    return Grader(sandbox=options.sandbox, python=python, image=options.image, mounts=options.mount, limits=limits)


@contextmanager
def open_bench(options: argparse.Namespace) -> Iterator[Bench]:
    with grader_of(options) as grader:
        yield bench_of(grader)
