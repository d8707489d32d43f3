"""A repository, as something for a generator to break. Its bugs go through the same trials as any other."""

import random
import re
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self

from mendgym.candidates import Skip
from mendgym.factory import trials
from mendgym.factory.batches import Examination
from mendgym.factory.bugs import MUTATION_KINDS, Bug
from mendgym.factory.codebase import Codebase
from mendgym.factory.measuring import measure
from mendgym.factory.mutations import wanted_mutations
from mendgym.factory.rewriting import FUNCTION_LINES, MALFORMED, MISTAKES, UNCHANGED, bug_in, bug_prompt, listing
from mendgym.factory.tasks import NO_REPORT
from mendgym.grade.model import Grading
from mendgym.injector import Brief, Injector, Invalid
from mendgym.kinds.repository.strength.check import STUB_RESOLVES
from mendgym.languages.assertions import text_of
from mendgym.languages.functions import Function, functions_in
from mendgym.mining.miner import describe_clone
from mendgym.patch.linediff import changed_blocks
from mendgym.patch.text import Text
from mendgym.task import Runtime, Task
from mendgym.toolchains.model import Project

_MOST_CALLED = 2
_TRIES = 3  # at a similar task; about half of all mutations make one
# Any other reason says that the bug is too crude: it hangs, is flaky, or breaks imports or most of the suite.
_INVALID = {MALFORMED: "malformed", UNCHANGED.reason: "no_change", NO_REPORT.reason: "unrecoverable"}
_INVALID |= dict.fromkeys((trials.UNREACHED.reason, trials.UNNOTICED.reason, STUB_RESOLVES), "does_not_break")


@dataclass(frozen=True)
class RepositoryInjector(Injector):
    codebase: Codebase
    grader: Grading

    @classmethod
    def of(cls, folder: str | PathLike[str], grader: Grading) -> Self:
        """For the last commit of a clone. Raises `MendgymError`, with what to try, if its tests do not run."""
        clone, repo = describe_clone(Path(folder))
        return cls(measure(Project(Runtime(), clone=clone, commit="HEAD", repo=repo), grader), grader)

    @property
    def categories(self) -> list[str]:
        return [kind for kind in MISTAKES if any(category == kind for _, category in self.topics)]

    @cached_property
    def topics(self) -> list[tuple[str, str]]:
        """A category can act where a mutation of that kind can."""
        topics: list[tuple[str, str]] = []
        for name, function in self._functions.items():
            kinds = {kind for bug in wanted_mutations(function, self.codebase) for kind in bug.kinds}
            topics += [(name, kind) for kind in MISTAKES if kind in kinds]
        return topics

    def brief(self, name: str, category: str) -> Brief:
        return Brief(name, category, bug_prompt(self._shown_for(name), category, self.codebase))

    def draw(self, category: str, rng: random.Random) -> Brief:
        names = [name for name, kind in self.topics if kind == category] or list(self._functions)
        return self.brief(rng.choice(names), category)

    def has(self, brief: Brief) -> bool:
        return brief.name in self._functions

    def inject(self, brief: Brief, reply: str) -> Task | Invalid:
        bug = bug_in(reply, self._shown_for(brief.name), "asked", self.codebase)
        if isinstance(bug, Skip):
            return _invalid(bug)
        if isinstance(made := self._examined(bug), Skip):
            return _invalid(made)
        about = {"category": brief.category, "proposal": made.setup_patch, "plausibility": 1.0, "edit": self._edit(bug)}
        return replace(made, extra={**made.extra, **about})

    def example(self, task: Task) -> tuple[Brief, str] | None:
        labels, kinds = (list(task.extra.get(column) or ()) for column in ("bug_functions", "bug_kinds"))
        name = f"{task.repo} {labels[0]}" if len(labels) == 1 else ""
        if name not in self._functions or len(kinds) != 1 or kinds[0] not in MISTAKES:
            return None
        path, start = self._functions[name].path, self._functions[name].start
        broken = next((found for found in functions_in(path, task.tree[path]) if found.start == start), None)
        return (self.brief(name, kinds[0]), listing(broken, task.tree[path])) if broken else None

    def similar(self, task: Task, rng: random.Random, known: Container[str]) -> Task | None:
        """A mutation of the same kind in the same file. After a bug that is no mutation, any kind will do."""
        codebase = self.codebase
        if task.repo != codebase.project.repo:
            return None
        paths = {str(label).partition("::")[0] for label in task.extra.get("bug_functions") or ()}
        kinds = {*(task.extra.get("bug_kinds") or ()), task.extra.get("category")}.intersection(MUTATION_KINDS)
        near = (bug for found in codebase.functions if found.path in paths for bug in wanted_mutations(found, codebase))
        alike = {codebase.id_for(bug.key): bug for bug in near if not kinds or bug.kinds[0] in kinds}
        new = [name for name in alike if name not in known]
        for name in rng.sample(new, min(len(new), _TRIES)):
            if isinstance(made := self._examined(alike[name]), Task):
                return made
        return None

    def _examined(self, bug: Bug) -> Task | Skip:
        task_id = self.codebase.id_for(bug.key)
        ((_, made),) = self.grader.execute(Examination(self.codebase, {task_id: bug}))[task_id]
        return made

    @cached_property
    def _functions(self) -> dict[str, Function]:
        fair = (function for function in self.codebase.functions if function.end - function.start in FUNCTION_LINES)
        return {f"{self.codebase.project.repo} {function.label}": function for function in fair}

    def _shown_for(self, name: str) -> list[Function]:
        """The function, and some of its file that it calls, so that a bug can take several edits."""
        function = self._functions[name]
        called = set(re.findall(r"(\w+)\(", text_of(function.body))) - {function.name}
        others = {one.name: one for one in self._functions.values() if one.path == function.path and one.name in called}
        return [function, *others.values()][: 1 + _MOST_CALLED]

    def _edit(self, bug: Bug) -> str:
        """The same for one trick, such as turning `<` into `<=`, wherever it is played. Repeats are paid less."""
        edits = set()
        for path, start, end, lines in bug.splices:
            before = Text.of(self.codebase.tree[path]).lines[start:end]
            old, new = (re.findall(r"\w+|[^\w\s]+", "\n".join(side)) for side in (before, lines))
            edits |= {f"{' '.join(old[i:j])} > {' '.join(new[k:m])}" for i, j, k, m in changed_blocks(old, new)}
        return "; ".join(sorted(edits))


def _invalid(skip: Skip) -> Invalid:
    return Invalid(_INVALID.get(skip.reason, "implausible"), skip.detail or f"The bug was dropped: {skip.reason}.")
