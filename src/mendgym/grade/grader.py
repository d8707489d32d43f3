"""The `Grading` that runs on this machine."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self

from mendgym.candidates import Skip
from mendgym.forking import no_fork
from mendgym.grade.baselines import score_baseline
from mendgym.grade.blame import verdict_or_fault
from mendgym.grade.model import Grading
from mendgym.grade.score import read_reply, refused, score_changes
from mendgym.grade.settings import Settings
from mendgym.grade.validation import validate
from mendgym.kinds import require_files, task_kind
from mendgym.kinds.judge import CheckResult, Judge, JudgeSettings
from mendgym.kinds.model import TaskKind
from mendgym.kinds.plan import plan_for
from mendgym.patch.model import PatchError, Refusal
from mendgym.sandbox.executor import Executor, Found, Job, usable_cores
from mendgym.sandbox.model import File, Limits
from mendgym.shaping import Shaping
from mendgym.similarity.gold import prepare_gold
from mendgym.similarity.reading import Reading
from mendgym.task import Runtime, Task
from mendgym.toolchains.choices import Choices
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.verdict import Outcome, Verdict
from mendgym.workspace.local import Grade, LocalWorkspace
from mendgym.workspace.model import Workspace
from mendgym.workspace.programs import Program

_DEFAULT = Settings()
_MOSTLY_PASSES = 0.5  # of real patches that are at least as similar to the gold


class _Sandboxes:
    """An executor, and the judges that use it. They belong to one process, since a fork cannot share their pipes."""

    def __init__(self, settings: Settings) -> None:
        self.pid, self.executor = os.getpid(), Executor(settings, settings.max_runs)
        self._settings = JudgeSettings(settings.rules, settings.all_tests, settings.wider_budget)
        self._judges: dict[TaskKind, Judge] = {}

    def judge_for(self, runtime: Runtime) -> Judge:
        kind = task_kind(runtime)
        with no_fork:
            if kind not in self._judges:
                self._judges[kind] = kind.open_judge(self.executor, self._settings)
            return self._judges[kind]


class Grader(Grading):
    """Holds warm sandboxes, so keep one and share it between threads. A pickled copy starts its own."""

    _open: _Sandboxes | None = None

    def __init__(
        self,
        *,
        sandbox: str = _DEFAULT.sandbox,
        python: str = "",
        image: str = "",
        images: bool = False,
        mounts: Sequence[str] = (),
        limits: Limits = _DEFAULT.limits,
        rules: str = _DEFAULT.rules,
        shaping: Shaping = _DEFAULT.shaping,
        strict: bool = False,
        run: bool = True,
        baseline: str = "",
        all_tests: bool = False,
        wider_budget: float = _DEFAULT.wider_budget,
        build: bool = False,
        settings: str | os.PathLike[str] = "",
    ) -> None:
        """The arguments are the flags of `mendgym score`. Raises `ValueError` at a bad one."""
        self._settings = Settings(
            sandbox=sandbox,
            python=python,
            image=image,
            images=images,
            mounts=mounts,
            limits=limits,
            rules=rules,
            shaping=shaping,
            strict=strict,
            run=run,
            baseline=baseline,
            all_tests=all_tests,
            wider_budget=wider_budget,
            build=build,
            choices=Choices.read(settings),
        )

    @classmethod
    def of(cls, settings: Settings) -> Self:
        grader = cls.__new__(cls)
        grader._settings = settings
        return grader

    def __reduce__(self) -> tuple[object, ...]:
        return self.of, (self._settings,)

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def parallelism(self) -> int:
        return usable_cores()

    def grade(self, task: Task, reply: str, *, cut_off: bool = False) -> Verdict:
        """Like `mendgym.score`, but with the tests' say. If the task or the sandbox is at fault, `reward` is None.

        `cut_off` says that the reply hit the token limit.
        """
        settings = self._settings
        if settings.baseline:
            return verdict_or_fault(task, partial(score_baseline, settings.baseline, task, reply))
        if cut_off:
            return verdict_or_fault(task, partial(self._refuse_as_truncated, task))
        return self._grade_changes(task, partial(read_reply, task, reply, strict=settings.strict))

    def workspace(self, task: Task, program: Program | None = None) -> Workspace:
        """The task's base tree, open for commands. Close it. Raises `MendgymError` if it cannot be made."""
        require_files(task)
        project = plan_for(self._settings.prepared(task)).suite.project
        return self._open_workspace(project, partial(self._grade_workspace, task), program)

    def ungraded_workspace(self, project: Project, program: Program | None = None) -> Workspace:
        return self._open_workspace(project, None, program)

    def run_suite(self, suite: Suite, changes: Sequence[File] = (), argv: Sequence[str] = ()) -> SuiteRun:
        return self._sandboxes.judge_for(suite.project.runtime).run_suite(suite, changes, argv)

    def validate(self, task: Task, repeats: int) -> Task | Skip:
        return validate(task, self._sandboxes.judge_for(task.runtime), self._settings, repeats)

    def execute(self, job: Job[Found]) -> Found:
        return self._sandboxes.executor.execute(job)

    def require_sandbox(self) -> None:
        self._sandboxes.executor.require_working()

    def require_fit(self, task: Task) -> None:
        self._sandboxes.judge_for(task.runtime).require_fit(self._settings.prepared(task))

    def close(self) -> None:
        """End the sandboxes, and any run in them, whose reward is then None. Using it again starts new ones."""
        with no_fork:
            sandboxes, self._open = self._open, None
        if sandboxes and sandboxes.pid == os.getpid():
            sandboxes.executor.close()

    @property
    def _sandboxes(self) -> _Sandboxes:
        with no_fork:
            if not self._open or self._open.pid != os.getpid():
                self._open = _Sandboxes(self._settings)
            return self._open

    def _grade_changes(self, task: Task, read: Callable[[], Reading]) -> Verdict:
        """Give a verdict on the changes that `read` returns. It may refuse them with a `PatchError`."""
        # A second try uses the same sandboxes, or it would open those of a closed grader again.
        sandboxes = self._sandboxes if self._settings.run else None
        return verdict_or_fault(task, partial(self._score_and_run, task, read, sandboxes))

    def _score_and_run(self, task: Task, read: Callable[[], Reading], sandboxes: _Sandboxes | None) -> Verdict:
        settings = self._settings
        judge = sandboxes.judge_for(task.runtime) if sandboxes else None
        if judge:
            judge.require_fit(prepared := settings.prepared(task))  # a fault of the task comes first
        try:
            changes = read()
        except PatchError as error:
            return refused(task, error, settings.shaping)
        verdict = score_changes(task, changes, settings.shaping)
        if settings.tests_alone:
            verdict = replace(verdict, reward=0.0)
        if not judge:
            return verdict
        result = judge.judge(prepared, changes.files, may_well_pass=verdict.similarity >= _MOSTLY_PASSES)
        verdict = _with_result(verdict, result)
        return replace(verdict, reward=task_kind(task.runtime).reward(task, changes, verdict, result, settings.shaping))

    def _refuse_as_truncated(self, task: Task) -> Verdict:
        prepare_gold(task)  # a fault of the task comes first
        return refused(task, PatchError(Refusal.TRUNCATED, "The reply hit the token limit."), self._settings.shaping)

    def _open_workspace(self, project: Project, grade: Grade | None, program: Program | None) -> Workspace:
        sandboxes = self._sandboxes
        environment = sandboxes.judge_for(project.runtime).environment(project)
        return LocalWorkspace(project, environment, sandboxes.executor, grade, program)

    def _grade_workspace(self, task: Task, read: Callable[[], Reading]) -> Verdict:
        def as_diff() -> str:
            with suppress(PatchError):
                return "".join(change.render() for change in read().files)
            return ""

        if self._settings.baseline:  # a published formula takes a reply
            return verdict_or_fault(task, lambda: self.grade(task, as_diff()))
        return self._grade_changes(task, read)


def _with_result(verdict: Verdict, result: CheckResult) -> Verdict:
    """Add what a run showed to what similarity did. The reward is left as it is."""
    verdict = replace(verdict, results=result.results, output=result.output)
    # Only a run that failed bears out a syntax error, since the task's Python may know newer syntax than ours.
    if verdict.outcome is Outcome.SYNTAX_ERROR and result.outcome in (Outcome.UNRESOLVED, Outcome.TIMED_OUT):
        return verdict
    return replace(
        verdict,
        outcome=result.outcome,
        detail=result.detail,
        parts={**verdict.parts, "fixed": round(result.fixed, 6), "kept": round(result.kept, 6)},
        violations=result.violations,
        audit=result.audit,
        suspicions=result.suspicions,
        listed_outcome=result.listed_outcome,
    )
