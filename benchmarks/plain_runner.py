"""What does a verdict cost, beside plain pytest in a checkout that has its bytecode? Needs an idle machine."""

import argparse
import time
from contextlib import closing
from statistics import median

import mendgym
from mendgym.kinds.plan import plan_for
from mendgym.sandbox.executor import Executor
from mendgym.toolchains.running import run_command

REPEATS = 3
# One sandbox holds all these runs and the clock, so they pay nothing for it. The first writes the bytecode.
PLAIN = f"""
import os, subprocess, sys, time
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
for _ in range({1 + REPEATS}):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "pytest", "-q", *sys.argv[1:]], stdout=subprocess.DEVNULL)
    print(time.perf_counter() - start)
"""


def plain_seconds(grader, task):
    suite, gold = plan_for(task).suite, plan_for(task).gold
    argv = ["python", "-c", PLAIN, *task.runtime.command, *suite.targets]
    with closing(Executor(grader.settings)) as executor:
        return median(map(float, run_command(executor, suite, gold, argv).output.split()[-REPEATS:]))


def verdict_seconds(grader, task, passing):
    """Each reply adds its own line to a file that the gold changes, so that no verdict is reused."""
    path = next(file.path for file in plan_for(task).gold if file.path.endswith(".py") and file.path in task.tree)
    found = []
    for number in range(1 + REPEATS):
        last = task.tree[path].split("\n")[-2]
        mark = f"--- a/{path}\n+++ b/{path}\n@@ -{task.tree[path].count(chr(10))} +0,2 @@\n {last}\n+_mark = {number}\n"
        start = time.perf_counter()
        verdict = grader.grade(task, task.gold * passing + mark)
        found.append(time.perf_counter() - start)
        assert verdict.outcome == ("resolved" if passing else "unresolved"), verdict.detail
    return median(found[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", help="validated tasks whose runner is pytest")
    plain = failing = passing = 0.0
    with mendgym.Grader() as grader:
        for task in mendgym.load_tasks(parser.parse_args().tasks):
            failing += verdict_seconds(grader, task, passing=False)
            passing += verdict_seconds(grader, task, passing=True)
            plain += plain_seconds(grader, task)
    print(f"times plain pytest ({plain:.1f} s in all): passing {passing / plain:.2f}, failing {failing / plain:.2f}")


if __name__ == "__main__":
    main()
