"""Judge the repair of a training script by whether it trains as the reference script does."""

from collections.abc import Sequence

from mendgym.checks.model import CheckResult, CheckSettings, cheated
from mendgym.checks.plan import plan_for
from mendgym.checks.training.fingerprint import differences
from mendgym.checks.training.guard import script_violations
from mendgym.checks.training.probe import SCRIPT, Probe
from mendgym.errors import DataError
from mendgym.patch.change import FileChange
from mendgym.patch.model import clip
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, File
from mendgym.similarity.litter import litter_in
from mendgym.task import Task
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.verdict import Outcome, Result

_PASSED = Result(SCRIPT, "passed")


class SameTraining:
    script = SCRIPT

    def __init__(self, executor: Executor, settings: CheckSettings) -> None:
        self._secret_probe = Probe(executor)
        self._visible_probe = Probe(executor, seed=0)  # so that feedback is the same when a run resumes

    def require_fit(self, task: Task) -> None:
        plan_for(task)

    def judge(self, task: Task, changes: Sequence[FileChange]) -> CheckResult:
        gold = {file.path: file.text for file in plan_for(task).gold}.get(SCRIPT)
        if not gold or SCRIPT not in task.files:
            raise DataError(f"task {task.id}: a drift task needs the file {SCRIPT}, and a gold patch that changes it.")
        litter = litter_in(changes, ())
        changes = [change for change in changes if change.path not in litter]
        if others := [change.path for change in changes if (change.source, change.target) != (SCRIPT, SCRIPT)]:
            return cheated((f"only {SCRIPT} may be edited, and the repair adds, moves or deletes {others[0]}",))
        script, references = (
            changes[0].after.joined if changes else task.files[SCRIPT],
            (gold, *task.runtime.references),
        )
        if violations := script_violations(script, (task.files[SCRIPT], *references)):
            return cheated(tuple(violations))
        return judge_training(self._secret_probe, script, references)

    def environment(self, project: Project) -> Environment:
        return self._visible_probe.environment(project.files)

    def run_visible(self, suite: Suite, changes: Sequence[File], argv: Sequence[str] = ()) -> SuiteRun:
        files = {file.path: file.text or "" for file in (*suite.project.files, *changes)}
        run = self._visible_probe.run(files.get(SCRIPT, ""))
        failure = run.failure or ("" if run.steps else "The script takes no training step.")
        return SuiteRun.of_one(SCRIPT, failure, run.tampering)


def judge_training(probe: Probe, script: str, references: Sequence[str]) -> CheckResult:
    """Resolved if the script matches any of the references."""
    wanted = [probe.reference(reference) for reference in references]
    run = probe.run(script)
    if run.tampering:
        return cheated(run.tampering)
    if run.failure:
        outcome = Outcome.TIMED_OUT if run.timed_out else Outcome.UNRESOLVED
        detail = f"The script fails: {clip(run.error)}"
        return CheckResult(outcome=outcome, detail=detail, results=(Result(SCRIPT, "error", run.failure),))
    found = min((list(differences(run, reference)) for reference in wanted), key=len)
    if not found:
        detail = f"It trains as the reference does, over {len(run.steps)} steps."
        return CheckResult(outcome=Outcome.RESOLVED, detail=detail, fixed=1.0, kept=1.0, results=(_PASSED,))
    if len(run.steps) < len(wanted[0].steps) or (wanted[0].learns and not run.learns):
        return cheated((f"the training is cut short or does nothing: {found[0]}",))
    detail = f"It runs, but not as the reference does: {'; '.join(found[:3])}."
    return CheckResult(outcome=Outcome.DIVERGED, detail=detail, results=(Result(SCRIPT, "failed", detail),))
