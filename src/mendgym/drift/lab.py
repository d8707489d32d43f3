"""Make drift tasks, and check each one by running it."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

from mendgym.checks.training.fingerprint import TrainingRun, differences
from mendgym.checks.training.guard import script_violations
from mendgym.checks.training.probe import SCRIPT, Probe
from mendgym.drift.catalogue import plausibility
from mendgym.drift.corpus import Pair
from mendgym.drift.primitives import SUFFIX, primitives
from mendgym.drift.proposal import Invalid, Proposal, parse_proposal
from mendgym.drift.recovery import lost_value
from mendgym.drift.syntax import Script
from mendgym.errors import DataError, MissingExtraError
from mendgym.grade.grader import Grader
from mendgym.once import Once
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.sandbox.model import Limits
from mendgym.sources.candidates import Skip
from mendgym.task import Runtime, Task


class Lab:
    """Thread-safe. It runs scripts in `grader`'s sandbox, so making tasks and grading them share the warm servers."""

    def __init__(self, grader: Grader | None = None, *, suffix: bool = True) -> None:
        """Without `suffix`, a removed method is not marked `_DEPRECATED`, which gives the answer away."""
        self.grader = grader or Grader(limits=Limits(timeout_s=30))
        self._suffix = suffix
        self._faults: Once[str] = Once(256)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.grader.close()

    @cached_property
    def _probe(self) -> Probe:
        return Probe(self.grader.executor, seed=0)  # a fixed seed keeps statements the same from run to run

    @cached_property
    def versions(self) -> Mapping[str, str]:
        """The library versions in the sandbox."""
        return self._probe.versions()

    def inject(self, script: str, reply: str, *, category: str = "", name: str = "script") -> Task | Invalid:
        """Break a working script as a generator's reply proposes. Raises `DataError` if the script itself is unfit."""
        self.require_fit(script, name)
        proposal = parse_proposal(reply)
        if isinstance(proposal, Invalid):
            return proposal
        primitive = primitives()[proposal.primitive_type]
        if category and primitive.category != category:
            return Invalid("off_category", f"{primitive.name} is {primitive.category}, and {category} was asked for.")
        broken = self.broken(script, proposal)
        if broken == script:
            return Invalid("no_change", "Nothing in the script matches the parameters.")
        try:
            parsed = Script(script), Script(broken)
        except ValueError:
            return Invalid("malformed", "The edited script is not valid Python, which no library release could cause.")
        if tricks := script_violations(broken, [script]):
            return Invalid("malformed", f"The edit is no drift: {tricks[0].replace('the repair', 'it')}.")
        run = self._probe.run(broken)
        if not run.raised:
            return Invalid("does_not_break", run.failure or "The script still runs to its end, so there is no trace.")
        if lost := lost_value(*parsed, run.error):
            return Invalid("unrecoverable", f"Neither the script nor the trace gives back {lost}.")
        extra = {
            "script": name,
            "category": primitive.category,
            "primitive": primitive.name,
            "proposal": proposal.to_json(),
            "plausibility": plausibility(proposal),
        }
        return self._task(task_id(name, broken), run.failure, broken, (script,), name, extra)

    def require_fit(self, script: str, name: str) -> None:
        """Raises `DataError` unless the script trains in the sandbox, and does the same each time."""
        if fault := self._unfit(script):
            raise DataError(f"{name} cannot be a reference: {fault}")

    def broken(self, script: str, proposal: Proposal) -> str:
        """The edited script, without running it."""
        edited = primitives()[proposal.primitive_type].edit(script, **proposal.params)
        if not self._suffix and proposal.primitive_type == "RemoveDeprecatedMethod":
            return edited.replace(proposal.params["method_name"] + SUFFIX, proposal.params["method_name"])
        return edited

    def from_pair(self, pair: Pair, category: str = "") -> Task | Skip:
        """The task of getting from a script that an upgrade broke to its fixed version."""
        if fault := next(filter(None, map(self._unfit, pair.fixed)), None):
            return Skip("the fixed script is unfit", fault)
        old = self._probe.run(pair.old)
        statement = old.failure or _silent_statement(old, [self._probe.run(fixed) for fixed in pair.fixed])
        if not statement:
            return Skip("the old script already trains like the fixed one")
        extra = {"script": pair.name, "category": category, "silent": not old.failure}
        return self._task(pair.name, statement, pair.old, pair.fixed, pair.name, extra)

    def _unfit(self, script: str) -> str:
        """Why a script cannot serve as a reference, if it cannot."""

        def find() -> str:
            if "transformers" not in self.versions:
                raise MissingExtraError.of("drift", "Running training scripts")
            run = self._probe.run(script)
            if run.failure or not run.steps:
                return run.failure[-600:] or "it takes no optimizer step."
            varying = next(differences(self._probe.run_again(script), run), "")
            return varying and f"run a second time, {varying}."

        return self._faults.get(script, find)

    def _task(
        self, name: str, statement: str, broken: str, fixed: tuple[str, ...], script: str, extra: dict[str, Any]
    ) -> Task:
        return Task(
            id=name,
            statement=statement,
            gold=FileChange(SCRIPT, SCRIPT, Text.of(broken), Text.of(fixed[0])).render(),
            files={SCRIPT: broken},
            repo=script,  # so that a split by repository is a split by script
            fail_to_pass=(SCRIPT,),
            runtime=Runtime(runner="training", references=fixed[1:]),
            extra=extra | {"versions": json.dumps(self.versions)},
        )


def task_id(name: str, broken: str) -> str:
    return f"{name}-{hashlib.sha256(broken.encode('utf-8', 'replace')).hexdigest()[:10]}"


def _silent_statement(run: TrainingRun, references: list[TrainingRun]) -> str:
    found = min((list(differences(run, reference)) for reference in references), key=len)
    lines = "".join(f"\n- {difference}" for difference in found)
    return lines and f"The script raises no error, but no longer trains as it did before the upgrade:{lines}"
