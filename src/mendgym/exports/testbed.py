"""What the SWE-bench and Harbor exports share: both run a task in a container that has its repository."""

import base64
import posixpath
import shlex
from collections.abc import Iterable

from mendgym.encoding import encode
from mendgym.kinds import task_kind
from mendgym.kinds.plan import Plan, plan_for
from mendgym.sandbox.model import File
from mendgym.task import Runtime, Task
from mendgym.toolchains.python.environment import import_layout

WORKDIR = "/testbed"


class UnfitError(Exception):
    """The format cannot hold this task. The text says why, in a few fixed words, so that it can be counted."""


def tested_plan(task: Task) -> Plan:
    if reason := task_kind(task.runtime).why_not_exportable:
        raise UnfitError(reason)
    if not task.fail_to_pass:
        raise UnfitError("no FAIL_TO_PASS tests")
    plan = plan_for(task)
    if {file.path for file in plan.gold} & {file.path for file in plan.suite.tests}:
        raise UnfitError("its fix and its tests share a file")
    return plan


def import_roots(plan: Plan) -> tuple[str, ...]:
    return import_layout(plan.suite, plan.suite.project.commit_snapshot)[0]


def python_of(runtime: Runtime) -> str:
    return (runtime.image and runtime.python) or "python3"


def write_commands(files: Iterable[File]) -> list[str]:
    """Shell lines that write these files. In base64, no content can end the here-document or be run."""
    lines = []
    for file in files:
        path = shlex.quote(f"./{file.path}")
        lines.append(f"rm -rf {path}")
        if file.text is not None:
            lines.append(f"mkdir -p {shlex.quote(posixpath.dirname(f'./{file.path}'))}")
            lines += [f"base64 -d >{path} <<'END_OF_FILE'", *base64.encodebytes(encode(file.text)).decode().split()]
            lines += ["END_OF_FILE", f"chmod +x {path}"] if file.executable else ["END_OF_FILE"]
    return lines
