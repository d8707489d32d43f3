"""What does a remote verdict cost, beside a local one? Needs an idle machine that also runs the workers.

Every reply is new to its grader, and every other one passes. The graders take turns.
"""

import argparse
import time
from collections import Counter, defaultdict

import corpus
import psutil
from backends import with_note

import mendgym


def busy_s():
    times = psutil.cpu_times()
    return sum(times) - times.idle - times.iowait - times.steal


def costs(grader, task, number):
    before = time.perf_counter(), time.process_time(), busy_s()
    verdict = grader.grade(task, with_note(task, task.gold * (number % 2), number))
    wall_s, own_s = time.perf_counter() - before[0], time.process_time() - before[1]
    assert verdict.outcome == ("unresolved", "resolved")[number % 2], verdict.detail
    time.sleep(0.1)  # for what a sandbox does after it has answered
    return Counter(wall=wall_s, own=own_s, cpu=busy_s() - before[2], verdicts=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks")
    parser.add_argument("addresses", nargs="+", help="of mendgym serve, or of a Ray cluster")
    parser.add_argument("--replies", type=int, default=8, help="to each task, after four that warm it")
    options = parser.parse_args()
    graders = {"local": mendgym.Grader()} | {address: mendgym.connect(address) for address in options.addresses}
    first, later = defaultdict(Counter), defaultdict(Counter)
    for task in mendgym.load_tasks(options.tasks):
        for number in range(4 + options.replies):
            for name, grader in graders.items():
                (first if number < 4 else later)[task.repo, name].update(costs(grader, task, number))
    rows = []
    for (repo, name), found in later.items():
        wall_s, own_s, cpu_s = (found[key] / found["verdicts"] for key in ("wall", "own", "cpu"))
        local = later[repo, "local"]
        warming_s = first[repo, name]["cpu"] / (first[repo, name]["verdicts"] / 4) - 4 * cpu_s
        figures = f"{wall_s:.3f} s", f"{found['wall'] / local['wall']:.2f}", f"{cpu_s:.3f} s", f"{own_s * 1000:.0f} ms"
        rows.append((repo, name, *figures, f"{warming_s:.1f} s"))
    corpus.print_table(
        ("Repository", "Grader", "Wall", "Ratio", "CPU", "Of that in the caller", "CPU to warm a task"), rows
    )
    for grader in graders.values():
        grader.close()


if __name__ == "__main__":
    main()
