"""The rules of a repository task."""

from collections.abc import Sequence
from itertools import chain

from mendgym.filekinds import is_source
from mendgym.kinds.judge import JudgeSettings
from mendgym.kinds.model import PromptSettings, TaskKind
from mendgym.kinds.problem import Problem, Screened
from mendgym.kinds.repository.guard import screen
from mendgym.kinds.repository.judge import RepositoryJudge
from mendgym.kinds.repository.oracle import oracle_prompt, oracle_reply
from mendgym.kinds.repository.prompt import repair_prompt
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.sandbox.executor import Executor
from mendgym.similarity.litter import litter_in
from mendgym.task import Task
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Project


class RepositoryKind(TaskKind):
    def problem(self, task: Task) -> Problem:
        project = toolchain_for(task.runtime).complete(Project.of(task))
        return RepositoryProblem(id=task.id, statement=task.statement, project=project, pinned=tuple(task.files))

    def prompt(self, task: Task, settings: PromptSettings) -> str:
        if settings.oracle:
            return oracle_prompt(task, settings.prompt_tokens, settings.count_tokens)
        return repair_prompt(task, max_tokens=settings.prompt_tokens, count_tokens=settings.count_tokens)

    def gold_reply(self, task: Task, settings: PromptSettings) -> str:
        """In the oracle view it has no line numbers, since the model is shown none."""
        return (settings.oracle and oracle_reply(task)) or super().gold_reply(task, settings)

    def open_judge(self, executor: Executor, settings: JudgeSettings) -> RepositoryJudge:
        return RepositoryJudge(executor, settings)


class RepositoryProblem(Problem):
    def screen(self, changes: Sequence[FileChange], test_paths: frozenset[str]) -> Screened:
        # A source file that the user or the task points to may be edited, even if its name suggests a test helper.
        editable = {path: Text.of(self.tree[path]) for path in self.pinned if is_source(path)}
        found = screen(changes, self.project, editable, test_paths)
        return Screened(found.kept, [*found.violations, *chain.from_iterable(found.if_loaded.values())], found.litter)

    def without_scratch(self, changes: Sequence[FileChange]) -> list[FileChange]:
        """Deeper in a project, a file that nothing names may still be found by its place, as a migration is."""
        litter = litter_in(changes, ())
        return [change for change in changes if change.path not in litter or "/" in change.path]
