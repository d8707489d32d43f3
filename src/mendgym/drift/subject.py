"""One working script, and the breakages of it that have been checked by running them."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from mendgym.drift.library import Release, Usage, release_for
from mendgym.drift.proposal import NO_MATCH, NOT_PYTHON, InvalidError, Proposal
from mendgym.drift.recovery import undecidable
from mendgym.drift.syntax import Script
from mendgym.kinds.script.blame import remedy_for
from mendgym.kinds.script.faults import Repair, gold_without
from mendgym.kinds.script.feeding import why_it_learns_nothing
from mendgym.kinds.script.fingerprint import TrainingRun, differences
from mendgym.kinds.script.guard import script_violations
from mendgym.kinds.script.probe import Probe
from mendgym.kinds.script.releasing import UnfitReleaseError
from mendgym.toolchains.evidence import Evidence
from mendgym.toolchains.model import Project

_CLEARLY = 20  # times the tolerances, so that no secret seed lets a silent change pass
_REJECTED_NAME = re.compile(r"(?:argument|attribute|import name|module named|KeyError:) '(\w+)'")


class Breakage(NamedTuple):
    broken: str
    fixed: str
    statement: str
    evidence: Evidence
    release: tuple[str, ...] = ()


class Subject:
    def __init__(self, script: str, project: Project, probe: Probe) -> None:
        self.script, self.project, self._probe = script, project, probe

    @cached_property
    def _again(self) -> TrainingRun:
        return self._probe.run_again(self.script, self.project, lists_calls=True)

    @cached_property
    def usage(self) -> Usage:
        return Usage(self.script, self._again.calls)

    @cached_property
    def fault(self) -> str:
        """Why the script cannot serve as a reference, if it cannot."""
        run = self.run(self.script)
        if run.failure or not run.steps:
            return f"{run.failure[-600:]}\n{remedy_for(run)}".strip() or "it takes no optimizer step."
        if in_vain := why_it_learns_nothing(run):
            return f"its model can learn nothing: {in_vain}"
        varying = next(differences(self._again, run), "")
        return varying and f"run a second time, {varying}."

    def run(self, script: str, release: tuple[str, ...] = ()) -> TrainingRun:
        return self._probe.run(script, replace(self.project, runtime=replace(self.project.runtime, release=release)))

    def hides_a_failure(self, broken: str) -> bool:
        """Whether the first error of `broken` stands in the way of another, about another name that the fix drops."""
        first, faults = self.run(broken).error, Repair(broken, self.script, broken).faults
        if not first or len(faults) < 2:
            return False
        dropped = _words(broken) - _words(self.script) - _words(first)
        for fault in faults:
            error = self.run(gold_without(broken, self.script, fault)).error
            if dropped.intersection(_REJECTED_NAME.findall(error)):
                return True
        return False

    def edited(self, broken: str, proposal: Proposal | None) -> Breakage:
        """Check an edit, or raise `InvalidError`. Several changes come with no proposal, as each was checked alone."""
        try:
            working, edited = Script(self.script), Script(broken)
        except ValueError as error:
            raise InvalidError(*NOT_PYTHON) from error
        if working.is_same(broken):
            raise InvalidError(*NO_MATCH)
        if tricks := script_violations(broken, [self.script]):
            raise InvalidError("malformed", f"The edit is no drift: {tricks[0].replace('the repair', 'it')}.")
        if proposal:
            self._require_library_calls(proposal)
        run = self.run(broken)
        if not run.raised:
            detail = run.failure or "The script still runs to its end, so there is no trace."
            raise InvalidError("does_not_break", detail)
        if lost := proposal and undecidable(working, edited, proposal, run.error, run.evidence):
            raise InvalidError("unrecoverable", f"Neither the script nor the trace gives back {lost}.")
        return Breakage(broken, self.script, run.failure, run.evidence)

    def released(self, proposals: Sequence[Proposal]) -> Breakage:
        """Check a release with these changes, or raise `InvalidError`."""
        release = Release.joined([release_for(self.usage, proposal) for proposal in proposals])
        fixed, before = self.usage.script.edited(release.edits), self.run(self.script)
        try:
            run = self.run(self.script, release.texts)
        except UnfitReleaseError as error:
            raise InvalidError("implausible", str(error)) from error
        if not run.raised and (run.failure or not any(differences(run, before, outputs=False, slack=_CLEARLY))):
            raise InvalidError("does_not_break", run.failure or "The script trains as it did.")
        if script_violations(fixed, [self.script]):
            raise InvalidError("malformed", "The repair that it calls for would count as cheating.")
        if release.edits and (fault := self._unlike(self.run(fixed, release.texts), before)):
            raise InvalidError("unrecoverable", f"The script cannot simply follow that change: {fault}")
        if not release.edits and not self._unlike(self.run(_without_line(self.script, run), release.texts), before):
            raise InvalidError("does_not_break", "The script does as well without that call.")
        statement = run.failure or silent_statement(run, [before])
        shown = f"{statement}\n{run.evidence.text}"
        unseen = [word for word in _words(fixed) - _words(self.script) if word not in shown]
        if unseen and len(proposals) == 1:
            raise InvalidError("unrecoverable", f"Neither the trace nor the library shows {min(unseen)}.")
        return Breakage(self.script, fixed, statement, run.evidence, release.texts)

    @staticmethod
    def _unlike(run: TrainingRun, before: TrainingRun) -> str:
        return run.error or next(differences(run, before), "")

    def _require_library_calls(self, proposal: Proposal) -> None:
        """Refuse a change to Python's own functions, or the script's, which are the same after any release."""
        script, params = self.usage.script, proposal.params
        name = params.get("old_name") or params.get("function_name") or params.get("config_class")
        if module := params.get("old_module"):
            imports = [node for node in script.nodes if isinstance(node, ast.Import | ast.ImportFrom)]
            names = {
                a.asname or a.name for n in imports for a in n.names if module in (getattr(n, "module", ""), a.name)
            }
            calls = [call for call in script.calls() if ast.unparse(call.func).partition(".")[0] in names]
        else:
            calls = list(script.calls(name.removesuffix(".__init__"))) if name else []
        if calls and proposal.primitive_type == "RenameApiCall":
            self.usage.renamable(calls, params["old_name"])
        elif calls:
            self.usage.to_libraries(calls)


def silent_statement(run: TrainingRun, references: Sequence[TrainingRun]) -> str:
    found = min((list(differences(run, reference)) for reference in references), key=len)
    lines = "".join(f"\n- {difference}" for difference in found)
    return lines and f"The script raises no error, but no longer trains as it did before the upgrade:{lines}"


def _without_line(script: str, run: TrainingRun) -> str:
    lines = script.split("\n")
    for _, number in run.frames[-1:]:
        lines[number - 1 : number] = [re.sub(r"\S.*", "pass", line) for line in lines[number - 1 : number]]
    return "\n".join(lines)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[A-Za-z_]\w*", text))
