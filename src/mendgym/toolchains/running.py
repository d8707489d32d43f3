"""Run a suite, or any command beside it, with some changes made."""

import json
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace

from mendgym.patch.change import FileChange
from mendgym.patch.model import EXECUTABLE
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File, RunResult
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Suite
from mendgym.toolchains.results import SuiteRun


def as_files(changes: Iterable[FileChange]) -> tuple[File, ...]:
    """Deletions first, since another file may take a deleted one's name."""
    changes = list(changes)
    deleted = [File(change.source, None) for change in changes if change.source and change.source != change.target]
    return (*deleted, *(File(c.target, c.after.joined, c.new_mode == EXECUTABLE) for c in changes if c.target))


def job_for(suite: Suite, changes: Sequence[File]) -> dict[str, object]:
    """What a runner's guest program reads."""
    return {
        "command": suite.project.runtime.command,
        "targets": suite.targets,
        "report": suite.project.runtime.report,
        "changed": sorted({file.path for file in changes} - {file.path for file in suite.tests}),
        "trusted": suite.trusted,
    }


def run_suite(executor: Executor, suite: Suite, changes: Sequence[File]) -> SuiteRun:
    secret, program = secrets.token_hex(16), f"mendgym_{suite.project.runtime.runner}.py"
    job = json.dumps(job_for(suite, changes) | {"secret": secret})
    return SuiteRun.read(run_command(executor, suite, changes, ["python", program], job), secret)


def run_command(
    executor: Executor, suite: Suite, changes: Sequence[File], argv: Sequence[str], stdin: str = ""
) -> RunResult:
    environment = toolchain_for(suite.project.runtime).environment(suite, executor.settings)
    files = [*environment.files, *suite.project.files, *changes, *suite.tests]
    return executor.run(replace(environment, files=files), argv, stdin)
