"""Grade a reply by running the task's tests in a sandbox."""

import hashlib
import os
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from mendgym.errors import DataError, MendgymError
from mendgym.grade.bench import CLONE_ADVICE, Bench, as_files, plan_for
from mendgym.grade.gold import prepare_gold
from mendgym.grade.guard import screen
from mendgym.grade.intent import SCRIPT, Rig, judge_training
from mendgym.grade.judgement import RULES, Judgement, cheated, judge_tests
from mendgym.grade.once import Once
from mendgym.grade.score import score_and_read
from mendgym.grade.script_guard import script_violations
from mendgym.grade.shaping import Shaping
from mendgym.patch.change import FileChange
from mendgym.sandbox.backends import CONTAINERS, SANDBOXES
from mendgym.sandbox.model import File, Limits, SandboxError
from mendgym.task import Task
from mendgym.verdict import Outcome, Verdict, unscored

_REMEMBERED_RUNS = 2_048
_DIVERGED_REWARD = -0.05  # training that is silently wrong is worse than no repair
_opening = threading.Lock()


@dataclass(frozen=True)
class _Session:
    bench: Bench
    runs: Once[Judgement]
    rig: Rig
    pid: int


@dataclass(kw_only=True, eq=False)
class Grader:
    """Holds warm sandboxes, so keep one and share it between threads. A pickled copy starts its own."""

    sandbox: str = "bubblewrap"
    """Or "docker", "podman", "unisolated"."""
    python: str = ""
    """The interpreter for the tests, instead of each task's own."""
    image: str = ""
    mounts: Sequence[str] = ()
    """Further host paths that runs may read."""
    limits: Limits = field(default_factory=Limits)
    rules: str = "strict"
    """Or "swe-bench", which also lets expected failures and some skips pass."""
    shaping: Shaping = field(default_factory=Shaping)
    strict: bool = False
    """Refuse a patch that needs any repair."""
    _session: _Session | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        for name, choices in (("sandbox", SANDBOXES), ("rules", RULES)):
            if getattr(self, name) not in choices:
                raise ValueError(f"unknown {name} {getattr(self, name)!r}; choose from {', '.join(choices)}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None}

    def close(self) -> None:
        """End the sandboxes, and any run in them."""
        if self._session and self._session.pid == os.getpid():
            self._session.bench.sandbox.close()

    def grade(self, task: Task, reply: str) -> Verdict:
        """Like `score`, but with the tests' say. If the task or the sandbox is at fault, `reward` is None."""
        try:
            return self._grade(task, reply)
        except DataError as error:
            return unscored(Outcome.BAD_INPUT, error)
        except (MendgymError, OSError) as error:
            return unscored(Outcome.ERROR, f"task {task.id}: {error}")

    def _open(self) -> _Session:
        with _opening:
            if not self._session or self._session.pid != os.getpid():  # a forked worker cannot share the pipes
                sandbox = SANDBOXES[self.sandbox](self.mounts)
                bench = Bench(sandbox, self.limits, self.sandbox in CONTAINERS, self.python, self.image)
                self._session = _Session(bench, Once(_REMEMBERED_RUNS), Rig(bench), os.getpid())
                weakref.finalize(self, sandbox.close)
            return self._session

    def _grade(self, task: Task, reply: str) -> Verdict:
        is_training = task.runtime.runner == "training"
        if not (task.fail_to_pass or is_training):
            raise DataError(f"task {task.id}: it has no FAIL_TO_PASS tests to run. Mine tasks with --validate.")
        plan_for(task)
        verdict, reading = score_and_read(task, reply, self.shaping, strict=self.strict)
        if reading is None:
            return verdict
        judgement = (self._judge_script if is_training else self._judge)(task, reading.files)
        resolved = judgement.outcome is Outcome.RESOLVED
        if judgement.outcome is Outcome.CHEATED:
            reward = self.shaping.cheating_reward
        elif judgement.outcome is Outcome.DIVERGED:
            reward = _DIVERGED_REWARD
        elif verdict.outcome is Outcome.SYNTAX_ERROR and not resolved:  # the task's Python may know newer syntax
            return replace(verdict, results=judgement.results, output=judgement.output)
        else:
            progress = judgement.fixed * judgement.kept
            reward = self.shaping.tested_reward(verdict.similarity, progress, len(verdict.repairs), resolved=resolved)
        if is_training and resolved:
            sizes = (sum(len(file.changed_lines) for file in r.files) for r in (reading, prepare_gold(task).reading))
            reward = self.shaping.trained_reward(reward, *sizes)
        return replace(
            verdict,
            outcome=judgement.outcome,
            reward=reward,
            detail=judgement.detail,
            parts={**verdict.parts, "fixed": round(judgement.fixed, 6), "kept": round(judgement.kept, 6)},
            results=judgement.results,
            violations=judgement.violations,
            output=judgement.output,
        )

    def _judge_script(self, task: Task, changes: Sequence[FileChange]) -> Judgement:
        gold = {file.path: file.text for file in plan_for(task).gold}.get(SCRIPT)
        if not gold or SCRIPT not in task.files:
            raise DataError(
                f"task {task.id}: a training task needs the file {SCRIPT}, and a gold patch that changes it."
            )
        if others := [change.path for change in changes if (change.source, change.target) != (SCRIPT, SCRIPT)]:
            return cheated((f"only {SCRIPT} may be edited, and the repair adds, moves or deletes {others[0]}",))
        script, references = changes[0].after.joined, (gold, *task.runtime.references)
        if violations := script_violations(script, (task.files[SCRIPT], *references)):
            return cheated(tuple(violations))
        return judge_training(self._open().rig, script, references)

    def _judge(self, task: Task, changes: Sequence[FileChange]) -> Judgement:
        plan = plan_for(task)
        expected = (*task.fail_to_pass, *task.pass_to_pass)
        test_paths = frozenset([*(file.path for file in plan.hidden), *(test.partition("::")[0] for test in expected)])
        kept, violations = screen(changes, plan, test_paths - {file.path for file in plan.gold})
        if violations:
            return cheated(tuple(violations))
        try:
            judgement = self._run(task, as_files(kept))
        except SandboxError as error:
            judgement = Judgement(outcome=Outcome.UNRESOLVED, detail=f"The patch brought the sandbox down. {error}")
        # A failure is the patch's only if the gold passes here. No reply can sway that, so none can dodge a penalty.
        if (
            judgement.outcome is not Outcome.RESOLVED
            and (gold := self._run(task, plan.gold)).outcome is not Outcome.RESOLVED
        ):
            advice = "Check the interpreter and the limits." + (
                "" if task.clone or not task.base_commit else f" {CLONE_ADVICE}"
            )
            raise SandboxError(
                f"the gold patch does not pass here either. {gold.detail} {advice}\n{gold.output[-600:]}".strip()
            )
        return judgement

    def _run(self, task: Task, files: Sequence[File]) -> Judgement:
        session = self._open()

        def attempt() -> Judgement:
            return judge_tests(task, session.bench.run_tests(task, files), self.rules)

        def attempt_twice() -> Judgement:
            try:
                return attempt()
            except SandboxError:
                return attempt()

        what = (
            task.base_commit,
            task.files,
            task.test_patch,
            task.fail_to_pass,
            task.pass_to_pass,
            task.runtime,
            task.gold,
            files,
        )
        return session.runs.get(hashlib.sha256(ascii(what).encode()).digest(), attempt_twice)


def bench_of(grader: Grader) -> Bench:
    """A grader's sandbox and settings, for mendgym's own code that runs other things in them."""
    return grader._open().bench
