"""What CONTRIBUTING.md says can be added needs no change anywhere else."""

import multiprocessing
import shlex
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partialmethod

import pytest
from support import EXAMPLES, diff, task_for

from mendgym import Grader, Outcome, Runtime, kinds, load_tasks
from mendgym.episodes.model import EpisodeSettings
from mendgym.episodes.replies import ReplyEpisode
from mendgym.grade.model import Grading
from mendgym.grade.settings import Settings
from mendgym.kinds.judge import CheckResult
from mendgym.kinds.repository.kind import RepositoryKind
from mendgym.policy.model import Completion
from mendgym.sandbox.model import Environment, File
from mendgym.task import RUNNERS

pytestmark = pytest.mark.usefixtures("bubblewrap")

TASK = next(load_tasks(EXAMPLES / "tasks.jsonl"))


class NoTodos(RepositoryKind):
    """A kind of task that is resolved once no file holds a TODO."""

    def prompt(self, task, settings):
        return f"Do what is left to do in {shlex.join(task.files)}."

    def open_judge(self, executor, settings):
        return TodoJudge(executor)


class TodoJudge:
    def __init__(self, executor):
        self._executor = executor

    def require_fit(self, task):
        pass

    def judge(self, task, changes, *, may_well_pass=False):
        texts = {**task.files, **{change.path: change.after.joined for change in changes}}
        found = self._executor.run(Environment(files=[File(*item) for item in texts.items()]), ["grep", "-r", "TODO"])
        if found.output:
            return CheckResult(outcome=Outcome.UNRESOLVED, detail=found.output)
        return CheckResult(outcome=Outcome.RESOLVED, detail="All done.", fixed=1.0, kept=1.0)


def test_a_kind_of_task(monkeypatch):
    monkeypatch.setitem(RUNNERS, "todo", "python")
    monkeypatch.setitem(kinds._BY_RUNNER, "todo", NoTodos())
    base = {"m.py": "x = None  # TODO\n"}
    task = task_for(base, {"m.py": "x = 1\n"}, runtime=Runtime(runner="todo"))
    replies = diff(base, {"m.py": "x = 2  # TODO\n"}), diff(base, {"m.py": "x = 3\n"})
    with Grader() as grader:
        assert ReplyEpisode(task, grader).start().prompt[0]["content"] == "Do what is left to do in m.py."
        unfinished, done = (ReplyEpisode(task, grader).step(Completion(reply)).verdict for reply in replies)
    assert (unfinished.outcome, "x = 2" in unfinished.detail, done.outcome, done.reward) == (
        "unresolved",
        True,
        "resolved",
        1,
    )


def _open(settings):
    global _grader
    _grader = Grader.of(Settings.from_json(settings))


def _call(method, arguments, keywords):
    return getattr(_grader, method)(*arguments, **keywords)


class InAnotherProcess(Grading):
    """It has no sandbox, and sends each call whole. It shows what travels, and leaves out workspaces and recovery."""

    settings = Settings()

    def __init__(self):
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _open, (self.settings.to_json(),))

    def _send(self, method, *arguments, **keywords):
        return self._pool.submit(_call, method, arguments, keywords).result()

    grade, validate = partialmethod(_send, "grade"), partialmethod(_send, "validate")
    run_suite, execute = partialmethod(_send, "run_suite"), partialmethod(_send, "execute")
    require_fit, require_sandbox = partialmethod(_send, "require_fit"), partialmethod(_send, "require_sandbox")

    def close(self):
        self._send("close")
        self._pool.shutdown()


def test_a_grader_in_another_process_gives_the_same_feedback_and_tasks():
    wrong = diff(TASK.files, {"stats.py": TASK.files["stats.py"].replace("return ordered[middle]", "return 0")})

    def played(grader):
        episode = ReplyEpisode(TASK, grader, EpisodeSettings(attempts=2))
        steps = [episode.step(Completion(reply)) for reply in (wrong, TASK.gold)]
        validated = grader.validate(replace(TASK, fail_to_pass=(), pass_to_pass=()), 1)
        return [(step.outcome, step.reward, step.feedback) for step in steps], validated

    with Grader() as here, InAnotherProcess() as there:
        steps, validated = played(there)
        assert (steps, validated) == played(here)
    assert ([outcome for outcome, _, _ in steps], validated.fail_to_pass) == (
        ["unresolved", "resolved"],
        TASK.fail_to_pass,
    )
