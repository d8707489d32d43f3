"""A task as a Harbor folder."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from mendgym.encoding import decode, encode
from mendgym.exports.fixtures import data_of_tests
from mendgym.exports.testbed import WORKDIR, UnfitError, import_roots, python_of, tested_plan, write_commands
from mendgym.formats.versions import HARBOR
from mendgym.patch.text import as_unicode
from mendgym.sandbox.guests import guest_folder
from mendgym.sandbox.model import File, Limits
from mendgym.sources.taskfile import task_text
from mendgym.task import Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.doctests import all_doctests
from mendgym.toolchains.model import Project
from mendgym.toolchains.running import job_for

_SETTINGS = """\
schema_version = "1.4"

[metadata]
{stamp.key} = {stamp.version}
instance_id = {instance_id}

[verifier]
timeout_sec = {timeout_s}
network_mode = "no-network"

[agent]
timeout_sec = 1800.0
network_mode = "no-network"

# Harbor installs the agent under this policy, before the agent's own applies.
[environment]
network_mode = "public"
"""
# The later commits of an image's own checkout hold the fix.
_COMMIT = "git init -q && git add -A && git -c user.name=mendgym -c user.email= commit -qm base"
_ONE_COMMIT = f"RUN rm -rf .git && {_COMMIT}\n"
_REWARD = "/logs/verifier/reward.txt"
_GUEST_NAME = re.compile(r"\bmendgym_\w+")


def write_task(task: Task, folder: Path) -> None:
    """Only `environment/` is in the agent's container, and it holds neither the gold nor the hidden tests."""
    plan = tested_plan(task)
    runtime = plan.suite.project.runtime
    if runtime.runner == "junit" and not runtime.image:
        raise UnfitError("a JUnit command needs an image that can run it")
    if not toolchain_for(runtime).runs_in_images:
        raise UnfitError("its runner needs mendgym's own build")
    enter = f"cd {shlex.quote(runtime.workdir or WORKDIR)}"
    checks = {
        "program": (program := toolchain_for(runtime).program(runtime)),
        "job": job_for(replace(plan.suite, trusted=()), ()),
        "env": dict(pair.split("=", 1) for pair in runtime.env if not pair.startswith(("PATH=", "PYTHONPATH="))),
        "expected": [*task.fail_to_pass, *task.pass_to_pass],
        "doctests": all_doctests(plan.suite),
        "import_roots": import_roots(plan),
        "files": [(f.path, f.text and encode(f.text).decode("latin-1"), f.executable) for f in plan.suite.tests],
    }
    verify = (
        f"mkdir -p /logs/verifier; rm -f {_REWARD}",  # Harbor takes a missing reward for an error
        enter,
        f"reward=$({shlex.quote(python_of(runtime))} /tests/mendgym_harbor.py)",
        f'echo "$reward" >{_REWARD}',
    )
    timeout_s = max(Limits.timeout_s, runtime.timeout_s)
    files = {
        "instruction.md": as_unicode(task.statement).rstrip() + "\n",
        "task.toml": _SETTINGS.format(stamp=HARBOR, instance_id=_toml_string(task.id), timeout_s=timeout_s),
        "environment/Dockerfile": _environment(plan.suite.project, folder / "environment/repo"),
        "solution/solve.sh": _script(enter, *write_commands(plan.gold)),
        "solution/mendgym_task.jsonl": _task_row(task),
        "tests/test.sh": _script(*verify),
        "tests/task.json": json.dumps(checks),
    }
    files |= {f"tests/{name}": text for name, text in _guest_files("mendgym_harbor.py", program).items()}
    for name, text in files.items():
        _write(folder / name, text, executable=name.endswith(".sh"))
    _write_inside(folder / "tests/data", _base_files(plan.suite.project, data_of_tests(plan.suite)))


def _task_row(task: Task) -> str:
    """For `mendgym.integrations.harbor`. It holds the gold, so it lies in the folder that only the oracle is given."""
    clone = task.clone and os.path.abspath(task.clone)
    return task_text(replace(task, clone=clone)) + "\n"


def _base_files(project: Project, paths: Sequence[str]) -> Iterator[File]:
    laid = {file.path: file for file in project.files}
    yield from (laid[path] for path in paths if path in laid)
    if committed := [path for path in paths if path not in laid]:
        root = project.commit_folder
        for path in committed:
            yield File(path, decode((root / path).read_bytes()), os.access(root / path, os.X_OK))


def _guest_files(*programs: str) -> dict[str, str]:
    """The text of these guest programs, and of every guest file that they name, directly or through others."""
    folder, found, waiting = guest_folder(), {}, [*programs]
    while waiting:
        if (name := waiting.pop()) not in found:
            found[name] = (folder / name).read_text(encoding="utf-8")
            for stem in _GUEST_NAME.findall(found[name]):
                waiting += [path.name for path in folder.glob(f"{stem}.*")]
    return found


def _environment(project: Project, repo: Path) -> str:
    """The Dockerfile. Unless the task has an image of its own, the base tree is written to `repo` for it."""
    if project.runtime.image and project.runtime.workdir:
        start = f"FROM {project.runtime.image}\nWORKDIR {project.runtime.workdir}\n"
        return start + _written_over(project.files_over_image, repo) + _ONE_COMMIT
    if project.clone:
        shutil.copytree(project.commit_folder, repo, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    repo.mkdir(parents=True, exist_ok=True)
    _write_inside(repo, project.blended_files)
    runtime, copy = project.runtime, f"WORKDIR {WORKDIR}\nCOPY repo .\n"
    if runtime.image:
        return f"FROM {runtime.image}\n{copy}RUN rm -rf .git && if command -v git; then {_COMMIT}; fi\n"
    image = toolchain_for(runtime).base_image(runtime, repo)
    return f"FROM {image.name}\n{copy}{_ONE_COMMIT}RUN {image.install}\n"


def _written_over(files: Sequence[File], repo: Path) -> str:
    """Dockerfile lines that replace these files in the image's own checkout, where the working code may be."""
    if not files:
        return ""
    repo.mkdir(parents=True)
    _write_inside(repo, (file for file in files if file.text is not None))
    paths = [PurePosixPath(file.path) for file in files]
    bytecode = sorted({f"{path.parent}/__pycache__" for path in paths if path.suffix == ".py"})
    return f"RUN {json.dumps(['rm', '-rf', '--', *map(str, paths), *bytecode])}\nCOPY repo .\n"


def _write_inside(folder: Path, files: Iterable[File]) -> None:
    for file in files:
        if not (folder / file.path).resolve().is_relative_to(folder.resolve()):
            raise UnfitError("a file's path leads out of the repository")
        _write(folder / file.path, file.text or "", executable=file.executable)


def _script(*lines: str) -> str:
    return "\n".join(["#!/bin/bash", "set -eu", *lines, ""])


def _toml_string(text: str) -> str:
    return json.dumps(as_unicode(text), ensure_ascii=False).replace("\x7f", "\\u007f")


def _write(path: Path, text: str, *, executable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(text))
    path.chmod(0o755 if executable else 0o644)
