"""Settings are frozen, and mean the same in another process or on a machine that lacks the user's files."""

import inspect
import json
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, fields, replace

import pytest
from insides import executor_of
from support import EXAMPLES, wait_until

from mendgym import Grader, Limits, Shaping, load_tasks
from mendgym.grade.settings import Settings
from mendgym.once import Once
from mendgym.sandbox.model import Environment

TASK = next(load_tasks(EXAMPLES / "tasks.jsonl"))


def through_json(settings):
    return Settings.from_json(json.loads(json.dumps(settings.to_json())))


def test_they_cannot_be_changed():
    grader = Grader(mounts=["/a"])
    with pytest.raises(FrozenInstanceError):
        grader.settings.strict = True
    with pytest.raises(AttributeError):
        grader.settings = Settings()
    assert grader.settings.mounts == ("/a",)


def test_a_grader_passes_on_each_of_its_arguments(tmp_path):
    (tmp_path / "s.toml").write_text("[all]\ntimeout_s = 9\n")
    chosen = {"sandbox": "podman", "python": "p", "image": "i", "mounts": ("/a",), "limits": Limits(disk_mb=1)}
    chosen |= {
        "rules": "swe-bench",
        "shaping": Shaping(power=2),
        "strict": True,
        "all_tests": True,
        "wider_budget": 2.0,
        "images": True,
    }
    together = [chosen, {"build": True}, {"run": False, "baseline": "swe-rl"}]
    for arguments in together:
        assert Grader(**arguments).settings == Settings(**arguments)
    assert Grader(settings=tmp_path / "s.toml").settings.prepared(TASK).runtime.timeout_s == 9
    names = {name for arguments in together for name in arguments}
    assert names | {"settings"} == inspect.signature(Grader).parameters.keys()
    assert {field.name for field in fields(Settings)} - names == {
        "choices",
        "tests_alone",
        "max_runs",
        "remote",
        "follows_manifests",
    }


@pytest.mark.parametrize(
    "send", [through_json, lambda settings: pickle.loads(pickle.dumps(Grader.of(settings))).settings]
)
def test_a_copy_needs_no_file_and_knows_what_was_given(tmp_path, send):
    (path := tmp_path / "s.toml").write_text('[tasks.median]\nenv = ["A=1"]\n')
    options = {"settings": str(path), "timeout": 300.0, "mount": ["/a"], "power": 1.0}
    settings = replace(Settings.from_options(options), tests_alone=True, max_runs=3)
    path.unlink()
    copy = send(settings)
    assert (copy, copy.resume_key()) == (settings, settings.resume_key())
    assert (copy.prepared(TASK).runtime.env, copy.limits.given, copy.shaping.is_chosen) == (
        ("A=1",),
        {"timeout_s": 300},
        True,
    )
    assert (send(Settings()).limits.given, send(Settings()).shaping.is_chosen) == ({}, False)


def test_with_tests_alone_a_near_miss_earns_nothing_for_its_similarity(bubblewrap):
    near_miss = TASK.gold.replace(") / 2", ") / 3")
    with Grader() as usual, Grader.of(Settings(tests_alone=True)) as alone:
        paid, unpaid = usual.grade(TASK, near_miss), alone.grade(TASK, near_miss)
        assert (paid.outcome, paid.similarity > 0.3) == ("unresolved", True)
        assert unpaid.reward == pytest.approx(paid.reward - paid.similarity / 4, abs=1e-5)
        assert alone.grade(TASK, TASK.gold).reward == 1


def test_the_cap_on_runs_holds_across_graders(tmp_path):
    """`serve` without --run has a second grader, for drift episodes."""
    alone = f"mkdir {tmp_path}/running && sleep 0.5 && rmdir {tmp_path}/running"
    settings = Settings(sandbox="unisolated", max_runs=1)
    with Grader.of(settings) as first, Grader.of(replace(settings, run=False)) as second, ThreadPoolExecutor(2) as pool:
        executors = [executor_of(first), executor_of(second)]
        for executor in executors:
            executor.require_working()
        runs = pool.map(lambda executor: executor.run(Environment(), ["sh", "-c", alone]), executors)
        assert [run.exit_code for run in runs] == [0, 0]


def test_a_forked_child_does_not_wait_for_its_parents_work():
    once, release, started = Once(2), threading.Event(), threading.Event()
    worker = threading.Thread(target=once.get, args=("key", lambda: started.set() or release.wait()))
    worker.start()
    wait_until(started.is_set)
    if not (child := os.fork()):
        threading.Timer(20, os._exit, [1]).start()
        os._exit(once.get("key", lambda: 7))
    release.set()
    worker.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_scores_made_in_tasks_own_images_do_not_resume_others():
    assert Settings(images=True).resume_key() != Settings().resume_key()
