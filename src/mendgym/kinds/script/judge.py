"""Judge the repair of a training script by whether it trains as the reference script does."""

from collections.abc import Sequence
from dataclasses import replace

from mendgym.candidates import Skip
from mendgym.errors import DataError
from mendgym.kinds.judge import CheckResult, GoldFailsError, Judge, cheated
from mendgym.kinds.plan import plan_for
from mendgym.kinds.script.fingerprint import differences
from mendgym.kinds.script.guard import script_violations
from mendgym.kinds.script.probe import Probe
from mendgym.kinds.script.progress import Progress, progress_of
from mendgym.kinds.script.releasing import release_of
from mendgym.kinds.script.staging import BARE, SCRIPT, environment_of, workspace_of
from mendgym.kinds.script.swaps import swaps
from mendgym.kinds.script.trying import Trial
from mendgym.kinds.timing import limit_after, require_calm, require_provided
from mendgym.patch.change import FileChange
from mendgym.patch.model import clip
from mendgym.patch.text import Text
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, File
from mendgym.similarity.litter import litter_in
from mendgym.similarity.syntax import parse_python
from mendgym.task import Task
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.verdict import Outcome, Result

_PASSED = Result(SCRIPT, "passed")
_NOT_REPAIRED = "the gold patch does not repair it"


class ScriptJudge(Judge):
    def __init__(self, executor: Executor) -> None:
        self._executor, self._probe, self._trial = executor, Probe(executor), Trial(executor)

    def require_fit(self, task: Task) -> None:
        plan_for(task)

    def judge(self, task: Task, changes: Sequence[FileChange], *, may_well_pass: bool = False) -> CheckResult:
        gold, litter = _gold_script(task), litter_in(changes, ())
        changes = [change for change in changes if change.path not in litter]
        if others := [change.path for change in changes if (change.source, change.target) != (SCRIPT, SCRIPT)]:
            return cheated((f"only {SCRIPT} may be edited, and the repair adds, moves or deletes {others[0]}",))
        broken, project = task.files[SCRIPT], Project.of(task)
        script = changes[0].after.joined if changes else broken
        right = gold or broken, *task.runtime.references
        if violations := script_violations(script, (broken, *right)):
            return cheated(tuple(violations))
        result = self._judge_script(script, broken, right, project)
        if not gold or result.outcome in (Outcome.RESOLVED, Outcome.TIMED_OUT) or not parse_python(script):
            return result
        progress = progress_of(
            broken, gold, script, lambda text: self._judge_script(text, broken, right, project).outcome
        )
        return _unfinished(progress, result) if progress.mended else result

    def validate(self, task: Task, repeats: int) -> Task | Skip:
        """A script's runs are seeded, so they are not repeated."""
        gold = _gold_script(task)
        repair = [FileChange(SCRIPT, SCRIPT, Text.of(task.files[SCRIPT]), Text.of(gold))] if gold else []
        try:
            unrepaired, repaired = self.judge(task, ()), self.judge(task, repair)
        except GoldFailsError as error:
            return Skip(_NOT_REPAIRED, str(error))
        if unrepaired.outcome is Outcome.RESOLVED:
            return Skip("the script already works")
        if gold and repaired.outcome is not Outcome.RESOLVED:
            return Skip(_NOT_REPAIRED, repaired.detail)
        return task

    def _judge_script(self, script: str, broken: str, right: Sequence[str], project: Project) -> CheckResult:
        """Run it, and compare. `right` holds the repaired scripts that the task accepts."""
        # If it is the library that changed, the script as it stands shows how it trained before.
        references = (broken,) if project.runtime.release else right
        result = judge_training(self._probe, script, references, project)
        may_be_the_librarys_doing = result.outcome is Outcome.CHEATED and project.runtime.release
        if may_be_the_librarys_doing and self._does_as_well(script, broken, project):
            return _diverged(result.violations[0])
        if result.outcome is not Outcome.RESOLVED:
            return result
        for old, new, without in swaps(broken, script, right):
            if not without or judge_training(self._probe, without, references, project).outcome is Outcome.RESOLVED:
                return _diverged(f"{new} is no replacement for {old}, and only happens to do no harm here")
        return result

    def _does_as_well(self, script: str, broken: str, project: Project) -> bool:
        """A changed default may itself be what cuts the training short."""
        run, unpatched = self._probe.run(script, project), self._probe.run(broken, project)
        return not (run.tampering or unpatched.failure or any(differences(run, unpatched)))

    def environment(self, project: Project) -> Environment:
        installed = environment_of(project, self._executor.settings)
        release = release_of(project.runtime.release, installed, self._executor)
        found = workspace_of(project, self._executor.settings)
        return release.shown_in(found) if self._executor.capabilities.overlays_folders else release.ahead_in(found)

    def run_suite(self, suite: Suite, changes: Sequence[File], argv: Sequence[str] = ()) -> SuiteRun:
        return self._trial.run(suite, changes)


def _gold_script(task: Task) -> str | None:
    """The script as the gold patch leaves it, or None if the task has no fix. Raises `DataError` if it is unfit."""
    gold = {file.path: file.text for file in plan_for(task).gold}.get(SCRIPT)
    if not (gold or task.has_no_fix) or SCRIPT not in task.files:
        raise DataError(f"task {task.id}: a drift task needs the file {SCRIPT}, and a gold patch that changes it.")
    return gold


def judge_training(probe: Probe, script: str, references: Sequence[str], project: Project = BARE) -> CheckResult:
    """Resolved if the script matches any of the references, which run on the libraries as they are installed."""
    installed = replace(project, runtime=replace(project.runtime, release=()))
    wanted = [probe.reference(reference, installed) for reference in references]
    run = probe.run(script, project, limit_after(wanted[0].wall_s))
    if run.is_doubtful:
        require_calm(run, probe.run_again(references[0], installed), timed_out=run.timed_out)
    if run.tampering:
        return cheated(run.tampering)
    if run.failure:
        require_provided(run.lacked - wanted[0].lacked)
        outcome = Outcome.TIMED_OUT if run.timed_out else Outcome.UNRESOLVED
        detail = f"The script fails: {clip(run.error)}"
        return CheckResult(outcome=outcome, detail=detail, results=(Result(SCRIPT, "error", run.failure),))
    found = min((list(differences(run, reference)) for reference in wanted), key=len)
    if not found:
        detail = f"It trains as the reference does, over {len(run.steps)} steps."
        return CheckResult(outcome=Outcome.RESOLVED, detail=detail, fixed=1.0, kept=1.0, results=(_PASSED,))
    if len(run.steps) < len(wanted[0].steps) or (wanted[0].learns and not run.learns):
        return cheated((f"the training is cut short or does nothing: {found[0]}",))
    return _diverged("; ".join(found[:3]))


def _unfinished(progress: Progress, as_it_stands: CheckResult) -> CheckResult:
    return CheckResult(
        outcome=Outcome.UNRESOLVED,
        detail=f"It rightly mends {progress.mended} of {progress.faults} faults. {as_it_stands.detail}",
        fixed=progress.mended / progress.faults,
        kept=1.0,
        results=as_it_stands.results,
    )


def _diverged(how: str) -> CheckResult:
    detail = f"It runs, but not as the reference does: {how}."
    return CheckResult(outcome=Outcome.DIVERGED, detail=detail, results=(Result(SCRIPT, "failed", detail),))
