"""Run a suite, or any command beside it, with some changes made."""

import json
import math
import os
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from mendgym.patch.change import FileChange
from mendgym.patch.model import EXECUTABLE
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import TASK_LIMITS, Environment, File, Limits, RunResult
from mendgym.task import Runtime
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.copies import other_copies
from mendgym.toolchains.inline import with_hidden_tests
from mendgym.toolchains.model import Suite
from mendgym.toolchains.provisions import with_settings
from mendgym.toolchains.results import SuiteRun
from mendgym.toolchains.supplies import install_supplies

_ACTIVATED = "mendgym_activated.py"


def as_files(changes: Iterable[FileChange]) -> tuple[File, ...]:
    """Deletions first, since another file may take a deleted one's name."""
    changes = list(changes)
    deleted = [File(change.source, None) for change in changes if change.source and change.source != change.target]
    return (*deleted, *(File(c.target, c.after.joined, c.new_mode == EXECUTABLE) for c in changes if c.target))


def job_for(suite: Suite, changes: Sequence[File]) -> dict[str, object]:
    """What a runner's guest program reads."""
    for_trials = {name: value for name in ("only", "measured", "by_function") if (value := getattr(suite, name))}
    for_trials |= {} if suite.then is None else {"then": suite.then}
    return for_trials | {
        "runner": suite.project.runtime.runner,
        "root": suite.project.runtime.root,
        "max_examples": suite.project.runtime.max_examples,
        "added": suite.project.runtime.added_packages,
        "before": suite.project.runtime.before,
        "listed": suite.listed,
        "first": suite.first,
        "command": suite.project.runtime.command,
        "targets": suite.targets,
        "report": suite.project.runtime.report,
        "changed": sorted({file.path for file in changes} - {file.path for file in suite.tests}),
        "trusted": suite.trusted,
        "is_preloaded": bool(suite.preload),
    }


def run_suite(executor: Executor, suite: Suite, changes: Sequence[File]) -> SuiteRun:
    runtime, secret = suite.project.runtime, secrets.token_hex(16)
    toolchain, job = toolchain_for(runtime), json.dumps(job_for(suite, changes) | {"secret": secret})
    environment = replace(environment_for(executor, suite, changes), may_hang=suite.may_hang)
    argv = ["python", toolchain.program(runtime)]
    if environment.activate and runtime.takes_report_path:  # a JUnit command that needs its language's variables
        argv = ["python", _ACTIVATED, environment.activate]
    done = executor.run(environment, argv, job, limits_for(executor, runtime, suite.timeout_s))
    run = SuiteRun.read(done, secret) if suite.then is None else SuiteRun.read_with_repeat(done, secret)
    if not environment.interpreter.image:
        toolchain.after_run(environment, run)
    return run


def run_command(executor: Executor, suite: Suite, changes: Sequence[File], argv: Sequence[str]) -> RunResult:
    environment = replace(environment_for(executor, suite, changes), reserves_memory=argv[0] != "python")
    if environment.activate:
        argv = ["python", _ACTIVATED, environment.activate, *argv]
    return executor.run(environment, argv, limits=limits_for(executor, suite.project.runtime))


def environment_for(executor: Executor, suite: Suite, changes: Sequence[File]) -> Environment:
    project = suite.project
    install_supplies(project.runtime.supplies)
    environment = with_settings(toolchain_for(project.runtime).environment(suite, changes, executor), project.runtime)
    if environment.interpreter.image:
        copies = other_copies(project, environment.interpreter, executor)
        environment = replace(environment, covered=copies.unneeded_by_tests)
    base = project.files_over_image if environment.interpreter.workdir else project.files
    return replace(environment, files=[*base, *with_hidden_tests(suite, changes)])


def with_users_limits(executor: Executor, runtime: Runtime) -> Runtime:
    """With the user's mounts and limits, so that a task which was validated under them needs no flag again."""
    given: dict[str, Any] = {name: math.ceil(limit) for name, limit in executor.settings.limits.given.items()}
    mounts = tuple(dict.fromkeys([*runtime.mounts, *map(os.path.abspath, executor.settings.mounts)]))
    return replace(runtime, mounts=mounts, **given)


def limits_for(executor: Executor, runtime: Runtime, timeout_s: float = 0.0) -> Limits:
    """The user's, or else the task's, or else `timeout_s` if that is below the default."""
    users = executor.settings.limits
    derived = {"timeout_s": math.ceil(timeout_s)} if 0 < timeout_s < Limits.timeout_s else {}
    tasks = {name: limit for name in TASK_LIMITS if (limit := getattr(runtime, name))}
    return replace(users, **(derived | tasks | users.given))
