"""mendgym mine"""

import argparse
import os
import re
import shlex
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from mendgym.candidates import Candidate, Skip
from mendgym.cli import display, flags
from mendgym.cli.grading import grader_of
from mendgym.cli.validate import add_validation, sift_and_report
from mendgym.errors import DataError
from mendgym.kinds import TEST_RUNNERS
from mendgym.mining.changes import Bounds
from mendgym.mining.github import GitHub
from mendgym.mining.miner import Miner, describe_clone
from mendgym.mining.statements import quickly_flagged, spells_out_fix
from mendgym.task import Runtime, Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.matching import check_names
from mendgym.toolchains.model import Project


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repo", type=Path, metavar="REPO", help="a local clone")
    flags.add_flag(parser, "--validate", "run the tests, and keep the tasks whose tests show the fix")
    parser.add_argument("--rev", default="HEAD", help="a branch or a range, such as v1.0..main (default %(default)s)")
    flags.add_text(parser, "--since", "DATE", "leave out older commits")
    flags.add_text(parser, "--name", "OWNER/NAME", "the repository's name in task ids (default: from its origin)")
    flags.add_text(parser, "--github", "OWNER/NAME", "take statements from linked issues; needs GITHUB_TOKEN")
    flags.add_number(parser, "--max-files", Bounds().max_files, "source files in a fix")
    flags.add_number(parser, "--max-lines", Bounds().max_lines, "changed source lines")
    flags.add_number(parser, "--max-candidates", 0, "stop after trying this many commits that could be tasks")
    add_validation(parser)
    add_tests(parser, "the changed test files")


def add_tests(parser: argparse.ArgumentParser, instead_of: str) -> None:
    tests = parser.add_argument_group("tests")
    tests.add_argument("--runner", choices=TEST_RUNNERS, default="", help="default: found from the tree")
    flags.add_text(tests, "--test-command", "CMD", "a command, pytest's options, or a runner script", "")
    flags.add_text(tests, "--test-report", "GLOB", "where a JUnit command writes, if it takes no {report}", "")
    flags.add_list(tests, "--tests", "TARGET", f"run this instead of {instead_of}")


def run(options: argparse.Namespace) -> int:
    clone, name = describe_clone(options.repo)
    if options.rev.startswith("-"):
        raise DataError(f"--rev {options.rev}: expected a branch, a commit or a range.")
    if options.since and not re.fullmatch(r"\d{4}-\d\d-\d\d", options.since):  # git takes anything for some date
        raise DataError(f"--since {options.since}: expected a date such as 2024-01-31.")
    grader = grader_of(options)
    miner = Miner(
        clone=clone,
        repo=options.name or options.github or name,
        revisions=[options.rev, *([f"--since={options.since}T00:00:00Z"] if options.since else [])],
        bounds=Bounds(max_files=options.max_files, max_lines=options.max_lines),
        runtime=runtime_of(options, grader.settings.python),
        needs_tests=options.validate,
    )
    check_names(grader.settings.choices, "repos", [miner.repo])
    tried: set[str] = set()
    github, one_at_a_time = _github(options.github), threading.Lock()

    def check(task: Task) -> Task | Skip:
        tried.add(task.id)
        if github:  # first, since validation judges the tests by the statement
            with one_at_a_time:
                task = github.with_linked_issues(task)
        if not options.validate:
            return quickly_flagged(grader.settings.prepared(task))
        checked = grader.validate(task, options.repeats)
        if isinstance(checked, Skip):
            return checked
        return replace(checked, extra={**checked.extra, "spells_out_fix": spells_out_fix(checked)})

    workers = options.workers if options.validate else 1
    with grader, closing(miner.mine()) as mined:
        candidates = (one if isinstance(one, Skip) else Candidate(one.id, partial(check, one)) for one in mined)
        sift_and_report(_at_most(options.max_candidates, candidates), "commits", options, workers, options.limit)
    if options.if_exists != "resume":
        check_names(grader.settings.choices, "tasks", tried)
    return 0


def _at_most(most: int, found: Iterable[Candidate | Skip]) -> Iterator[Candidate | Skip]:
    for one in found:
        yield one
        if isinstance(one, Candidate) and not (most := most - 1):
            return


def runtime_of(options: argparse.Namespace, python: str) -> Runtime:
    plain = Runtime(image=options.image, report=options.test_report)
    try:
        runtime = toolchain_for(plain).read_command(Project(plain), options.test_command, Path()).reported
        runtime = runtime or replace(plain, command=tuple(shlex.split(options.test_command)))
        runtime = replace(runtime, runner=options.runner or runtime.runner)
    except ValueError as error:
        raise DataError(f"--test-command: {error}.") from error
    builds = not (python or options.image) and toolchain_for(runtime).picks_tests
    return replace(runtime, targets=tuple(options.tests) or runtime.targets, python=python, build=builds)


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
