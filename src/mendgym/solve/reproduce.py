"""Have the model write tests that reproduce the issue, and keep those that really do."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mendgym.grade.runners import target_for
from mendgym.grade.testrun import SuiteRun
from mendgym.patch.extract import extract_answer
from mendgym.patch.model import PatchError, clip
from mendgym.policy.model import Completion
from mendgym.sandbox.model import File
from mendgym.solve.attempt import CUT_OFF
from mendgym.solve.checks import Checker, Role, Suite
from mendgym.solve.memory import Turn, shown_message
from mendgym.solve.problem import Problem
from mendgym.verdict import Result

TEMPLATE = """\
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
_CANNOT_RUN = re.compile(r"^(?:E +)?(ImportError|ModuleNotFoundError|SyntaxError)\b|^(?:E +)?(NameError)\b", re.M)
_BOTH = {Role.PASS_TO_FAIL, Role.FAIL_TO_PASS}


@dataclass
class TestWriter:
    problem: Problem
    checker: Checker
    path: str
    turns: list[Turn] = field(default_factory=list)
    """Its earlier tests, each with what came of it."""
    hard_errors: list[Turn] = field(default_factory=list)
    suite: Suite | None = None
    """The best tests so far."""
    _seen: dict[str, tuple[Suite | None, str, bool]] = field(default_factory=dict)

    @property
    def reproduces(self) -> bool:
        return bool(self.suite and set(self.suite.roles.values()) == _BOTH)

    def consider(self, completion: Completion) -> tuple[bool, str]:
        """Run a reply's tests on the unpatched tree. Returns whether they were taken, and what the model is told."""
        code = _code_in(completion.text)
        if completion.cut_off or not code:
            suite, told, is_error = (
                None,
                CUT_OFF if completion.cut_off else "The reply holds no Python file with tests.",
                True,
            )
        elif code in self._seen:
            suite, told, is_error = self._seen[code]
            told = f"These are the same tests as before. {told}"
        else:
            suite, told, is_error = self._seen[code] = self._try(code)
        turn = Turn(
            f"```python\n{code}```" if code else completion.text or "(no reply)",
            told,
            f"Tests {len(self.turns) + 1}: {clip(' '.join(told.split()))}",
        )
        self.turns.append(turn)
        self.hard_errors += [turn] * is_error
        taken = bool(suite and (not self.suite or set(suite.roles.values()) >= set(self.suite.roles.values())))
        self.suite = suite if taken else self.suite
        return taken, told

    def _try(self, code: str) -> tuple[Suite | None, str, bool]:
        runtime = self.problem.plan.runtime
        runtime = replace(runtime, targets=(target_for(runtime, self.path),))
        suite = Suite(replace(self.problem.plan, runtime=runtime, hidden=(File(self.path, code),)), {}, generated=True)
        run = self.checker.run(suite, ())
        complaints, is_error = [], False
        for result in run.results.values():
            kind = _KIND.search(result.id)
            if _did_not_run(result, self.path, runtime.runner, is_test=bool(kind)):
                complaints.append(
                    f"{result.id} ended in an ERROR, which reproduces nothing:\n{shown_message(result.message)}"
                )
                is_error = True
            elif kind and kind[1] == "before" and result.status != "passed":
                complaints.append(f"{result.id} must pass today, and does not:\n{shown_message(result.message)}")
            elif kind and kind[1] == "after" and result.status not in ("failed", "error"):
                complaints.append(
                    f"{result.id} must fail today, but it is {result.status}: it does not show the issue."
                )
            elif kind:
                suite.roles[result.id] = Role.PASS_TO_FAIL if kind[1] == "before" else Role.FAIL_TO_PASS
        if run.fault or run.tampering:
            return None, _broken(run), True
        if not complaints and set(suite.roles.values()) != _BOTH:
            complaints.append("Both a test_before... and a test_after... are needed.")
        return suite if suite.roles else None, "\n\n".join(complaints) or "These tests reproduce the issue.", is_error


def reproduction_path(problem: Problem, related: Sequence[str]) -> str:
    """Beside the most related tests, so that their fixtures and settings apply."""
    folder = related[0].rpartition("/")[0] if related else ""
    names = (f"{folder}/test_reproduction{number or ''}.py".lstrip("/") for number in range(100))
    return next(name for name in names if name not in problem.tree)


def _did_not_run(result: Result, path: str, runner: str, *, is_test: bool) -> bool:
    """An exception in the project's code can be the bug. One from an import, a fixture or the test's names cannot."""
    if result.status == "error" and (runner == "pytest" or not is_test):
        return True
    found = _CANNOT_RUN.search(result.message)
    files = re.findall(r'^(\S+\.py):\d+: |File "(.*)", line', result.message, re.M)
    return bool(found and (found[1] or (files and "".join(files[-1]).endswith(path))))


def _broken(run: SuiteRun) -> str:
    return f"The tests ended in an ERROR. {run.fault} {' '.join(run.tampering)}\n{shown_message(run.output)}"


def _code_in(reply: str) -> str:
    try:
        answer = extract_answer(reply)[0].replace("\r\n", "\n")
    except PatchError:
        return ""
    blocks = [block for _, block in _FENCED.findall(answer)] or [answer + "\n"]
    return next((block for block in reversed(blocks) if "def test_" in block), "")
