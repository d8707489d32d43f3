"""The workspace itself."""

import math
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Self

from mendgym.errors import DataError
from mendgym.patch.model import PatchError, Refusal
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import CommandResult, Environment
from mendgym.similarity.reading import Reading
from mendgym.toolchains.model import Project
from mendgym.toolchains.running import limits_for
from mendgym.verdict import Verdict
from mendgym.workspace.changes import read_changes
from mendgym.workspace.hiding import with_files_blended, without_other_copies
from mendgym.workspace.history import History

COMMAND_TIMEOUT_S = 60.0

Grade = Callable[[Callable[[], Reading]], Verdict]


class Workspace:
    """A base tree with its environment active, in a sandbox of its own. `Grader.workspace` opens one."""

    def __init__(
        self, project: Project, environment: Environment, executor: Executor, grade: Grade | None = None
    ) -> None:
        self._tree, self._history, self._grade = project.tree, History.of(project), grade
        environment = without_other_copies(with_files_blended(environment, project), project, executor)
        environment = replace(
            environment,
            interpreter=environment.interpreter._replace(preload=()),
            layers=[self._history.layer.name, *environment.layers],
            reserves_memory=True,
        )
        self._shell = executor.shell(environment, limits_for(executor, project.runtime))
        self._closing = weakref.finalize(self, self._shell.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """End its processes and drop its files."""
        self._closing()

    def run(self, command: str, timeout_s: float = COMMAND_TIMEOUT_S) -> CommandResult:
        """Run it in a new bash, in the project's root. Raises `MendgymError` only if the sandbox has died."""
        if not 0 < timeout_s < math.inf:
            raise ValueError(f"timeout_s must be a finite number above 0, not {timeout_s}")
        return self._shell.run(command, timeout_s)

    def read(self, paths: Iterable[str]) -> dict[str, str]:
        """The texts of those that are ordinary files."""
        return self._shell.read(paths)

    def write(self, files: Mapping[str, str | None]) -> str:
        """None deletes a file. Returns why one could not be written, if so."""
        return self._shell.write(files)

    def diff(self) -> str:
        """What has changed so far, as `git apply` takes it. Raises `PatchError` if that is too much for a patch."""
        return "".join(change.render() for change in self.changes().files)

    def grade(self) -> Verdict:
        """Judge the changes in a fresh sandbox. If this one has died, `reward` is None."""
        if not self._grade:
            raise DataError("this workspace has no task to be graded by.")
        return self._grade(self._some_changes)

    def changes(self) -> Reading:
        return read_changes(self._shell, self._history, self._tree)

    def _some_changes(self) -> Reading:
        if not (changes := self.changes()).files:
            raise PatchError(Refusal.ABSTAINED, "No file was changed.")
        return changes
