"""What befalls the machine is never held against a patch. Only processes that a test started are touched."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from insides import executor_of
from support import commit, diff, task_for, wait_until

from mendgym import Grader, Limits, Runtime
from mendgym.drift import Lab
from mendgym.kinds import timing
from mendgym.kinds.repository import runs

pytestmark = pytest.mark.usefixtures("bubblewrap")

BASE = {"m.py": "x = 0\n"}
TEST = (
    "import unittest\nimport m\nclass T(unittest.TestCase):\n    def test_x(self):\n        self.assertEqual(m.x, 1)\n"
)
TASK = task_for(
    BASE,
    {"m.py": "x = 1\n"},
    test_patch=diff({}, {"test_m.py": TEST}),
    fail_to_pass=("test_m.T.test_x",),
    runtime=Runtime(runner="unittest"),
)


def outcome(grader, text, task=TASK):
    return grader.grade(task, diff(BASE, {"m.py": text})).outcome


def send(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@pytest.fixture
def started():
    """The processes that this test has started so far."""
    earlier = set(psutil.Process().children())
    return lambda: [p for child in set(psutil.Process().children()) - earlier for p in (child, *child.children(True))]


@pytest.mark.parametrize("fault", ["kill", "delete", "delete a file", "close"])
def test_verdicts_stay_right_after_a_fault(tmp_path, monkeypatch, started, fault):
    monkeypatch.setenv("MENDGYM_CACHE", str(tmp_path / "cache"))
    task = replace(TASK, files={}, base_commit=commit(tmp_path / "clone", BASE), clone=str(tmp_path / "clone"))
    with Grader() as grader:
        assert [outcome(grader, text, task) for text in ("x = 2 - 1\n", "x = 2\n")] == ["resolved", "unresolved"]
        {
            "kill": lambda: send(started(), signal.SIGKILL),
            "delete": lambda: shutil.rmtree(tmp_path / "cache"),
            "delete a file": lambda: next(tmp_path.glob("cache/guests/*/mendgym_unittest.py")).unlink(),
            "close": grader.close,
        }[fault]()
        assert [outcome(grader, text, task) for text in ("x = 3 - 2\n", "x = 3\n")] == ["resolved", "unresolved"]


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL])
def test_a_run_that_is_paused_past_its_limit_or_killed_is_not_the_patchs_failure(started, number):
    slow = "import subprocess\nsubprocess.run(['sleep', '0.51'])\nx = 1\n"

    def is_sleeping():
        with suppress(psutil.Error):
            return any(process.cmdline() == ["sleep", "0.51"] for process in started())

    def disturb():
        wait_until(is_sleeping)
        send(family := started(), number)
        threading.Event().wait(4.5 if number == signal.SIGSTOP else 0)
        send(family, signal.SIGCONT)

    with Grader(limits=Limits(timeout_s=4)) as grader:
        (thread := threading.Thread(target=disturb)).start()
        assert outcome(grader, slow) == "resolved"
        thread.join()


def test_a_looping_patch_gets_a_limit_from_the_gold_unless_the_user_sets_one(monkeypatch):
    for module in (timing, runs):
        monkeypatch.setattr(module, "LEAST_S", 1.0)
    slow = "import time\nwhile time.process_time() < 1.5:\n    pass\nx = 1\n"
    with Grader() as derived, Grader(limits=Limits(timeout_s=200)) as chosen:
        assert outcome(derived, "while True:\n    pass\n") == "timed_out"
        assert outcome(chosen, slow) == "resolved"


def test_the_memory_limit_is_for_the_run_as_a_whole():
    program = "import time; held = b'x' * (120 << 20); time.sleep(1)"
    forks = f"import subprocess\nchildren = [subprocess.Popen(['python', '-c', {program!r}]) for _ in range({{}})]\n"
    waits = "x = int(not any(child.wait() for child in children))\n"
    with Grader(limits=Limits(memory_mb=300)) as grader:
        assert [outcome(grader, forks.format(count) + waits) for count in (1, 5)] == ["resolved", "unresolved"]


def test_a_lab_leaves_a_grader_that_it_was_given():
    with Grader() as grader:
        executor = executor_of(grader)
        with Lab(grader):
            pass
        assert executor_of(grader) is executor


def test_a_grader_survives_forks_at_any_moment_and_closes_while_the_children_live(tmp_path):
    program = f"""
import multiprocessing, os, threading
from test_outages import *
task = replace(TASK, files={{}}, base_commit={commit(tmp_path / "clone", BASE)!r}, clone={str(tmp_path / "clone")!r})
grader, found, (waiting, release) = Grader(), [], os.pipe()
thread = threading.Thread(target=lambda: found.extend(outcome(grader, f"x = {{n}} + 0\\n", task) for n in (1, 2)))
thread.start()
children = []
while thread.is_alive() and len(children) < 60:
    if not (pid := os.fork()):
        is_right = len(children) % 20 != 3 or outcome(grader, "x = 5 - 4\\n", task) == "resolved"
        grader.close()
        os.read(waiting, 1)
        os._exit(not is_right)
    children.append(pid)
    thread.join(0.005)
thread.join()
grader.close()
os.write(release, bytes(len(children)))
print(*found, sum(os.waitpid(pid, 0)[1] for pid in children))
"""
    here = Path(__file__).parent
    env = os.environ | {"PYTHONPATH": f"{here}:{here.parent}", "MENDGYM_CACHE": str(tmp_path / "cache")}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=env, timeout=180)
    assert done.stdout.split() == ["resolved", "unresolved", "0"], done.stderr
