"""mendgym mine"""

import argparse
import math
import os
import re
import shlex
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from mendgym.candidates import Candidate, Skip
from mendgym.cli import display, flags
from mendgym.cli.grading import grader_of
from mendgym.cli.validate import add_validation
from mendgym.cli.yields import Yield, named_if_slow, show_output, show_yields
from mendgym.errors import DataError, MendgymError, ResumableError
from mendgym.grade.model import Grading
from mendgym.kinds import TEST_RUNNERS
from mendgym.mining.changes import Bounds
from mendgym.mining.github import GitHub
from mendgym.mining.lists import Listed, listed_in
from mendgym.mining.miner import Miner, describe_clone
from mendgym.mining.statements import quickly_flagged, spells_out_fix
from mendgym.runs.sifting import Sieve
from mendgym.task import Runtime, Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.matching import check_names
from mendgym.toolchains.model import Project


def configure(parser: argparse.ArgumentParser) -> None:
    meaning = "a local clone, or a file that lists one on each line. Limits apply to each repository"
    parser.add_argument("repos", type=Path, nargs="+", metavar="REPO", help=meaning)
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
    listed = listed_in(options.repos)
    is_list = len(options.repos) > 1 or options.repos[0].is_file()
    if options.rev.startswith("-"):
        raise DataError(f"--rev {options.rev}: expected a branch, a commit or a range.")
    if options.since and not re.fullmatch(r"\d{4}-\d\d-\d\d", options.since):  # git takes anything for some date
        raise DataError(f"--since {options.since}: expected a date such as 2024-01-31.")
    if len(listed) > 1 and (options.name or options.github):
        raise DataError("--name and --github are for one repository. In a list, a name can follow each path.")
    with grader_of(options) as grader:
        mining = _Mining(options, grader)
        check_names(grader.settings.choices, "repos", [*_names_of(listed, options)])
        with Sieve(options.output, options.if_exists) as sieve:
            mine = mining.mine_or_note_failure if is_list else mining.mine
            yields = [Yield(str(one.folder)) for one in listed]
            for one, found in zip(listed, yields, strict=True):
                mine(one, sieve, found)
            if all(found.failure and not found.kept for found in yields):
                raise DataError("None of the repositories could be mined.")
    if is_list:
        show_yields(yields)
    else:
        yields[0].show("commits")
    show_output(options.output, sum(found.kept for found in yields))
    if options.if_exists != "resume":
        check_names(grader.settings.choices, "tasks", mining.tried)
    return int(any(found.failure for found in yields))


def _described(listed: Listed, options: argparse.Namespace) -> tuple[str, str]:
    """Its root and its name."""
    clone, own_name = describe_clone(listed.folder)
    return clone, options.name or options.github or listed.name or own_name


def _names_of(listed: Iterable[Listed], options: argparse.Namespace) -> Iterator[str]:
    for one in listed:
        with suppress(DataError):  # which is told when its turn comes
            yield _described(one, options)[1]


class _Mining:
    def __init__(self, options: argparse.Namespace, grader: Grading) -> None:
        self._options, self._grader = options, grader
        self._runtime = runtime_of(options, grader.settings.python)
        self._github, self._one_at_a_time = _github(options.github), threading.Lock()
        self._clones: dict[str, str] = {}
        self.tried: set[str] = set()

    def mine_or_note_failure(self, listed: Listed, sieve: Sieve, found: Yield) -> None:
        try:
            self.mine(listed, sieve, found)
        except ResumableError:  # such as a full disk, which the next repository would meet too
            raise
        except MendgymError as error:
            found.failure = str(error)
            display.stderr.print(display.plain(f"{found.name}: {error}"))

    def mine(self, listed: Listed, sieve: Sieve, found: Yield) -> None:
        options, miner = self._options, self._miner(listed)
        found.name = miner.repo
        with closing(miner.mine()) as mined:
            workers = options.workers if options.validate else 1
            fates = sieve.sift(self._candidates(mined, found), workers=workers, limit=options.limit)
            found.count(fates, f"{miner.repo}: commits")

    def _miner(self, listed: Listed) -> Miner:
        options = self._options
        clone, name = _described(listed, options)
        if name in self._clones:
            raise DataError(f"it has the same name, {name}, as {self._clones[name]}. Give each its own in a list.")
        self._clones[name] = clone
        return Miner(
            clone=clone,
            repo=name,
            revisions=[options.rev, *([f"--since={options.since}T00:00:00Z"] if options.since else [])],
            bounds=Bounds(max_files=options.max_files, max_lines=options.max_lines),
            runtime=self._runtime,
            needs_tests=options.validate,
        )

    def _candidates(self, mined: Iterable[Task | Skip], found: Yield) -> Iterator[Candidate | Skip]:
        check = partial(named_if_slow, self._validated) if self._options.validate else self._flagged
        left = self._options.max_candidates or math.inf
        for one in mined:
            if isinstance(one, Skip):
                found.unfit[one.reason] += 1
                yield one
                continue
            self.tried.add(one.id)
            yield Candidate(one.id, partial(check, one))
            if not (left := left - 1):
                return

    def _flagged(self, task: Task) -> Task:
        return quickly_flagged(self._grader.settings.prepared(self._with_issues(task)))

    def _validated(self, task: Task) -> Task | Skip:
        """The issues come first, since validation judges the tests by the statement."""
        checked = self._grader.validate(self._with_issues(task), self._options.repeats)
        if isinstance(checked, Skip):
            return checked
        return replace(checked, extra={**checked.extra, "spells_out_fix": spells_out_fix(checked)})

    def _with_issues(self, task: Task) -> Task:
        with self._one_at_a_time:
            return self._github.with_linked_issues(task) if self._github else task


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
