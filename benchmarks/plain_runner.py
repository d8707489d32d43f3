"""What does a verdict cost, beside the project's own runner in a checkout that has its bytecode? Needs an idle machine.

The passing patches are real ones. The failing patch of a task only adds a line.
"""

import argparse
import json
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import fmean, median
from uuid import uuid4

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
    subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    print(time.perf_counter() - start)
"""


def plain_seconds(grader, task):
    suite, gold = plan_for(task).suite, plan_for(task).gold
    runtime = suite.project.runtime
    runner = ["-m", "pytest", "-q", *runtime.command] if runtime.runner == "pytest" else runtime.command
    argv = ["python", "-c", PLAIN, *(runner or ["-m", "unittest"]), *suite.targets]
    with closing(Executor(grader.settings)) as executor:
        return median(map(float, run_command(executor, suite, gold, argv).output.split()[-REPEATS:]))


def verdict_seconds(grader, task, patch, outcome):
    """After one verdict that warms the task. Each reply adds a file of its own, so that no run is reused."""
    found = []
    for _ in range(1 + REPEATS):
        mark = f"--- /dev/null\n+++ b/mark.txt\n@@ -0,0 +1 @@\n+{uuid4()}\n"
        start = time.perf_counter()
        verdict = grader.grade(task, patch.removesuffix("\n") + "\n" + mark)
        found.append(time.perf_counter() - start)
        if verdict.outcome != outcome:
            return None
    return median(found[1:])


def idle_patch(task):
    path = next(file.path for file in plan_for(task).gold if file.path.endswith(".py") and file.path in task.tree)
    last = task.tree[path].split("\n")[-2]
    return f"--- a/{path}\n+++ b/{path}\n@@ -{task.tree[path].count(chr(10))} +0,2 @@\n {last}\n+_mark = 1\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", help="validated Python tasks")
    parser.add_argument("patches", type=Path, help="JSONL with instance_id and model_patch, of patches that pass")
    parser.add_argument("--per-task", type=int, default=2)
    options, patches = parser.parse_args(), defaultdict(list)
    for row in map(json.loads, options.patches.read_bytes().splitlines()):
        patches[row["instance_id"]].append(row["model_patch"])
    plain = failing = passing = 0.0
    with mendgym.Grader() as grader:
        for task in mendgym.load_tasks(options.tasks):
            fails_s = verdict_seconds(grader, task, idle_patch(task), "unresolved")
            times = [verdict_seconds(grader, task, patch, "resolved") for patch in patches[task.id][: options.per_task]]
            if fails_s and any(times):
                passes_s, plain_s = fmean(filter(None, times)), plain_seconds(grader, task)
                print(
                    f"{task.id}: plain {plain_s:.2f} s, passing {passes_s:.2f} s, failing {fails_s:.2f} s", flush=True
                )
                plain, failing, passing = plain + plain_s, failing + fails_s, passing + passes_s
    print(
        f"times the plain runner ({plain:.1f} s in all): passing {passing / plain:.2f}, failing {failing / plain:.2f}"
    )


if __name__ == "__main__":
    main()
