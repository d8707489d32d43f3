"""What a model may see. A `Problem` has no field for a gold patch or hidden tests, so neither can leak."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mendgym.drift.origin import Origin
from mendgym.drift.prompts import NEW_RELEASE, SEVERAL_TURNS
from mendgym.errors import DataError
from mendgym.kinds import check_type
from mendgym.kinds.script.users import for_script, project_of
from mendgym.task import Runtime, Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.evidence import Evidence
from mendgym.toolchains.model import Project


@dataclass(frozen=True, kw_only=True)
class Problem:
    id: str
    statement: str
    project: Project
    pinned: tuple[str, ...] = ()
    """Files that are always shown."""
    own_tests: Runtime | None = None
    """The user's test command, if its runner reports each test."""
    command: tuple[str, ...] = ()
    """Otherwise a command that must come to exit with 0."""
    script: str = ""
    """The script that crashes, if that is the problem."""
    is_drift: bool = False
    """Whether it comes from a drift task, whose statement is the script's trace."""
    evidence: Evidence | None = None
    needs_several_turns: bool = False
    """Whether the statement shows only the first of several faults."""
    old_python: str = ""
    """An interpreter under which the script works."""

    @property
    def digest(self) -> str:
        """Run logs hold it, so its spelling cannot change."""
        files = [f"File(path={f.path!a}, text={f.text!a}, executable={f.executable})" for f in self.project.files]
        listed = f"({files[0]},)" if len(files) == 1 else f"({', '.join(files)})"
        return hashlib.sha256(f"({self.statement!a}, {self.project.commit!a}, {listed})".encode()).hexdigest()[:16]

    @cached_property
    def tree(self) -> Mapping[str, str]:
        return self.project.tree

    @property
    def notes(self) -> list[str]:
        """What a prompt adds to the statement."""
        notes = []
        if self.project.runtime.release:
            notes.append(f"{NEW_RELEASE} If it cannot be repaired, change nothing.")
        if self.needs_several_turns:
            notes.append(SEVERAL_TURNS)
        if self.evidence and self.evidence.text:
            notes.append(self.evidence.text)
        return notes


def from_task(task: Task) -> Problem:
    if not (task.files or task.clone):
        raise DataError(f"task {task.id}: it has no files to work on. Pass --clones.")
    project, script = toolchain_for(task.runtime).complete(Project.of(task)), check_type(task.runtime).script
    problem = Problem(id=task.id, statement=task.statement, project=project, pinned=tuple(task.files))
    if not script:
        return problem
    origin = Origin.of(task)
    return replace(
        problem, script=script, is_drift=True, evidence=origin.evidence, needs_several_turns=origin.needs_several_turns
    )


def from_script(script: Path, arguments: Sequence[str], steps: int) -> Problem:
    project = project_of(script, arguments, steps)
    return Problem(id=script.stem, statement="", project=project, pinned=(script.name,), script=script.name)


def with_script(problem: Problem, folder: Path, path: str, arguments: Sequence[str], steps: int) -> Problem:
    """For a script of a checkout."""
    problem = with_files(problem, [path])
    return replace(
        problem,
        script=problem.pinned[0],
        project=for_script(problem.project, folder, problem.pinned[0], arguments, steps),
    )


def with_files(problem: Problem, paths: Sequence[str]) -> Problem:
    paths = [os.path.normpath(path) for path in paths]
    if absent := [path for path in paths if path not in problem.tree]:
        raise DataError(f"{absent[0]} is not a file of {problem.id}. Give it relative to the repository's root.")
    return replace(problem, pinned=tuple(dict.fromkeys([*paths, *problem.pinned])))
