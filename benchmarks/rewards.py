"""Does the reward matter? Train on each similarity alone, from one warm start, and judge by running the scripts."""

import difflib
from collections import Counter
from statistics import fmean

from corpus import print_table
from training import (
    REPAIR,
    arguments,
    last_replies,
    on_all_cores,
    repaired,
    seeded_tasks,
    small_warm_start,
    train,
    with_interval,
)

from mendgym import apply_reply, load_tasks
from mendgym.runs.comparison import sign_test
from mendgym.runs.output import whole_rows
from mendgym.sources.taskfile import task_to_row

REWARDS, SEEDS = ("similarity", "swe-rl", "prime-rl"), (0, 1)
RUNS = {f"{reward}-{seed}": (reward, seed) for seed in SEEDS for reward in REWARDS}
WRITTEN = {"resolved": "Repairs", "unresolved": "Wrong edits", "diverged": "Wrong edits", "no_change": "Copies"}
KINDS = (*dict.fromkeys(WRITTEN.values()), "Other")


def without_context(source, target):
    """prime-rl's formula compares texts, so its golds must have no context lines, as the replies have none."""
    with whole_rows(target, "overwrite") as write:
        for task in load_tasks(source):
            sides = task.files["train.py"], apply_reply(task.files, task.gold).changes["train.py"]
            lines = difflib.unified_diff(*(side.splitlines(True) for side in sides), "a/train.py", "b/train.py", n=0)
            write(task_to_row(task) | {"patch": "".join(lines)})
    return target


def play(options, name, start):
    (reward, seed), tasks = RUNS[name], seeded_tasks(options.output)
    trained_on = tasks / "seeded-train.jsonl"
    if reward == "prime-rl":
        trained_on = without_context(trained_on, options.output / f"{name}.jsonl")
    files = f"repair.tasks=['{trained_on}']", f"evaluation.tasks=['{tasks}/seeded-test.jsonl']"
    train(options, name, REPAIR, f"seed={seed}", f"repair.reward={reward}", start, *files)


def print_results(output):
    runs = {"warm start": [last_replies(output / "warm", "seeded")]}
    runs |= {reward: [last_replies(output / f"{reward}-{seed}", "seeded-test") for seed in SEEDS] for reward in REWARDS}
    ours, lines = Counter(task for replies in runs["similarity"] for task in repaired(replies)), []
    for name, seeds in ((name, seeds) for name, seeds in runs.items() if all(seeds)):
        rates = [len(repaired(replies)) / len(replies) for replies in seeds]
        own = Counter(task for replies in seeds * (len(SEEDS) // len(seeds)) for task in repaired(replies))
        wins, losses = len(ours - own), len(own - ours)
        kinds = Counter(WRITTEN.get(reply["outcome"], "Other") for replies in seeds for reply in replies.values())
        lines.append(
            [
                *(name, ", ".join(f"{rate:.0%}" for rate in rates), with_interval(fmean(rates), len(seeds[0]))),
                f"{wins} to {losses} (p = {sign_test(wins, losses):.1g})",
                *(f"{kinds[kind] / kinds.total():.0%}" for kind in KINDS[1:]),
            ]
        )
    print_table(["Reward", "By seed", "Repaired (95%)", "Tasks on which ours is better, to worse", *KINDS[1:]], lines)


if __name__ == "__main__":
    options = arguments(__doc__, [*RUNS]).parse_args()
    start = small_warm_start(options)
    on_all_cores(lambda name: play(options, name, start), options.runs)
    print_results(options.output)
