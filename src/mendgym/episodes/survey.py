"""What can be learned about a problem before any patch: where its fault may lie, and which tests bear on it."""

from dataclasses import replace

from mendgym.episodes.visible import Checklist, own_checklist, passing_checklist
from mendgym.grade.model import Grading
from mendgym.kinds.problem import Problem
from mendgym.prompts.attempts import Expectation
from mendgym.prompts.locate import rank_sources, rank_tests
from mendgym.prompts.located import LocatedIssue
from mendgym.toolchains import toolchain_for

FILES_SHOWN = 12
_RELATED_TEST_FILES = 2


class Survey:
    def __init__(self, problem: Problem, grader: Grading, *, evidence: bool = True) -> None:
        self.checklists: list[Checklist] = []
        if suite := problem.own_suite():  # what fails today tells the model, and the locator, where to look
            checklist, problem = own_checklist(problem, suite, grader)
            self.checklists.append(checklist)
        self.problem = problem if evidence else replace(problem, evidence=None)
        self._toolchain = toolchain_for(problem.project.runtime)
        self.sources = rank_sources(problem.tree, problem.statement)
        self.located = LocatedIssue(problem.statement, problem.tree, problem.pinned, self.sources)
        self.related: list[str] = []
        if problem.uses_related_tests:
            ranked = rank_tests(problem.tree, problem.statement, self.sources[:2], self._toolchain)
            self.related = ranked[:_RELATED_TEST_FILES]
        if not self.checklists:
            self._add_related_tests(grader)

    @property
    def wants_reproduction(self) -> bool:
        """Tests of the user's own that fail today are better evidence than any that a model writes."""
        fails_today = any(Expectation.FAIL_TO_PASS in checklist.expected.values() for checklist in self.checklists)
        return self._toolchain.reproduces and self.problem.uses_related_tests and not fails_today

    def _add_related_tests(self, grader: Grading) -> None:
        tested = [*self.related]
        for path in self.sources[:2]:  # a source file may hold its own tests, as Rust's do
            if (marker := self._toolchain.inline_tests(path)) and marker.search(self.problem.tree[path]):
                tested.append(path)
        if self._toolchain.picks_tests and tested:
            passing = passing_checklist(self.problem.project, tested, grader)
            if passing.expected:
                self.checklists.append(passing)
