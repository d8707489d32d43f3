"""What does a workspace cost on a large tree, can many be open at once, and does any leak? Needs an idle machine."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median

import psutil
from sandbox import census

import mendgym

FIX = "echo 'ANSWER = {}' >> django/utils/version.py"
TEST = "from django.utils import version\ndef test_answer():\n    assert version.ANSWER % 2 == 0\n"
GOLD = "--- a/django/utils/version.py\n+++ b/django/utils/version.py\n@@ -0,0 +1 @@\n+ANSWER = 0\n"


def task_on(clone):
    added = "".join(f"+{line}\n" for line in TEST.splitlines())
    return mendgym.Task(
        id="answer",
        clone=clone,
        base_commit="HEAD",
        gold=GOLD,
        test_patch=f"--- /dev/null\n+++ b/test_answer.py\n@@ -0,0 +1,3 @@\n{added}",
        fail_to_pass=("test_answer.py::test_answer",),
        runtime=mendgym.Runtime(runner="pytest"),
    )


def timed(call, *arguments):
    started = time.perf_counter()
    result = call(*arguments)
    return time.perf_counter() - started, result


def held_mb(earlier):
    """The proportional memory of the processes that were not there `earlier`, and all files that are kept in memory."""
    processes = 0
    for process in set(psutil.process_iter()) - earlier:
        with suppress(psutil.Error):
            processes += process.memory_full_info().pss
    return processes / 1e6, psutil.virtual_memory().shared / 1e6, psutil.disk_usage(Path.home().as_posix()).used / 1e6


def one_at_a_time(grader, task, repeats):
    opening, commands = [], []
    for _ in range(1 + repeats):
        seconds, workspace = timed(grader.workspace, task)
        with workspace:
            opening.append(seconds)
            commands += [timed(workspace.run, "true")[0] for _ in range(10)]
    print(f"first use: {opening[0]:.1f} s")
    print(f"opening: {median(opening[1:]) * 1000:.0f} ms. An empty command: {median(commands) * 1000:.1f} ms")


def all_at_once(grader, task, count):
    earlier = set(psutil.process_iter())
    before = held_mb(earlier)
    with ExitStack() as stack:
        opening, workspaces = zip(*(timed(grader.workspace, task) for _ in range(count)), strict=True)
        for number, workspace in enumerate(workspaces):
            stack.enter_context(workspace).run(FIX.format(number))
        each = [(now - then) / count for now, then in zip(held_mb(earlier), before, strict=True)]
        print(f"{count} open, in {median(opening) * 1000:.0f} ms each.", end=" ")
        print("Each holds {:.1f} MB in processes, {:.1f} MB of files in memory and {:.1f} MB of disk.".format(*each))
        with ThreadPoolExecutor(4) as pool:
            outcomes = list(pool.map(lambda workspace: workspace.grade().outcome, workspaces))
    right = sum(outcome == ("resolved", "unresolved")[number % 2] for number, outcome in enumerate(outcomes))
    print(f"{right} of their verdicts are right")


def soak(grader, task, episodes):
    commands = [FIX.format(0), "setsid sleep 20 &", "kill -9 0", "git commit -q --allow-empty -m x"]
    for count in (4, episodes):
        for number in range(count):
            with grader.workspace(task) as workspace:
                workspace.run(commands[number % len(commands)])
                workspace.diff()
        time.sleep(0.5)
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        print(f"after {count:,} episodes: {census()}, {sum(p.memory_full_info().pss for p in family) / 1e6:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", help="of Django")
    parser.add_argument("--sandbox", default="bubblewrap")
    parser.add_argument("--image", default="", help="with Python, pytest, bash and git")
    parser.add_argument("--at-once", type=int, default=128)
    parser.add_argument("--episodes", type=int, default=1_000)
    options = parser.parse_args()
    with mendgym.Grader(sandbox=options.sandbox, image=options.image) as grader:
        task = task_on(options.clone)
        one_at_a_time(grader, task, 10)
        all_at_once(grader, task, options.at_once)
        soak(grader, task, options.episodes)
