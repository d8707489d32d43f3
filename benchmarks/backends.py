"""Does Landlock give bubblewrap's verdicts, and how much longer does it take? Needs an idle machine.

Each task gets its published patches, its gold with a harmless change, and a change that fixes nothing. Copies of the
gold that lack one added line fill the group up. The two graders take turns, each in a process of its own.
"""

import argparse
import json
import shlex
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import corpus

import mendgym


def with_note(task, diff, number):
    """With a new module beside the gold's first file, so that no verdict is remembered."""
    folder = "".join(next(line[6:] for line in task.gold.splitlines() if line.startswith("+++ b/")).rpartition("/")[:2])
    return f"{diff}--- /dev/null\n+++ b/{folder}note{number}.py\n@@ -0,0 +1 @@\n+NOTE = {number}\n"


def replies_to(task, published, group):
    lines = task.gold.splitlines(keepends=True)
    added = [at for at, line in enumerate(lines) if line.startswith("+") and line[1:].strip() and line[:4] != "+++ "]
    damaged = ("".join([*lines[:at], "+\n", *lines[at + 1 :]]) for at in added)
    own = [with_note(task, diff, number) for number, diff in enumerate([task.gold, "", *damaged])]
    theirs = list(dict.fromkeys(published[task.id]))
    return theirs + own[: max(2, group - len(theirs))]


def work(path, sandbox):
    tasks = {task.id: task for task in mendgym.load_tasks(path)}
    with mendgym.Grader(sandbox=sandbox) as grader:
        for name, reply in map(json.loads, sys.stdin):
            started = time.perf_counter()
            verdict = grader.grade(tasks[name], reply)
            seconds, statuses = time.perf_counter() - started, [result[:2] for result in verdict.results]
            print(json.dumps([seconds, verdict.outcome, verdict.reward, verdict.audit, statuses]), flush=True)


def ask(worker, task, reply):
    print(json.dumps([task.id, reply]), file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", help="the output of mendgym validate --build")
    parser.add_argument("patches", nargs="*", type=Path, help="JSONL with instance_id and model_patch")
    parser.add_argument("--under", default="", help="a command that runs its arguments without user namespaces")
    parser.add_argument("--group", type=int, default=8, help="replies to a task, if there can be so many")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return work(options.tasks, options.worker)
    published = defaultdict(list)
    for row in (json.loads(line) for path in options.patches for line in path.read_bytes().splitlines()):
        published[row["instance_id"]].append(row["model_patch"] or "")
    command = [sys.executable, __file__, options.tasks, "--worker"]
    commands = (
        [*command, "bubblewrap"],
        [*shlex.split(options.under), *command, "auto" if options.under else "landlock"],
    )
    workers = [subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for words in commands]
    counts = defaultdict(Counter)
    for task in mendgym.load_tasks(options.tasks):
        for worker in workers:  # the gold's own runs, and the servers that have loaded its dependencies
            for number, diff in enumerate(("", task.gold), 98):
                ask(worker, task, with_note(task, diff, number))
        for reply in replies_to(task, published, options.group):
            (first_s, *first), (second_s, *second) = (ask(worker, task, reply) for worker in workers)
            counts[task.repo].update(verdicts=1, resolved=first[0] == "resolved", same=first == second)
            counts[task.repo].update(bubblewrap=first_s, landlock=second_s)
            if first != second:
                print(f"{task.id}: {first[:3]} and {second[:3]}", [s for s in second[3] if s not in first[3]][:3])
    for worker in workers:
        worker.communicate()
    counts["All"] = sum(counts.values(), Counter())
    rows = (
        (
            *(repo, found["verdicts"], found["resolved"], found["same"]),
            *(f"{found[name] / found['verdicts']:.2f} s" for name in ("bubblewrap", "landlock")),
            f"{found['landlock'] / found['bubblewrap']:.2f}",
        )
        for repo, found in counts.items()
    )
    return corpus.print_table(("Repository", "Verdicts", "Resolved", "Same", "bubblewrap", "Landlock", "Ratio"), rows)


if __name__ == "__main__":
    main()
