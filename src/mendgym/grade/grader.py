"""Give changes a verdict, and decide whose fault a failure is."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

from mendgym.errors import DataError, MendgymError
from mendgym.forking import no_fork
from mendgym.grade.baselines import score_baseline
from mendgym.grade.score import read_reply, refused, score_changes
from mendgym.grade.settings import Settings
from mendgym.kinds import check_type
from mendgym.kinds.model import Check, CheckResult, CheckSettings, GoldFailsError
from mendgym.kinds.plan import plan_for
from mendgym.patch.model import PatchError, Refusal
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import OutageError
from mendgym.similarity.gold import prepare_gold
from mendgym.similarity.reading import Reading
from mendgym.task import Runtime, Task
from mendgym.verdict import Outcome, Verdict, unscored
from mendgym.workspace.model import Workspace

_DIVERGED_REWARD = -0.05  # training that is silently wrong is worse than no repair
_CRASH_COST = 0.04  # at most, below that: a script must gain nothing by hiding its fault behind a crash
_MOST_FOR_PROGRESS = 0.5  # times the share of a script's faults that are mended
_CRASHES = (Outcome.UNRESOLVED, Outcome.TIMED_OUT, Outcome.SYNTAX_ERROR)
_PAUSES_S = (0.05, 0.5)
_MOSTLY_PASSES = 0.5  # of real patches that are at least as similar to the gold


class _Warm(NamedTuple):
    pid: int
    executor: Executor
    checks: dict[type[Check], Check]


@dataclass(kw_only=True, eq=False)
class Grader(Settings):
    """Holds warm sandboxes, so keep one and share it between threads. A pickled copy starts its own."""

    _warm: _Warm | None = field(default=None, init=False, repr=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_warm": None}

    def close(self) -> None:
        """End the sandboxes, and any run in them, whose reward is then None. Using it again starts new ones."""
        with no_fork:
            warm, self._warm = self._warm, None
        if warm and warm.pid == os.getpid():
            warm.executor.close()

    def grade(self, task: Task, reply: str, *, cut_off: bool = False) -> Verdict:
        """Like `score`, but with the tests' say. If the task or the sandbox is at fault, `reward` is None.

        `cut_off` says that the reply hit the token limit.
        """
        if self.baseline:
            return _blamed(task, partial(score_baseline, self.baseline, task, reply))
        if cut_off:
            return _blamed(task, partial(self._truncated, task))
        return grade_changes(self, task, partial(read_reply, task, reply, strict=self.strict))

    def workspace(self, task: Task) -> Workspace:
        """The task's base tree, open for commands. Close it. Raises `MendgymError` if it cannot be made."""
        if not (task.files or task.clone):
            raise DataError(f"task {task.id}: it has no files to work on. Pass --clones.")
        project = plan_for(self.prepared(task)).suite.project
        environment = self.check_for(project.runtime).environment(project)
        return Workspace(project, environment, self.executor, partial(self._grade_tree, task))

    @property
    def executor(self) -> Executor:
        """Runs anything else in the same sandboxes."""
        return self._in_this_process().executor

    def check_for(self, runtime: Runtime) -> Check:
        with no_fork:
            _, executor, checks = self._in_this_process()
            if (kind := check_type(runtime)) not in checks:
                checks[kind] = kind(executor, CheckSettings(self.rules, self.all_tests))
            return checks[kind]

    def _in_this_process(self) -> _Warm:
        with no_fork:
            if not self._warm or self._warm.pid != os.getpid():  # a forked worker cannot share the pipes
                self._warm = _Warm(os.getpid(), Executor(self), {})
            return self._warm

    def _grade_tree(self, task: Task, read: Callable[[], Reading]) -> Verdict:
        def as_diff() -> str:
            with suppress(PatchError):
                return "".join(change.render() for change in read().files)
            return ""

        return _blamed(task, lambda: self.grade(task, as_diff())) if self.baseline else grade_changes(self, task, read)

    def _truncated(self, task: Task) -> Verdict:
        prepare_gold(task)  # a fault of the task comes first
        return refused(task, PatchError(Refusal.TRUNCATED, "The reply hit the token limit."), self.shaping)


def grade_changes(grader: Grader, task: Task, read: Callable[[], Reading]) -> Verdict:
    """The verdict on the changes that `read` gives, wherever they come from. It may refuse them with a `PatchError`."""

    check = None

    def grade() -> Verdict:
        nonlocal check
        check = check or (grader.check_for(task.runtime) if grader.run else None)  # the same on a second try
        prepared = grader.prepared(task) if check else task
        if check:
            check.require_fit(prepared)
        try:
            changes = read()
        except PatchError as error:
            return refused(task, error, grader.shaping)
        verdict = score_changes(task, changes, grader.shaping)
        if not check:
            return verdict
        result = check.judge(prepared, changes.files, may_well_pass=verdict.similarity >= _MOSTLY_PASSES)
        verdict = _with_result(verdict, result, grader)
        if check.script and verdict.outcome is Outcome.UNRESOLVED and result.fixed:
            return replace(verdict, reward=round(_MOST_FOR_PROGRESS * result.fixed, 6))
        if check.script and verdict.outcome in _CRASHES:
            return replace(verdict, reward=round(_DIVERGED_REWARD - _CRASH_COST * (1 - verdict.similarity), 6))
        if check.script and verdict.outcome is Outcome.RESOLVED and verdict.reward is not None:
            gold = prepare_gold(task).reading
            sizes = changes.without_litter(gold.paths).size, gold.size
            return replace(verdict, reward=grader.shaping.trained_reward(verdict.reward, *sizes))
        return verdict

    def despite_an_outage() -> Verdict:
        for pause_s in _PAUSES_S:
            with suppress(OutageError, OSError):
                return grade()
            time.sleep(pause_s)
        return grade()

    return _blamed(task, despite_an_outage)


def _blamed(task: Task, grade: Callable[[], Verdict]) -> Verdict:
    """A model's mistake is returned, so whatever is raised is the task's fault or ours."""
    try:
        return grade()
    except Exception as error:  # not even a bug of ours may cost the rest of the batch
        return fault_verdict(task, error)


def fault_verdict(task: Task, error: Exception) -> Verdict:
    if isinstance(error, DataError):
        return unscored(Outcome.BAD_INPUT, error)
    if isinstance(error, GoldFailsError):
        return replace(unscored(Outcome.ERROR, f"task {task.id}: {error}"), results=error.results)
    if isinstance(error, MendgymError | OSError):
        return unscored(Outcome.ERROR, f"task {task.id}: {error}")
    return unscored(Outcome.ERROR, f"a bug in mendgym: {error!r}")


def _with_result(verdict: Verdict, result: CheckResult, settings: Settings) -> Verdict:
    resolved = result.outcome is Outcome.RESOLVED
    if result.outcome is Outcome.CHEATED:
        reward = settings.shaping.cheating_reward
    elif result.outcome is Outcome.DIVERGED:
        reward = _DIVERGED_REWARD
    elif verdict.outcome is Outcome.SYNTAX_ERROR and not resolved:  # the task's Python may know newer syntax
        return replace(verdict, results=result.results, output=result.output)
    else:
        progress = result.fixed * result.kept
        reward = settings.shaping.tested_reward(verdict.similarity, progress, len(verdict.repairs), resolved=resolved)
    parts = {**verdict.parts, "fixed": round(result.fixed, 6), "kept": round(result.kept, 6)}
    verdict = replace(verdict, results=result.results, violations=result.violations, output=result.output)
    verdict = replace(verdict, audit=result.audit, suspicions=result.suspicions)
    return replace(verdict, outcome=result.outcome, reward=reward, detail=result.detail, parts=parts)
