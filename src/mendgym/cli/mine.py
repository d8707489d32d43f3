"""mendgym mine"""

import argparse
import os
import re
import shlex
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from mendgym.cli import display
from mendgym.cli.options import positive
from mendgym.cli.sandboxing import open_bench, python_of
from mendgym.cli.validate import add_validation, report_fates
from mendgym.errors import DataError
from mendgym.mining.changes import Bounds
from mendgym.mining.github import GitHub
from mendgym.mining.miner import Miner, describe_clone
from mendgym.runs.sifting import Candidate, sift
from mendgym.sources.validate import Skip, validate
from mendgym.task import RUNNERS, Runtime, Task


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repo", type=Path, metavar="REPO", help="a local clone")
    parser.add_argument(
        "--validate", action="store_true", help="run the tests, and keep the tasks whose tests show the fix"
    )
    parser.add_argument("--rev", default="HEAD", help="a branch or a range, such as v1.0..main (default %(default)s)")
    parser.add_argument("--since", metavar="DATE", help="leave out older commits")
    parser.add_argument(
        "--name", metavar="OWNER/NAME", help="the repository's name in task ids (default: from its origin)"
    )
    parser.add_argument("--github", metavar="OWNER/NAME", help="take statements from linked issues; needs GITHUB_TOKEN")
    parser.add_argument(
        "--max-files",
        type=positive,
        default=Bounds().max_files,
        metavar="N",
        help="source files in a fix (default %(default)s)",
    )
    parser.add_argument(
        "--max-lines",
        type=positive,
        default=Bounds().max_lines,
        metavar="N",
        help="changed source lines (default %(default)s)",
    )
    add_validation(parser)
    tests = parser.add_argument_group("tests")
    tests.add_argument(
        "--runner",
        choices=[runner for runner in RUNNERS if runner != "training"],
        default="",
        help="default: pytest, or Django's own runner",
    )
    tests.add_argument(
        "--test-command",
        default="",
        metavar="CMD",
        help="pytest's options, a unittest runner script, or a JUnit command",
    )
    tests.add_argument(
        "--test-report", default="", metavar="GLOB", help="where a JUnit command writes, if it takes no {report}"
    )
    tests.add_argument(
        "--tests",
        action="append",
        default=[],
        metavar="TARGET",
        help="run this instead of the changed test files (repeatable)",
    )


def run(options: argparse.Namespace) -> int:
    clone, name = describe_clone(options.repo)
    if options.rev.startswith("-"):
        raise DataError(f"--rev {options.rev}: expected a branch, a commit or a range.")
    if options.since and not re.fullmatch(r"\d{4}-\d\d-\d\d", options.since):  # git takes anything for some date
        raise DataError(f"--since {options.since}: expected a date such as 2024-01-31.")
    miner = Miner(
        clone=clone,
        repo=options.name or options.github or name,
        revisions=[options.rev, *([f"--since={options.since}T00:00:00Z"] if options.since else [])],
        bounds=Bounds(max_files=options.max_files, max_lines=options.max_lines),
        runtime=_runtime(options),
        needs_tests=options.validate,
    )
    github, one_at_a_time = _github(options.github), threading.Lock()
    with ExitStack() as stack:
        bench = stack.enter_context(open_bench(options)) if options.validate else None

        def check(task: Task) -> Task | Skip:
            checked = validate(task, bench, options.repeats) if bench else task
            if github and isinstance(checked, Task):
                with one_at_a_time:
                    return github.with_linked_issues(checked)
            return checked

        mined = stack.enter_context(closing(miner.mine()))
        fates = sift(
            (found if isinstance(found, Skip) else Candidate(found.id, partial(check, found)) for found in mined),
            options.output,
            options.if_exists,
            workers=options.workers if bench else 1,
            limit=options.limit,
        )
        report_fates(fates, "commits", options)
    return 0


def _runtime(options: argparse.Namespace) -> Runtime:
    python = python_of(options)
    try:
        command = tuple(shlex.split(options.test_command))
        is_junit = options.test_report or "{report}" in options.test_command
        runtime = Runtime(
            runner=options.runner or ("junit" if is_junit else ""), command=command, report=options.test_report
        )
    except ValueError as error:
        raise DataError(f"--test-command: {error}.") from error
    builds = not python and not options.image and runtime.runner != "junit"
    return replace(runtime, targets=tuple(options.tests), python=python, build=builds, image=options.image)


def _github(repo: str | None) -> GitHub | None:
    if not repo:
        return None
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", repo):
        raise DataError(f"--github {repo}: expected OWNER/NAME.")
    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise DataError("--github needs a token in the environment variable GITHUB_TOKEN.")

    def wait(seconds: float) -> None:
        display.stderr.print(f"Waiting {seconds:.0f} s for GitHub.")
        time.sleep(seconds)

    github = GitHub(repo, token, os.environ.get("GITHUB_API_URL") or "https://api.github.com", wait)
    github.check()
    return github
