"""What a model may see of a broken script, whether it is a user's own or a task's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from mendgym.kinds.problem import Problem, Screened
from mendgym.kinds.script.compact import with_memory
from mendgym.kinds.script.guard import script_violations
from mendgym.kinds.script.probe import Probe
from mendgym.kinds.script.prompt import NEW_RELEASE, SEVERAL_TURNS, compact_repair_prompt
from mendgym.kinds.script.users import for_script, project_of
from mendgym.patch.change import FileChange
from mendgym.policy.model import Message, in_unicode
from mendgym.prompts.attempts import Attempt
from mendgym.sandbox.executor import JobRunner
from mendgym.similarity.litter import litter_in
from mendgym.task import Runtime
from mendgym.toolchains.model import Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.verdict import Result


@dataclass(frozen=True, kw_only=True)
class ScriptProblem(Problem):
    """A user's own script. Running it is the test, and shows where it fails."""

    script: str
    old_python: str = ""
    """An interpreter under which the script works."""

    needs_locating = False
    uses_related_tests = False

    @property
    def instruction(self) -> str:
        told = f"`python {self.script}` fails. Repair that script, so that it still does all that it was meant to."
        if self.project.runtime.steps:
            told += " The command `short-run` runs it with its arguments, and ends its training after a few steps."
        return told

    def screen(self, changes: Sequence[FileChange], test_paths: frozenset[str]) -> Screened:
        found = (script_violations(change.after.joined, [change.before.joined]) for change in changes)
        return Screened([*changes], [violation for violations in found for violation in violations], litter=set())

    def without_scratch(self, changes: Sequence[FileChange]) -> list[FileChange]:
        litter = litter_in(changes, ())
        return [change for change in changes if change.path not in litter]

    def own_suite(self) -> Suite:
        return replace(self._suite_of_own_tests(), old_python=self.old_python, may_drop_packages=bool(self.statement))

    def installed(self, runner: JobRunner) -> str:
        project = self.own_suite().project
        if not project.runtime.steps:
            return ""

        def under(python: str) -> str:
            found = Probe(runner, python=python).versions(project)
            return ", ".join(f"{name} {version}" for name, version in found.items())

        before = f"It worked with {under(self.old_python)}. " if self.old_python else ""
        return f"{before}Now installed: {under('')}."

    def what_was_checked(self, solved: Attempt) -> str:
        return solved.findings[0].result.message

    @property
    def _checked_by(self) -> str:
        return self.script

    def _runtime_for_a_command(self) -> Runtime:
        """The command alone then says whether the script works."""
        return Runtime(runner="pytest", python=self.project.runtime.python)


@dataclass(frozen=True, kw_only=True)
class DriftProblem(ScriptProblem):
    """A task's script. Its statement is already the trace of its failure."""

    release_notes: str = ""

    @property
    def may_give_up(self) -> bool:
        """A library's new release may have dropped what the script needs."""
        return bool(self.project.runtime.release)

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.may_give_up:
            notes.append(f"{NEW_RELEASE} If it cannot be repaired, change nothing.")
        if self.needs_several_turns:
            notes.append(SEVERAL_TURNS)
        if self.release_notes:
            notes.append(self.release_notes)
        return notes + super().notes

    def installed(self, runner: JobRunner) -> str:
        return ""

    def with_failures(self, failing: Sequence[Result], run: SuiteRun, installed: str = "") -> Self:
        if failing or self.statement:
            return self
        return super().with_failures(failing, run)  # which refuses a script that works

    def compact_prompt(self, attempts: Sequence[Attempt], memory: str, budget: int) -> list[Message]:
        script, several, notes = self.tree[self.script], self.needs_several_turns, self.release_notes
        view = compact_repair_prompt(script, self.statement, self.evidence, several=several, release_notes=notes)
        return in_unicode(with_memory(view, attempts, memory, budget))

    def _runtime_for_a_command(self) -> Runtime:
        return self.project.runtime


def from_script(script: Path, arguments: Sequence[str], steps: int) -> ScriptProblem:
    """A script that lies in no checkout, run with these arguments for so many optimizer steps."""
    project = project_of(script, arguments, steps)
    return ScriptProblem(id=script.stem, statement="", project=project, pinned=(script.name,), script=script.name)


def in_checkout(checkout: Problem, folder: Path, path: str, arguments: Sequence[str], steps: int) -> ScriptProblem:
    """The same for one of the files of a checkout, which lies in `folder`."""
    (script,) = checkout.with_files([path]).pinned
    project = for_script(checkout.project, folder, script, arguments, steps)
    return ScriptProblem(id=checkout.id, statement=checkout.statement, project=project, pinned=(script,), script=script)
