"""A task as a Harbor folder."""

import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from mendgym.encoding import encode
from mendgym.exports.testbed import WORKDIR, UnfitError, import_roots, python_of, tested_plan, write_commands
from mendgym.patch.text import as_unicode
from mendgym.sandbox.cache import cache_folder, guest_folder
from mendgym.sandbox.model import Limits
from mendgym.sandbox.snapshots import snapshot_of
from mendgym.task import Task
from mendgym.toolchains.model import Project
from mendgym.toolchains.python.declared import FOR_TESTS, Declared
from mendgym.toolchains.running import job_for

_SETTINGS = """\
schema_version = "1.4"

[metadata]
mendgym_harbor = 1
instance_id = {instance_id}

[verifier]
timeout_sec = {timeout_s}

[agent]
timeout_sec = 1800.0
"""
_DOCKERFILE = """\
FROM python:3.11
WORKDIR {workdir}
COPY repo .
RUN git init -q && git add -Af && git -c user.name=mendgym -c user.email= commit -qm base
RUN pip install uv && SETUPTOOLS_SCM_PRETEND_VERSION=0.0.0 uv pip install --system {packages}
"""


def write_task(task: Task, folder: Path) -> None:
    """Only `environment/` is in the agent's container, and it holds neither the gold nor the hidden tests."""
    plan = tested_plan(task)
    runtime = plan.suite.project.runtime
    enter = f"cd {shlex.quote(runtime.workdir or WORKDIR)}"
    checks = {
        "runner": runtime.runner,
        "job": job_for(replace(plan.suite, trusted=()), ()),
        "expected": [*task.fail_to_pass, *task.pass_to_pass],
        "import_roots": import_roots(plan),
        "files": [(f.path, f.text and encode(f.text).decode("latin-1"), f.executable) for f in plan.suite.tests],
    }
    verify = f"{shlex.quote(python_of(runtime))} /tests/mendgym_harbor.py >/logs/verifier/reward.txt"
    files = {
        "instruction.md": as_unicode(task.statement).rstrip() + "\n",
        "task.toml": _SETTINGS.format(instance_id=_toml_string(task.id), timeout_s=Limits.timeout_s),
        "environment/Dockerfile": _environment(plan.suite.project, folder / "environment/repo"),
        "solution/solve.sh": _script(enter, *write_commands(plan.gold)),
        "tests/test.sh": _script(enter, "mkdir -p /logs/verifier", verify),
        "tests/task.json": json.dumps(checks),
    }
    for name in (f"mendgym_{part}.py" for part in ("harbor", "launch", "report", "modules", runtime.runner)):
        files[f"tests/{name}"] = (guest_folder() / name).read_text()
    for name, text in files.items():
        _write(folder / name, text, executable=name.endswith(".sh"))


def _environment(project: Project, repo: Path) -> str:
    """The Dockerfile. Unless the task has an image of its own, the base tree is written to `repo` for it."""
    if project.runtime.image and project.runtime.workdir:
        return f"FROM {project.runtime.image}\nWORKDIR {project.runtime.workdir}\n"
    if project.clone:
        shutil.copytree(
            cache_folder("snapshots") / snapshot_of(project.clone, project.commit),
            repo,
            symlinks=True,
            ignore=shutil.ignore_patterns("__pycache__"),
        )
    repo.mkdir(parents=True, exist_ok=True)
    for file in project.files:
        if not (repo / file.path).resolve().is_relative_to(repo.resolve()):
            raise UnfitError("a file's path leads out of the repository")
        _write(repo / file.path, file.text or "", executable=file.executable)
    if project.runtime.image:
        return f"FROM {project.runtime.image}\nWORKDIR {WORKDIR}\nCOPY repo .\n"
    return _DOCKERFILE.format(workdir=WORKDIR, packages=shlex.join(_packages(repo)))


def _packages(repo: Path) -> list[str]:
    """For `uv pip install`, run in the repository."""
    declared = Declared(repo)
    extras = filter(FOR_TESTS.fullmatch, re.findall(r"""(?m)(?:^|["'])(\w+)["']?\s*[:=]""", declared.build_text))
    project = f".[{','.join(dict.fromkeys(extras))}]".removesuffix("[]")
    return ["pytest", *declared.for_tests(FOR_TESTS), *([project] if declared.is_package else [])]


def _script(*lines: str) -> str:
    return "\n".join(["#!/bin/bash", "set -eu", *lines, ""])


def _toml_string(text: str) -> str:
    return json.dumps(as_unicode(text), ensure_ascii=False).replace("\x7f", "\\u007f")


def _write(path: Path, text: str, *, executable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(text))
    path.chmod(0o755 if executable else 0o644)
