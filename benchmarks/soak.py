"""Grade replies and play agents' episodes while our sandbox servers are killed and paused, and the cache is deleted.

Every right verdict is known. It fails if one is wrong, over 1% are None, a row is lost or doubled, or anything leaks.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil

import mendgym
from mendgym.runs.output import Output, written_rows
from mendgym.runs.scoring import score_replies
from mendgym.sources.replies import Reply
from mendgym.sources.taskstore import TaskStore

BUG = "    return a - b"
TEST = """\
import unittest
from calc import add
class T(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(20, 22), 42)
"""
# Each has a number of its own in it, so that no result can be remembered.
EDITS = [
    ("    total_{0} = a + b\n    return total_{0}", "resolved"),
    ("    return a * b + {0}", "unresolved"),
    ("    raise ValueError({0})", "unresolved"),
    ("    return a + * {0}", "syntax_error"),
]
GROWTH_MB, MORE_DESCRIPTORS = 25, 10


def patch(new):
    lines = new.split("\n")
    return f"--- a/calc.py\n+++ b/calc.py\n@@ -2 +2,{len(lines)} @@\n-{BUG}\n" + "".join(f"+{x}\n" for x in lines)


def make_tasks(folder):
    """One that holds its files, and one in a clone, whose tree is in the cache."""
    files = {"calc.py": f"def add(a, b):\n{BUG}\n"}
    (folder / "calc.py").write_text(files["calc.py"])
    for words in ("init -q", "add .", "-c user.name=soak -c user.email= commit -qm base"):
        subprocess.run(["git", *words.split()], cwd=folder, check=True)
    added = "".join(f"+{line}\n" for line in TEST.splitlines())
    common = {
        "gold": patch("    return a + b"),
        "test_patch": f"--- /dev/null\n+++ b/test_calc.py\n@@ -0,0 +1,5 @@\n{added}",
        "fail_to_pass": ("test_calc.T.test_add",),
        "runtime": mendgym.Runtime(runner="unittest"),
    }
    return [
        mendgym.Task(id="files", files=files, **common),
        mendgym.Task(id="clone", clone=str(folder), base_commit="HEAD", **common),
    ]


class Saboteur(threading.Thread):
    """It touches only this process's own descendants, and this run's own cache."""

    def __init__(self, cache, seed, every_s):
        super().__init__(daemon=True)
        self.cache, self.rng, self.every_s = cache, random.Random(seed), every_s
        self.done, self.counts = threading.Event(), Counter()

    def run(self):
        while not self.done.wait(self.rng.uniform(0, 2 * self.every_s)):
            fault = self.rng.choice([self.kill_one, self.kill_all, self.pause, self.delete_cache])
            fault(psutil.Process().children(recursive=True))
            self.counts[fault.__name__] += 1

    def kill_one(self, family):
        self.kill_all(self.rng.sample(family, min(1, len(family))))

    def kill_all(self, family, number=signal.SIGKILL):
        for process in family:
            with suppress(psutil.Error):
                process.send_signal(number)

    def pause(self, family):
        self.kill_all(family, signal.SIGSTOP)
        time.sleep(self.rng.uniform(0.1, 4))
        self.kill_all(family, signal.SIGCONT)

    def delete_cache(self, family):
        shutil.rmtree(self.cache, ignore_errors=True)


def held():
    return psutil.Process().memory_info().rss / 1e6, psutil.Process().num_fds()


def judged(row, wanted):
    if row["reward"] is None:
        return "None"
    if row["outcome"] != wanted:
        print(f"WRONG: {row['outcome']} for {wanted}: {row['detail'][:300]}", flush=True)
    return "right" if row["outcome"] == wanted else "wrong"


def grade_replies(grader, tasks, count, path, rng):
    drawn = [(rng.choice(tasks).id, *rng.choice(EDITS)) for _ in range(count)]
    replies = [Reply(f"reply {n}", task, patch(edit.format(n)), str(n)) for n, (task, edit, _) in enumerate(drawn)]
    with closing(TaskStore(tasks)) as store, Output(path, "overwrite") as output:
        samples = [held() for _ in score_replies(store, replies, grader, output, 2)]
    is_whole = [row["model_name_or_path"] for _, row, _ in written_rows(path)] == [reply.model for reply in replies]
    pairs = zip(written_rows(path), drawn, strict=False)
    return Counter(judged(row, wanted) for (_, row, _), (*_, wanted) in pairs), is_whole, samples


def play_episodes(grader, tasks, count, rng):
    def play(job):
        number, task, (edit, wanted) = job
        try:
            with grader.workspace(task) as workspace:
                # As an agent would, it looks at what happened, and tries a command again that was killed.
                text = f"def add(a, b):\n{edit.format(number)}\n"
                while workspace.run(f"cat > calc.py <<'END'\n{text}END").exit_code:
                    pass
                return judged(workspace.grade().to_row(), wanted)
        except mendgym.MendgymError:
            return "None"

    with ThreadPoolExecutor(2) as pool:
        return Counter(pool.map(play, [(n, rng.choice(tasks), rng.choice(EDITS)) for n in range(count)]))


def main(options, folder):
    os.environ["MENDGYM_CACHE"] = str(folder / "cache")
    (folder / "clone").mkdir()
    tasks, rng = make_tasks(folder / "clone"), random.Random(options.seed)
    saboteur = Saboteur(folder / "cache", options.seed, options.every)
    with mendgym.Grader(limits=mendgym.Limits(timeout_s=3)) as grader:
        saboteur.start()
        replies, is_whole, samples = grade_replies(grader, tasks, options.replies, folder / "scores.jsonl", rng)
        episodes = play_episodes(grader, tasks, options.episodes, rng)
        saboteur.done.set()
        saboteur.join()
        last = held()
    # What is remembered of earlier runs is bounded, and has reached its bound by the middle.
    middle = [max(values) for values in zip(*samples[: len(samples) // 2], strict=True)]
    print(f"faults: {dict(saboteur.counts)}\nreplies: {dict(replies)}\nepisodes: {dict(episodes)}")
    print(f"every row is there once: {is_whole}")
    print("at the middle {:.0f} MB and {} descriptors, at the end {:.0f} MB and {}".format(*middle, *last))
    verdicts = replies + episodes
    is_flat = last[0] < middle[0] + GROWTH_MB and last[1] < middle[1] + MORE_DESCRIPTORS
    return not (is_whole and is_flat and not verdicts["wrong"] and verdicts["None"] < verdicts.total() / 100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replies", type=int, default=20_000)
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--every", type=float, default=3, help="the mean number of seconds between faults")
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory(prefix="mendgym-soak-") as name:
        sys.exit(main(parser.parse_args(), Path(name)))
