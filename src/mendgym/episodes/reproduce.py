"""Have the model write tests that reproduce the issue, and keep those that really do."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from mendgym.episodes.attempt import CUT_OFF
from mendgym.episodes.survey import Survey
from mendgym.episodes.visible import Checklist
from mendgym.grade.model import Grading
from mendgym.patch.extract import extract_answer
from mendgym.patch.model import PatchError, clip
from mendgym.patch.paths import parents
from mendgym.policy.model import Completion, Message
from mendgym.prompts.attempts import Attempt, Expectation
from mendgym.prompts.excerpts import Span
from mendgym.prompts.located import literal
from mendgym.prompts.memory import Exchange, feedback, patch_exchange, shown_message
from mendgym.prompts.passages import passages_of
from mendgym.sandbox.model import File
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Suite
from mendgym.toolchains.results import SuiteRun

_TEMPLATE = """\
Write tests that reproduce this issue.

<issue>
{issue}
</issue>

{files}
Reply with one fenced Python file for {runner}, to be saved as {path}.
It needs two short tests that run the project's code:
- `test_before...` asserts today's wrong behaviour. It must pass now, and fail once the issue is fixed.
- `test_after...` asserts the right behaviour. It must fail now, and pass once the issue is fixed.
"""
_FENCED = re.compile(r"^(`{3,})[ \t]*(?:python3?|py)?[ \t]*\n(.*?)^\1[ \t]*$", re.M | re.S)
_KIND = re.compile(r"(?:::|\.)test_(before|after)\w*(?:\[.*)?$")
_PARAMETERS = re.compile(r"def test\w*\(([^)]*)")
_FIXTURES_SHOWN = 6
_EXPECTED = {"before": Expectation.PASS_TO_FAIL, "after": Expectation.FAIL_TO_PASS}
_BOTH = set(_EXPECTED.values())


class _Trial(NamedTuple):
    checklist: Checklist | None
    told: str
    is_error: bool


class TestWriter:
    def __init__(self, survey: Survey, grader: Grading) -> None:
        self._survey, self._grader, self._project = survey, grader, survey.problem.project
        # Beside the most related tests, so that their fixtures and settings apply.
        folder = survey.related[0].rpartition("/")[0] if survey.related else ""
        names = (f"{folder}/test_reproduction{number or ''}.py".lstrip("/") for number in range(100))
        self._path = next(name for name in names if name not in survey.problem.tree)
        self._seen: dict[str, _Trial] = {}
        self._hard_errors: list[Exchange] = []
        self.exchanges: list[Exchange] = []
        self.checklist: Checklist | None = None  # the best tests so far

    @property
    def reproduces(self) -> bool:
        return _shown_by(self.checklist) == _BOTH

    def prompt(self, attempts: Sequence[Attempt], memory: str, budget: int) -> list[Message]:
        earlier = list({"none": [], "errors": self._hard_errors, "full": self.exchanges}[memory])
        if memory == "full" and (tried := [patch_exchange(a, feedback(a)) for a in attempts if a.is_candidate]):
            patches = "\n\n".join(f"{exchange.answer}\n{exchange.feedback}" for exchange in tried)
            doubt = "If these patches do fix the issue, correct the tests. Otherwise give the same tests again."
            told = f"{earlier[-1].feedback}\n\nThe patches tried so far:\n{patches}\n\n{doubt}"
            earlier[-1] = earlier[-1]._replace(feedback=told)
        template = _TEMPLATE.replace("{runner}", self._project.runtime.runner).replace("{path}", literal(self._path))
        problem, sources, related = self._survey.problem, self._survey.sources, self._survey.related[:1]
        wanted = [span for path in related for span in _needed_by(problem.tree, path)]
        return self._survey.located.prompt(template, [*sources[:2], *related], earlier, budget, wanted)

    def consider(self, completion: Completion) -> tuple[bool, str]:
        """Run a reply's tests on the unpatched tree. Returns whether they were taken, and what the model is told."""
        code = _code_in(completion.text)
        if completion.cut_off or not code:
            trial = _Trial(None, CUT_OFF if completion.cut_off else "The reply holds no Python file with tests.", True)
        elif code in self._seen:
            trial = self._seen[code]._replace(told=f"These are the same tests as before. {self._seen[code].told}")
        else:
            trial = self._seen[code] = self._try(code)
        answer = f"```python\n{code}```" if code else completion.text or "(no reply)"
        brief = f"Tests {len(self.exchanges) + 1}: {clip(' '.join(trial.told.split()))}"
        self.exchanges.append(Exchange(answer, trial.told, brief))
        if trial.is_error:
            self._hard_errors.append(self.exchanges[-1])
        taken = bool(trial.checklist) and _shown_by(trial.checklist) >= _shown_by(self.checklist)
        if taken:
            self.checklist = trial.checklist
        return taken, trial.told

    def _try(self, code: str) -> _Trial:
        runtime, toolchain = self._project.runtime, toolchain_for(self._project.runtime)
        suite = Suite(self._project, toolchain.targets(runtime, [self._path]), (File(self._path, code),))
        checklist = Checklist(suite, {}, generated=True)
        run = checklist.run(self._grader)
        if run.fault or run.tampering:
            return _Trial(None, _broken(run), True)
        complaints, is_error = [], False
        for result in run.results.values():
            kind, message = _KIND.search(result.id), shown_message(result.message)
            if toolchain.never_ran(runtime, result, self._path, is_test=bool(kind)):
                complaints.append(f"{result.id} ended in an ERROR, which reproduces nothing:\n{message}")
                is_error = True
            elif kind and kind[1] == "before" and result.status != "passed":
                complaints.append(f"{result.id} must pass today, and does not:\n{message}")
            elif kind and kind[1] == "after" and result.status not in ("failed", "error"):
                complaints.append(
                    f"{result.id} must fail today, but it is {result.status}: it does not show the issue."
                )
            elif kind:
                checklist.expected[result.id] = _EXPECTED[kind[1]]
        if not complaints and _shown_by(checklist) != _BOTH:
            complaints.append("Both a test_before... and a test_after... are needed.")
        told = "\n\n".join(complaints) or "These tests reproduce the issue."
        failing = (run.results[test] for test, wanted in checklist.expected.items() if wanted is _EXPECTED["after"])
        checklist = replace(checklist, today="".join(shown_message(result.message) for result in islice(failing, 1)))
        return _Trial(checklist if checklist.expected else None, told, is_error)


def _needed_by(tree: Mapping[str, str], path: str) -> Iterator[Span]:
    """What a test beside this file's would use too: its imports, and the fixtures that its tests take."""
    yield Span(path, 1, 1)
    taken = {name for parameters in _PARAMETERS.findall(tree[path]) for name in re.findall(r"\w+", parameters)}
    holders = (path, *(f"{folder}/conftest.py" for folder in reversed([*parents(path)])), "conftest.py")
    fixtures = (
        (p, passage)
        for p in holders
        if p in tree
        for passage in passages_of(tree[p])
        if passage.name in taken | {"setUp"}
    )
    yield from (Span(p, passage.start + 1, passage.end) for p, passage in islice(fixtures, _FIXTURES_SHOWN))


def _shown_by(checklist: Checklist | None) -> set[Expectation]:
    return set(checklist.expected.values()) if checklist else set()


def _broken(run: SuiteRun) -> str:
    return f"The tests ended in an ERROR. {run.fault} {' '.join(run.tampering)}\n{shown_message(run.output)}"


def _code_in(reply: str) -> str:
    try:
        answer = extract_answer(reply)[0].replace("\r\n", "\n")
    except PatchError:
        return ""
    blocks = [block for _, block in _FENCED.findall(answer)] or [answer + "\n"]
    return next((block for block in reversed(blocks) if "def test_" in block), "")
