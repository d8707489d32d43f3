"""Make drift tasks, and check each one by running it."""

import ast
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from mendgym.candidates import Skip
from mendgym.drift.announcing import RELEASE_NOTES, notes_for
from mendgym.drift.corpus import Pair
from mendgym.drift.library import release_for
from mendgym.drift.plausibility import plausibility
from mendgym.drift.primitives import SUFFIX, primitives
from mendgym.drift.proposal import NOT_PYTHON, InvalidError, Proposal, parse_proposals
from mendgym.drift.subject import Breakage, Subject, silent_statement
from mendgym.errors import DataError, MissingExtraError
from mendgym.formats.digests import drift_task_id
from mendgym.grade.grader import Grader
from mendgym.grade.model import Grading
from mendgym.injector import Invalid
from mendgym.kinds.script.probe import Probe
from mendgym.kinds.script.staging import BARE, SCRIPT
from mendgym.kinds.script.swaps import token_edits
from mendgym.kinds.script.users import STEPS, project_of
from mendgym.once import Once
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.sandbox.model import Limits
from mendgym.task import Task
from mendgym.toolchains.model import Project
from mendgym.trees.imports import modules_of

SIDES = ("script", "library")
MOST_CHANGES = 12


class Lab:
    """Thread-safe. It runs scripts in `grader`'s sandbox, so making tasks and grading them share the warm servers."""

    def __init__(
        self,
        grader: Grading | None = None,
        *,
        suffix: bool = True,
        side: str = "script",
        changes: int = 1,
        release_notes: str = "none",
    ) -> None:
        """`side` says which of the two a proposal changes, and `changes` how many proposals a reply may hold.

        Without `suffix`, a removed method is not marked `_DEPRECATED`, which gives the answer away. On the library's
        side, `release_notes` says how much a task tells of its changes: "none", "additions" or "full".
        """
        if side not in SIDES or not 0 < changes <= MOST_CHANGES:
            raise ValueError(f"expected a side of {' or '.join(SIDES)}, and from 1 to {MOST_CHANGES} changes")
        if release_notes not in (RELEASE_NOTES if side == "library" else ("none",)):
            raise ValueError(f"release notes are for the library's side, and are one of {', '.join(RELEASE_NOTES)}")
        self._owns_grader, self._notes = grader is None, release_notes
        self.grader = grader or Grader(limits=Limits(timeout_s=30))
        self.side, self.changes, self._suffix = side, changes, suffix
        self._subjects: Once[Subject] = Once(256)
        self._probe = Probe(self.grader, seed=0, looks_around=True)  # the seed keeps statements the same
        self._projects: dict[str, Project] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._owns_grader:
            self.grader.close()

    @cached_property
    def versions(self) -> Mapping[str, str]:
        """The library versions in the sandbox."""
        return self._probe.versions()

    def read(self, path: str | os.PathLike[str], arguments: Sequence[str] = (), *, max_steps: int = STEPS) -> str:
        """Your own script's text. From now on it runs with its modules, its data and these arguments, cut short."""
        project = project_of(Path(path), arguments, max_steps)
        imported = modules_of(project.tree, Path(path).name)
        script, *modules = (file for file in project.files if file.path in imported)
        if any(module.path == SCRIPT for module in modules):
            raise DataError(f"{os.fspath(path)} imports {SCRIPT}, which is what a task calls the script itself.")
        runtime = replace(project.runtime, command=(SCRIPT, *project.runtime.command[1:]))
        self._projects[script.text or ""] = Project(runtime, tuple(modules))
        return script.text or ""

    def inject(self, script: str, reply: str, *, category: str = "", name: str = "script") -> Task | Invalid:
        """Break a working script as a generator's reply proposes. Raises `DataError` if the script itself is unfit."""
        subject = self.require_fit(script, name)
        try:
            proposals = parse_proposals(reply, self.changes)
            used = [primitives()[proposal.primitive_type] for proposal in proposals]
            if category and (other := next((one for one in used if one.category != category), None)):
                return Invalid("off_category", f"{other.name} is {other.category}, and {category} was asked for.")
            if len(proposals) > 1:  # each must also hold alone
                for proposal in proposals:
                    self._breakage(subject, [proposal])
            made = self._breakage(subject, proposals)
        except InvalidError as error:
            return error.invalid
        extra = {
            "category": used[0].category,
            "primitive": used[0].name,
            "proposal": "\n".join(proposal.to_json() for proposal in proposals),
            "plausibility": min(map(plausibility, proposals)),
            "edit": _edit_of(made),
            "side": self.side,
            "changes": len(proposals),
            "needs_several_turns": len(proposals) > 1,
        }
        if notes := notes_for(made.release, self._notes):
            extra |= {"release_notes": notes, "needs_several_turns": False}
        return self._task(self.id_of(name, script, proposals), name, made, subject.project, extra)

    def require_fit(self, script: str, name: str) -> Subject:
        """Raises `DataError` unless the script trains in the sandbox, and does the same each time."""
        subject = self._subject(script)
        if subject.fault:
            raise DataError(f"{name} cannot be a reference: {subject.fault}")
        return subject

    def id_of(self, name: str, script: str, proposals: Sequence[Proposal]) -> str:
        """The same for proposals that come to the same."""
        if self.side == "script":
            return drift_task_id(name, self.broken(script, *proposals))
        usage = self._subject(script).usage
        try:
            task_id = drift_task_id(name, script, [release_for(usage, proposal).texts for proposal in proposals])
        except InvalidError as error:  # a rejected proposal is listed under an id too
            task_id = drift_task_id(name, script, [error.invalid])
        return task_id if self._notes == "none" else f"{task_id}-{self._notes}"

    def broken(self, script: str, *proposals: Proposal) -> str:
        """The edited script, without running it."""
        for proposal in proposals:
            script = primitives()[proposal.primitive_type].edit(script, **proposal.params)
            if not self._suffix and proposal.primitive_type == "RemoveDeprecatedMethod":
                script = script.replace(proposal.params["method_name"] + SUFFIX, proposal.params["method_name"])
        return script

    def from_pair(self, pair: Pair, category: str = "") -> Task | Skip:
        """The task of getting from a script that an upgrade broke to its fixed version."""
        first, *_ = subjects = [self._subject(fixed, pair.fixed[0]) for fixed in pair.fixed]
        if fault := next((subject.fault for subject in subjects if subject.fault), None):
            return Skip("the fixed script is unfit", fault)
        old = first.run(pair.old)
        statement = old.failure or silent_statement(old, [first.run(fixed) for fixed in pair.fixed])
        if not statement:
            return Skip("the old script already trains like the fixed one")
        made = Breakage(pair.old, pair.fixed[0], statement, old.evidence)
        extra = {"category": category, "needs_several_turns": first.hides_a_failure(pair.old)}
        task = self._task(pair.name, pair.name, made, first.project, extra)
        return replace(task, runtime=replace(task.runtime, references=pair.fixed[1:]))

    def _subject(self, script: str, set_up_as: str = "") -> Subject:
        def make() -> Subject:
            if "transformers" not in self.versions:
                raise MissingExtraError.of("drift", "Running training scripts")
            subject = Subject(script, project, self._probe)
            _ = subject.fault  # once, however many threads wait
            return subject

        project = self._projects.get(set_up_as or script, BARE)
        return self._subjects.get((script, project), make, lambda subject: not subject.fault)

    def _breakage(self, subject: Subject, proposals: Sequence[Proposal]) -> Breakage:
        if self.side == "library":
            return subject.released(proposals)
        try:
            stages = [self.broken(subject.script, *proposals[:count]) for count in range(1, len(proposals) + 1)]
        except ValueError as error:
            raise InvalidError(*NOT_PYTHON) from error
        if len(set(stages)) < len(stages):
            raise InvalidError("no_change", "One change leaves nothing for another to act on.")
        return subject.edited(stages[-1], proposals[0] if len(proposals) == 1 else None)

    def _task(self, task_id: str, name: str, made: Breakage, project: Project, extra: dict[str, Any]) -> Task:
        change = FileChange(SCRIPT, SCRIPT, Text.of(made.broken), Text.of(made.fixed))
        about = {"silent": "Traceback" not in made.statement, "evidence": made.evidence.to_json()}
        return Task(
            id=task_id,
            statement=made.statement,
            gold=change.render() if change.blocks else "",
            files={SCRIPT: made.broken, **project.tree},
            repo=name,  # so that a split by repository is a split by script
            fail_to_pass=(SCRIPT,),
            runtime=replace(project.runtime, release=made.release),
            extra={"script": name, **extra, **about, "versions": json.dumps(self.versions)},
        )


def _edit_of(made: Breakage) -> str:
    """The same for every spelling of one change, on whichever script."""
    broken, fixed = (ast.parse(text.lstrip("\ufeff")) for text in (made.broken, made.fixed))
    edits = {f"{' '.join(old)} > {' '.join(new)}" for old, new in token_edits(broken, fixed)}
    return "; ".join(sorted(edits)) or made.evidence.wrong
