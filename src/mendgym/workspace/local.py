"""A workspace on this machine."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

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
from mendgym.workspace.model import COMMAND_TIMEOUT_S, Tunnel, Workspace, require_timeout
from mendgym.workspace.programs import Program, with_lacks_named, with_program, with_room_for_a_program

Grade = Callable[[Callable[[], Reading]], Verdict]


class LocalWorkspace(Workspace):
    def __init__(
        self,
        project: Project,
        environment: Environment,
        executor: Executor,
        grade: Grade | None = None,
        program: Program | None = None,
    ) -> None:
        self._tree, self._history, self._grade = project.tree, History.of(project), grade
        limits = limits_for(executor, project.runtime)
        if program:
            environment, limits = with_program(environment, program, executor), with_room_for_a_program(limits)
        environment = without_other_copies(with_files_blended(environment, project), project, executor)
        environment = replace(
            with_lacks_named(environment),
            interpreter=environment.interpreter._replace(preload=()),
            layers=[self._history.layer.name, *environment.layers],
            reserves_memory=True,
        )
        self._shell = executor.shell(environment, limits)
        self._closing = weakref.finalize(self, self._shell.close)

    def close(self) -> None:
        self._closing()

    def run(self, command: str, timeout_s: float = COMMAND_TIMEOUT_S) -> CommandResult:
        require_timeout(timeout_s)
        return self._shell.run(command, timeout_s)

    def read(self, paths: Iterable[str]) -> dict[str, str]:
        return self._shell.read(paths)

    def write(self, files: Mapping[str, str | None]) -> str:
        return self._shell.write(files)

    @property
    def tunnel(self) -> Tunnel:
        return self._shell

    def grade(self) -> Verdict:
        if not self._grade:
            raise DataError("this workspace has no task to be graded by.")
        return self._grade(self._some_changes)

    def changes(self) -> Reading:
        return read_changes(self._shell, self._history, self._tree)

    def _some_changes(self) -> Reading:
        if not (changes := self.changes()).files:
            raise PatchError(Refusal.ABSTAINED, "No file was changed.")
        return changes
