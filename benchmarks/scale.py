"""How do the time and memory of `mendgym score` grow with its input, and what does a second core give?"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from corpus import print_table

GROUP = 16
USUAL = {"tasks": 100, "replies": 1_600, "lines": 1_000, "hunks": 2}


def function(number, term="1"):
    return [f"def f{number}(x):", f"    y = x * {number}", f"    return y + {term}", "", ""]


def patch(lines, hunks, term):
    """Changes the result of `hunks` functions, spread over the file."""
    out = ["--- a/m.py", "+++ b/m.py"]
    for number in range(0, lines // 5, lines // 5 // hunks)[:hunks]:
        head, body, old = function(number)[:3]
        new = function(number, term)[2]
        out += [f"@@ -{5 * number + 1},3 +{5 * number + 1},3 @@", " " + head, " " + body, "-" + old, "+" + new]
    return "\n".join(out) + "\n"


def write_input(folder, tasks, replies, lines, hunks):
    """No two tasks have the same file, and no two replies the same patch, so caches help only as they would in use."""
    text = "\n".join(line for number in range(lines // 5) for line in function(number))
    with open(folder / "tasks.jsonl", "w") as file:
        for task in range(tasks):
            row = {"instance_id": task, "files": {"m.py": f"{text}\nTASK = {task}\n"}}
            print(json.dumps(row | {"patch": patch(lines, hunks, "abs(x)")}), file=file)
    with open(folder / "replies.jsonl", "w") as file:
        for reply in range(replies):
            completion = f"The offset is wrong.\n```diff\n{patch(lines, hunks, f'abs(x - {reply})')}```"
            print(json.dumps({"instance_id": reply // GROUP % tasks, "completion": completion}), file=file)


def measure(folder, workers):
    """Wall seconds, CPU seconds, and the peak megabytes of all the command's processes together."""
    files = [folder / name for name in ("tasks.jsonl", "replies.jsonl")]
    command = [sys.executable, "-m", "mendgym", "score", *files, "-o", folder / "out", "--overwrite", f"-j{workers}"]
    peak, start, cpu = 0, time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
            time.sleep(0.1)
        wall, summary = time.perf_counter() - start, process.stdout.read()
    if process.returncode or not any(
        line.split()[:1] == ["scored"] and "100.0%" in line for line in summary.split("\n")
    ):
        sys.exit(f"Not every reply was scored:\n{summary}")
    return f"{wall:.1f}", f"{sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu:.1f}", peak >> 20


def report(folder, cases):
    lines = []
    for changes, workers in cases:
        write_input(folder, **(sizes := USUAL | changes))
        lines += [[*(f"{size:,}" for size in sizes.values()), count, *measure(folder, count)] for count in workers]
    print_table([*USUAL, "workers", "wall s", "CPU s", "MB"], lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["sizes", "replies"])
    parser.add_argument("--replies", type=int, default=1_000_000, help="default %(default)s")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if options.what == "sizes":
            tenfold = [{}, {"lines": 10_000}, {"hunks": 20}, {"tasks": 1_000}, {"tasks": 10_000}]
            report(Path(name), [(changes, [1]) for changes in tenfold])
        else:
            report(Path(name), [({"replies": options.replies // 10}, [1, 2]), ({"replies": options.replies}, [2])])
