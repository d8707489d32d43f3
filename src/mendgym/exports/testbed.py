"""What the SWE-bench and Harbor exports share: both run a task in a container that has its repository."""

import base64
import posixpath
import shlex
from collections.abc import Iterable

from mendgym.encoding import encode
from mendgym.kinds import task_kind
from mendgym.kinds.plan import Plan, plan_for
from mendgym.languages.python import PYTHON
from mendgym.sandbox.model import File
from mendgym.task import Runtime, Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.conda import name_in
from mendgym.toolchains.python.environment import import_layout

WORKDIR = "/testbed"
_IN_IMAGES = {"nodejs", "go", "rust", "openjdk", "maven", "gradle"}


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
    _require_plain_image(plan.suite.project.runtime)
    return plan


def _require_plain_image(runtime: Runtime) -> None:
    """Unless a task has an image, it gets its language's, with the dependencies that the base declares."""
    if runtime.image:
        return
    if runtime.native_libraries or {*map(name_in, runtime.tools)} - _IN_IMAGES:
        raise UnfitError("it needs tools or libraries from conda-forge")
    if runtime.added_packages and toolchain_for(runtime).language is not PYTHON:
        raise UnfitError("its fix adds a dependency")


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
