"""Do the real harnesses resolve real tasks, what does an episode hold, and what does the relay add to a call?

The endpoint is scripted: it reads a file, makes the gold patch's edits with the harness's own tools, and runs tests.
TASKS must be validated Python tasks. Needs an idle machine.
"""

import argparse
import json
import shlex
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from statistics import median, quantiles

import psutil
from workspaces import held_mb, timed

import mendgym
from mendgym.agents.harness import HARNESSES
from mendgym.kinds import problem_of

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from loopback import model_server
from scripted_tools import repairing

# It times its calls, so the same code gives the figures with the relay and without it.
CLIENT = """
import json, os, time, urllib.request
messages = [{"role": "user", "content": "word " * 20_000}]
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions")
seconds = []
for _ in range(40):
    body, started = json.dumps({"model": "m", "messages": messages, "stream": True}).encode(), time.perf_counter()
    urllib.request.urlopen(request, body).read()
    seconds.append(time.perf_counter() - started)
    messages += [{"role": "assistant", "content": "Hi"}, {"role": "user", "content": "More"}]
    time.sleep(0.5)
print(json.dumps(seconds))
"""


def model_for(task):
    """Each hunk of the gold, with its context, is one edit."""
    edits = []
    for line in task.gold.splitlines(keepends=True):
        if line.startswith("+++ b/"):
            path = line[6:].strip()
        elif line.startswith("@@"):
            edits.append([path, "", ""])
        elif edits and not line.startswith("--- a/"):
            edits[-1][1] += line[1:] if line[0] in " -" else ""
            edits[-1][2] += line[1:] if line[0] in " +" else ""
    tree = problem_of(task).tree
    files = {test.partition("::")[0] for test in (*task.fail_to_pass, *task.pass_to_pass)}
    return repairing(edits, f"python -m pytest -q {shlex.join(sorted(files & tree.keys())[:1])} | tail -3")


def resolving(tasks, name, grader):
    rows = []
    for task in tasks:
        with model_server(model_for(task)) as server:
            endpoint = mendgym.Endpoint(server.url)
            seconds, (verdict, trajectory) = timed(lambda: mendgym.run_harness(task, name, endpoint, grader=grader))  # noqa: B023
        has_tested = any(" passed" in request["text"] for request in server.requests[-1:])
        rows.append((verdict.outcome == "resolved" and has_tested and trajectory.ending == "finished", seconds))
        if not rows[-1][0]:
            print(f"  {task.id}: {verdict.outcome}, {trajectory.ending}. {verdict.detail[:300]}")
    resolved, seconds = zip(*rows, strict=True)
    print(f"{name}: {sum(resolved)} of {len(rows)} tested and resolved, {median(seconds):.1f} s each", flush=True)


def all_at_once(task, name, grader, count):
    """Every episode is held at its second call, until all have got there and the memory has been measured."""
    earlier, before, model, held = set(psutil.process_iter()), held_mb(set()), model_for(task), []
    own = psutil.Process().memory_full_info().pss / 1e6

    def measure():
        processes, in_memory, on_disk = held_mb(earlier)
        held.extend([processes, in_memory - before[1] + on_disk - before[2]])
        held.append(psutil.Process().memory_full_info().pss / 1e6 - own)

    together = threading.Barrier(count, measure, timeout=1_500)

    def answer(request):
        if sum(message["role"] == "assistant" for message in request["messages"]) == 1:
            together.wait()
        return model(request)

    with model_server(answer) as server, ThreadPoolExecutor(count) as pool:
        endpoint, started = mendgym.Endpoint(server.url, timeout_s=1_500), time.perf_counter()
        played = pool.map(lambda _: mendgym.run_harness(task, name, endpoint, grader=grader), range(count))
        resolved = sum(verdict.outcome == "resolved" for verdict, _ in played)
    processes, files, caller = (megabytes / count for megabytes in held)
    print(
        f"{name}, {count} at once: {resolved} resolved in {time.perf_counter() - started:.0f} s. Each holds "
        f"{processes:.0f} MB in processes, {files:.0f} MB in files and {caller:.1f} MB in the caller",
        flush=True,
    )


def delay(task, grader, count):
    """Of a call with a prompt of 100 kB, to an endpoint that answers at once."""
    with model_server(lambda request: "Hi") as server, ThreadPoolExecutor(count) as pool:
        endpoint, harness = mendgym.Endpoint(server.url), mendgym.Harness(command=f"python -c {shlex.quote(CLIENT)}")

        def relayed(_):
            return mendgym.run_harness(task, harness, endpoint, grader=grader)[1].output

        def direct(_):
            return subprocess.check_output([sys.executable, "-c", CLIENT], env={"OPENAI_BASE_URL": server.url})

        for way in (direct, relayed):
            seconds = [value for printed in pool.map(way, range(count)) for value in json.loads(printed)[1:]]
            middle, slow = median(seconds) * 1_000, quantiles(seconds, n=20)[-1] * 1_000
            print(f"{count} at once, {way.__name__}: median {middle:.1f} ms, 95th percentile {slow:.1f} ms", flush=True)
            server.requests.clear()
            server.received.clear()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", metavar="TASKS")
    parser.add_argument("--limit", type=int, default=5)
    parser.add_argument("--at-once", type=int, default=32)
    parser.add_argument("--sandbox", default="bubblewrap")
    parser.add_argument("--parts", nargs="+", default=["resolving", "memory", "delay"])
    options = parser.parse_args()
    tasks = [*islice(mendgym.load_tasks(options.tasks), options.limit)]
    with mendgym.Grader(sandbox=options.sandbox) as grader:
        for name in HARNESSES if "resolving" in options.parts else ():
            resolving(tasks, name, grader)
        for name in HARNESSES if "memory" in options.parts else ():
            all_at_once(tasks[0], name, grader, options.at_once)
        for count in (1, options.at_once) if "delay" in options.parts else ():
            delay(tasks[0], grader, count)


if __name__ == "__main__":
    main()
