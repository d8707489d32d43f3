"""Does running the tests here give the published verdict? Grades a seeded sample of patches to Django 4 and later."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import corpus

import mendgym


def main():
    parser = corpus.arguments(__doc__)
    parser.add_argument("--clone", required=True, help="a clone of django/django")
    parser.add_argument("--python", required=True, help="an interpreter with Django's test requirements")
    parser.add_argument("--size", type=int, default=200)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    tasks = corpus.tasks(options.corpus)
    recent = {name for name in tasks if name.startswith("django__") and int(name.rpartition("-")[2]) >= 15_000}
    groups = [
        group for group in corpus.by_task(corpus.rows(options.corpus, "attempts")) if group[0]["instance_id"] in recent
    ]
    random.Random(0).shuffle(groups)
    sample = []
    while len(sample) < options.size:
        sample += groups.pop()

    def grade(attempt):
        return grader.grade(replace(tasks[attempt["instance_id"]], clone=options.clone), attempt["model_patch"])

    started, agreeing = time.monotonic(), 0
    with mendgym.Grader(python=options.python) as grader, ThreadPoolExecutor(options.workers) as pool:
        for attempt, verdict in zip(sample, pool.map(grade, sample), strict=True):
            if verdict.reward is not None and (verdict.outcome == "resolved") == attempt["resolved"]:
                agreeing += 1
            else:
                published = "resolved" if attempt["resolved"] else "unresolved"
                print(attempt["instance_id"], attempt["model_name_or_path"])
                print(f"    published {published}, here {verdict.outcome}")
                print(f"    {verdict.detail[:500]}", flush=True)
    resolved, task_count = sum(a["resolved"] for a in sample), len({a["instance_id"] for a in sample})
    print(f"{agreeing} of {len(sample)} agree ({resolved} published as resolved, {task_count} tasks)")
    print(f"{time.monotonic() - started:.0f} s with {options.workers} workers")


if __name__ == "__main__":
    main()
