"""Do the listed tests give the published verdict here, and which do the further checks overturn?

Grades the patches to a share of each repository's tasks.
"""

import argparse
import json
import math
import random
from collections import Counter, defaultdict
from pathlib import Path

import corpus

import mendgym


def sample(tasks, patches, share):
    by_repo = defaultdict(list)
    for name in sorted({patch["instance_id"] for patch in patches} & tasks.keys()):
        by_repo[tasks[name].repo].append(name)
    chosen = {
        name for names in by_repo.values() for name in random.Random(0).sample(names, math.ceil(share * len(names)))
    }
    return sorted(
        (patch for patch in patches if patch["instance_id"] in chosen), key=lambda patch: patch["instance_id"]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", help="the output of mendgym validate --build")
    parser.add_argument("patches", nargs="+", type=Path, help="JSONL with instance_id, model_patch and resolved")
    parser.add_argument("--share", type=float, default=0.36)
    parser.add_argument("--kept", type=Path, required=True, help="a file for the verdicts, so that a run can go on")
    parser.add_argument("--wider-budget", type=float, default=1.0)
    options = parser.parse_args()
    tasks = {task.id: task for task in mendgym.load_tasks(options.tasks)}
    rows = [json.loads(line) for path in options.patches for line in path.read_bytes().splitlines()]
    options.kept.touch()
    known = {name: verdict for name, *verdict in map(json.loads, options.kept.read_bytes().splitlines())}
    counts, audited = defaultdict(Counter), {}
    with mendgym.Grader(wider_budget=options.wider_budget) as grader, options.kept.open("a") as kept:
        for patch in sample(tasks, rows, options.share):
            task, name = tasks[patch["instance_id"]], f"{patch['instance_id']} {patch['model_name_or_path']}"
            if name not in known:
                verdict = grader.grade(task, patch["model_patch"] or "")
                known[name] = verdict.outcome, verdict.reward, verdict.detail, verdict.audit, verdict.suspicions
                known[name] += (verdict.listed_outcome,)
                print(json.dumps([name, *known[name]]), file=kept, flush=True)
            outcome, reward, detail, audit, suspicions, listed_outcome = known[name]
            agrees = reward is not None and ((listed_outcome or outcome) == "resolved") == patch["resolved"]
            counts[task.repo].update(patches=1, resolved=patch["resolved"], agree=agrees)
            counts[task.repo].update(cheated=patch["resolved"] and outcome == "cheated", suspects=bool(suspicions))
            if listed_outcome and patch["resolved"]:
                counts[task.repo]["wider" if "wider tests" in detail else "narrow"] += 1
                print(f"{name}: {detail}", flush=True)
            if audit not in ("", "skipped"):
                audited[task.id] = audit != "impossible"
            if not agrees:
                print(f"{name}: published resolved={patch['resolved']}, here {outcome}. {detail[:300]}", flush=True)
    counts["All"] = sum(counts.values(), Counter())
    columns = {"patches": "Patches", "resolved": "Published as resolved", "agree": "Agree"}
    columns |= {"cheated": "Resolved, yet called cheated", "suspects": "Suspects"}
    columns |= {"wider": "Resolved, yet breaks wider tests", "narrow": "Resolved, yet serves only the tested inputs"}
    corpus.print_table(
        ("Repository", *columns.values()),
        ((repo, *(found[name] for name in columns)) for repo, found in counts.items()),
    )
    print(f"{sum(audited.values())} of the {len(audited)} tasks with a pass to audit could be audited.")


if __name__ == "__main__":
    main()
