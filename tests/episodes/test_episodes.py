import random
from dataclasses import fields, is_dataclass, replace

import pytest
from support import EXAMPLES, diff

from mendgym import Grader, Runtime, Task, load_tasks
from mendgym.episodes.factory import EPISODES, EpisodeFactory, RequestError
from mendgym.episodes.model import AgentSettings, EpisodeSettings
from mendgym.episodes.replies import ReplyEpisode
from mendgym.kinds import problem_of
from mendgym.kinds.repository.kind import RepositoryKind
from mendgym.patch.apply import apply_patch
from mendgym.patch.parse import parse_diff
from mendgym.policy.model import Completion
from mendgym.similarity.reading import Reading
from mendgym.sources.taskstore import TaskStore
from mendgym.toolchains.results import SuiteRun

TASK = next(load_tasks(EXAMPLES / "tasks.jsonl"))


def everything_in(record):
    for field in fields(record):
        value = getattr(record, field.name)
        yield from everything_in(value) if is_dataclass(value) else [repr(value)]


def test_a_problem_holds_nothing_of_the_gold_or_the_hidden_tests():
    secret = replace(TASK, gold="secret", test_patch="secret", fail_to_pass=("secret",), pass_to_pass=("secret",))
    secret = replace(secret, runtime=Runtime(targets=("secret",), references=("secret",)), extra={"hint": "secret"})
    held = "".join(everything_in(problem_of(secret)))
    assert ("def median" in held, "secret" in held) == (True, False)


def test_changes_earn_what_the_reply_that_makes_them_does(bubblewrap):
    changes, _ = apply_patch(TASK.tree, parse_diff(TASK.gold))
    with Grader() as grader:
        verdict = grader._grade_changes(TASK, lambda: Reading(changes))
        assert (verdict.outcome, verdict) == ("resolved", grader.grade(TASK, TASK.gold))


def test_a_bug_of_ours_is_not_the_replys_fault():
    verdict = Grader(run=False)._grade_changes(TASK, lambda: 1 / 0)
    assert (verdict.outcome, verdict.reward) == ("error", None)


def test_nor_is_a_judge_that_cannot_be_opened(monkeypatch):
    monkeypatch.setattr(RepositoryKind, "open_judge", lambda *_: 1 / 0)
    verdict = Grader().grade(TASK, TASK.gold)
    assert (verdict.outcome, verdict.reward) == ("error", None)


def test_a_drift_task_keeps_its_own_statement_even_if_that_is_empty():
    problem = problem_of(replace(TASK, statement="", files={"train.py": "1 / 0\n"}, runtime=Runtime(runner="training")))
    run = SuiteRun.of_one("train.py", "ZeroDivisionError")
    assert problem.with_failures([*run.results.values()], run).statement == ""


def test_an_episode_ends_with_a_repair_or_with_its_attempts(bubblewrap):
    with Grader() as grader:
        repaired, spent = (ReplyEpisode(TASK, grader, EpisodeSettings(attempts=2)) for _ in range(2))
        assert TASK.statement in repaired.start().prompt[0]["content"]
        steps = [repaired.step(Completion(text)) for text in ("No idea.", TASK.gold)]
        steps += [spent.step(Completion(TASK.gold, cut_off=True)) for _ in range(2)]
    assert [(step.outcome, step.done, bool(step.feedback)) for step in steps] == [
        ("malformed", False, True),
        ("resolved", True, False),
        ("truncated", False, True),
        ("truncated", True, False),
    ]


def test_feedback_names_no_hidden_test_where_the_task_has_no_files(bubblewrap):
    tests = diff({}, {"test_m.py": "import m\ndef test_secret():\n    assert m.x == 1\n"})
    task = Task(id="t", gold=diff({}, {"m.py": "x = 1\n"}), test_patch=tests, fail_to_pass=("test_m.py::test_secret",))
    with Grader() as grader:
        episode = ReplyEpisode(task, grader, EpisodeSettings(attempts=3))
        wrong, unusable = (episode.step(Completion(text)) for text in (diff({}, {"m.py": "x = 2\n"}), "No idea."))
    assert (wrong.outcome, "secret" in wrong.verdict.detail, "secret" in wrong.feedback) == ("unresolved", True, False)
    assert "holds no patch" in unusable.feedback


def test_the_factory_refuses_what_cannot_be():
    factory = EpisodeFactory(TaskStore([TASK]), Grader(run=False), None, EpisodeSettings(), AgentSettings())
    assert EPISODES["repair"](factory, None, random.Random(0)).step(Completion(TASK.gold)).reward == 1
    for kind, task_id in (("repair", "absent"), ("drift", TASK.id)):
        with pytest.raises(RequestError):
            EPISODES[kind](factory, task_id, random.Random(0))
