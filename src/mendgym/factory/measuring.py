"""Find a commit's source files and tests, run the tests, and learn which of them reach which lines."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

from mendgym.errors import DataError
from mendgym.factory.codebase import Codebase
from mendgym.grade.model import Grading
from mendgym.grade.settings import Settings
from mendgym.kinds.repository.record import Recording, SuiteError
from mendgym.kinds.repository.sources import own_files
from mendgym.mining.changes import is_generated
from mendgym.patch.text import Text
from mendgym.task import Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.checkouts import toolchain_of
from mendgym.toolchains.choices import with_build
from mendgym.toolchains.model import BuildError, Project, Suite
from mendgym.toolchains.roots import is_inside
from mendgym.trees.git import git

UNFIT = (SuiteError, BuildError)
"""What `measure` raises at a repository whose tests do not run."""


def measure(
    project: Project, grader: Grading, *, targets: Sequence[str] = (), command: str = "", repeats: int = 2
) -> Codebase:
    """Run the tests of the project's commit, or just `targets`. The user's test `command` helps to tell its runner.

    Raises one of `UNFIT`, with what to try, if they do not run.
    """
    project = _with_settings(_at_its_commit(project), grader.settings)
    runtime, tree = project.runtime, project.tree
    if not toolchain_for(runtime).picks_tests:
        raise DataError("Bugs are tried on chosen tests, which a JUnit command cannot run. Name a --runner instead.")
    toolchain = toolchain_for(runtime) if runtime.runner else toolchain_of(tree, command)

    project = toolchain.complete(project, (), _among(targets, own_files(project, toolchain).test_modules))
    files = own_files(project, toolchain)  # now that it is known which folder the project is in
    sources = [path for path in files.sources if not is_generated(path, Text.of(tree[path]).lines)]
    if not sources:
        raise SuiteError(f"{project.repo} has no source files in Python, JavaScript, TypeScript, Go, Rust or Java.")
    modules = files.test_modules
    if modules and not targets:
        targets = toolchain.targets(project.runtime, modules)
    if not targets:
        raise SuiteError(f"No tests were found in {project.repo}. Name them with --tests.")

    record = grader.execute(Recording(Suite(project, tuple(targets)), tuple(sources), repeats))
    codebase = Codebase(record, tuple(sources), files.tests)
    if not codebase.functions:
        raise SuiteError(
            f"The tests of {project.repo} pass, but reach none of its functions. They must call its code in their "
            "own process, and not through a command or an installed copy. --tests chooses others."
        )
    return codebase if toolchain.measures_alone else _with_sound_sentinels(codebase, grader)


def _among(targets: Sequence[str], modules: Sequence[str]) -> Sequence[str]:
    """The test modules that the targets name as files or folders. If they name none, all."""
    places = [posixpath.normpath(target.partition("::")[0].removesuffix("...")) for target in targets]
    return [path for path in modules if any(is_inside(f"{path}/", place) for place in places)] or modules


def _at_its_commit(project: Project) -> Project:
    try:
        commit = git(project.clone, "rev-parse", "--verify", "--end-of-options", f"{project.commit}^{{commit}}")
    except DataError as error:
        raise DataError(f"{project.clone} has no commit {project.commit}.") from error
    return replace(project, commit=commit.strip())


def _with_settings(project: Project, settings: Settings) -> Project:
    """Unless the user names an interpreter or an image, the environment is built."""
    runtime = replace(project.runtime, python=settings.python, image=settings.image)
    task = Task(id="", gold="", repo=project.repo, base_commit=project.commit, clone=project.clone, runtime=runtime)
    task = task if settings.python or settings.image else with_build(task)
    return replace(project, runtime=settings.choices.apply(task).runtime)


def _with_sound_sentinels(codebase: Codebase, grader: Grading) -> Codebase:
    """Without the sentinels that only pass after tests which no task would run. Others take their place."""
    record, project = codebase.record, codebase.project
    tests = tuple(test for group in codebase.sentinels for test in group.tests)
    targets = codebase.toolchain.targets(project.runtime, (), tests)
    run = grader.run_suite(replace(record.suite, targets=targets, only=tests))
    if not (failing := {test for test in tests if run.result_of(test).status != "passed"}):
        return codebase
    groups = tuple(group for group in record.groups if failing.isdisjoint(group.tests))
    if run.fault or not groups:
        raise SuiteError(f"The tests of {project.repo} only pass all together. {run.fault}\n{run.output[-600:]}")
    record = replace(record, groups=groups, unusable=record.unusable + len(failing))
    return _with_sound_sentinels(replace(codebase, record=record), grader)
