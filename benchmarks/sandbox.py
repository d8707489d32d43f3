"""What does the sandbox cost, and does it leak?"""

import argparse
import os
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import mendgym
from mendgym.kinds.plan import plan_for
from mendgym.kinds.repository.runs import run_hidden_tests
from mendgym.sandbox.executor import Executor, SandboxSettings
from mendgym.sandbox.model import File, Run
from mendgym.store.snapshots import snapshot_of

TESTS = "".join(f"def test_{n}():\n    assert add({n}, 1) == {n + 1}\n\n\n" for n in range(20))
TASK = mendgym.Task(
    id="small",
    gold="--- a/calc.py\n+++ b/calc.py\n@@ -1 +1 @@\n-add = int.__add__\n+add = lambda a, b: a + b\n",
    files={"calc.py": "add = int.__add__\n", "test_calc.py": "from calc import add\n" + TESTS},
    fail_to_pass=("test_calc.py::test_0",),
)


class Metered(Executor):
    """Remembers the CPU time of the last run, namespaces and mounts included."""

    cold = False

    def __init__(self, python=""):
        super().__init__(SandboxSettings(python=python))

    def run(self, environment, argv, stdin="", limits=None):
        result = self.sandbox.run(Run(**vars(environment), argv=argv, stdin=stdin, cold=self.cold))
        self.cpu_s = result.cpu_s
        return result


def warm_against_cold(executor):
    seconds = {False: [], True: []}
    for _ in range(20):
        for cold, spent in seconds.items():
            executor.cold = cold
            assert len(run_hidden_tests(executor, TASK, plan_for(TASK).suite, ()).results) == 20
            spent.append(executor.cpu_s)
    warm_s, cold_s = (median(spent) for spent in seconds.values())
    print(
        f"20 pytest tests: {warm_s * 1000:.0f} ms of CPU warm, {cold_s * 1000:.0f} ms cold, ratio {warm_s / cold_s:.2f}"
    )


def overhead(sandbox, clone):
    started = time.monotonic()
    snapshot = snapshot_of(clone, "HEAD")
    print(f"snapshot, once for each commit: {time.monotonic() - started:.1f} s")
    seconds = []
    for _ in range(50):
        started = time.monotonic()
        assert sandbox.run(Run(argv=["true"], snapshot=snapshot, files=[File("patched.py", "x = 1\n")])).exit_code == 0
        seconds.append(time.monotonic() - started)
    print(f"an empty command on that tree: median {median(seconds) * 1000:.0f} ms of wall time")
    return snapshot


def census():
    """The processes below this one, their descriptors, and the mounts that they see."""
    family, found = [os.getpid()], {"processes": 0, "descriptors": 0, "mounts": 0}
    for pid in family:
        family += [
            int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()
        ]
        found["processes"] += 1
        found["descriptors"] += len(os.listdir(f"/proc/{pid}/fd"))
        found["mounts"] += Path(f"/proc/{pid}/mountinfo").read_text().count("\n")
    return found


def soak(sandbox, snapshot):
    commands = ["echo x >> README.rst", "setsid sleep 20 &", "kill -9 0", "exit 3"]
    for count in (4, 1_000):
        for number in range(count):
            sandbox.run(Run(argv=["sh", "-c", commands[number % len(commands)]], snapshot=snapshot))
        time.sleep(0.5)
        print(f"after {count:,} runs: {census()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", help="a large repository, such as Django")
    parser.add_argument("--python", default="", help="an interpreter with pytest")
    options = parser.parse_args()
    with closing(Metered(options.python)) as executor:
        warm_against_cold(executor)
        soak(executor.sandbox, overhead(executor.sandbox, options.clone))
