"""What can be learned about a problem before any patch: where its fault may lie, and which tests bear on it."""

from dataclasses import replace

from mendgym.episodes.memory import shown_message
from mendgym.episodes.problem import Problem
from mendgym.episodes.visible import Checklist, Expectation, own_checklist, passing_checklist
from mendgym.errors import DataError
from mendgym.grade.grader import Grader
from mendgym.kinds.script.probe import Probe
from mendgym.prompts.locate import rank_sources, rank_tests
from mendgym.toolchains import toolchain_for

FILES_SHOWN = 12
_RELATED_TEST_FILES = 2


class Survey:
    def __init__(self, problem: Problem, grader: Grader, *, evidence: bool = True) -> None:
        self.problem = problem
        self.checklists: list[Checklist] = []
        if problem.own_tests or problem.command or problem.script:
            self._run_own_tests(grader)
        if not evidence:
            self.problem = replace(self.problem, evidence=None)
        toolchain, statement = toolchain_for(problem.project.runtime), self.problem.statement
        self.sources = rank_sources(problem.tree, statement)
        self.related: list[str] = []
        if not problem.script:
            self.related = rank_tests(problem.tree, statement, self.sources[:2], toolchain)[:_RELATED_TEST_FILES]
        self._can_reproduce = toolchain.reproduces and not problem.script
        tested = [*self.related]
        for path in self.sources[:2]:  # a source file may hold its own tests, as Rust's do
            if (marker := toolchain.inline_tests(path)) and marker.search(problem.tree[path]):
                tested.append(path)
        if toolchain.picks_tests and tested and not self.checklists:
            passing = passing_checklist(problem.project, tested, grader)
            self.checklists = [passing] if passing.expected else []

    @property
    def wants_reproduction(self) -> bool:
        """Tests of the user's own that fail today are better evidence than any that a model writes."""
        fails_today = any(Expectation.FAIL_TO_PASS in checklist.expected.values() for checklist in self.checklists)
        return self._can_reproduce and not fails_today

    def _run_own_tests(self, grader: Grader) -> None:
        """What fails today tells the model, and the locator, where to look."""
        problem = self.problem
        checklist, failing, evidence = own_checklist(problem, grader)
        self.checklists.append(checklist)
        if not failing and not problem.statement:
            what = problem.script or "The test command"
            raise DataError(f"{what} does not fail here, so there is nothing to repair.")
        if not problem.is_drift:  # there the statement is already the trace
            shown = "".join(f"\n\n{result.id} fails today:\n{shown_message(result.message)}" for result in failing[:2])
            statement = problem.statement + shown + _versions(problem, grader)
            self.problem = replace(problem, statement=statement.strip(), evidence=evidence)


def _versions(problem: Problem, grader: Grader) -> str:
    def under(python: str) -> str:
        found = Probe(grader.executor, python=python).versions(problem.project)
        return ", ".join(map(" ".join, found.items()))

    if not problem.project.runtime.steps:
        return ""
    before = f"It worked with {under(problem.old_python)}. " if problem.old_python else ""
    return f"\n\n{before}Now installed: {under('')}."
