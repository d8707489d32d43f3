"""How often does each reward put a patch that passed the real tests above one that failed?"""

from dataclasses import replace
from itertools import product
from statistics import fmean

import corpus

import mendgym
from mendgym.similarity.passing import with_passing

WITH_OTHERS = "mendgym, with passing patches"
REWARDS = {
    "mendgym": lambda task, patch: mendgym.score(task, patch).similarity,
    "mendgym, no base files": lambda task, patch: mendgym.score(replace(task, files={}), patch).similarity,
    "SWE-RL": lambda task, patch: mendgym.score_baseline("swe-rl", task, patch).reward,
    "prime-rl": lambda task, patch: mendgym.score_baseline("prime-rl", task, patch).reward,
}


def with_others(task, attempt, group):
    """The task with the passing patches of the other models. No patch, nor a copy of it, is its own reference."""
    others = [a for a in group if a["resolved"] and a["model_name_or_path"] != attempt["model_name_or_path"]]
    own = mendgym.score(task, attempt["model_patch"]).patch
    diffs = [diff for a in others if (diff := mendgym.score(task, a["model_patch"]).patch) and diff != own]
    return with_passing(task, diffs, 8)


def pairs(attempts):
    return product(*([attempt for attempt in attempts if attempt["resolved"] is verdict] for verdict in (True, False)))


def wins(some_pairs, name):
    return fmean((good[name] > bad[name]) + (good[name] == bad[name]) / 2 for good, bad in some_pairs)


def main():
    folder = corpus.arguments(__doc__).parse_args().corpus
    tasks, attempts = corpus.tasks(folder), corpus.rows(folder, "attempts")
    for group in corpus.by_task(attempts):
        task = tasks[group[0]["instance_id"]]
        for attempt in group:
            attempt |= {name: reward(task, attempt["model_patch"]) for name, reward in REWARDS.items()}
            attempt[WITH_OTHERS] = REWARDS["mendgym"](with_others(task, attempt, group), attempt["model_patch"])
    in_task = [pair for group in corpus.by_task(attempts) for pair in pairs(group)]
    in_family = [(good, bad) for good, bad in in_task if good["family"] == bad["family"]]
    corpus.print_table(
        ["Reward", "All patches", f"Same task ({len(in_task):,} pairs)", f"Same task and family ({len(in_family)})"],
        [
            [name, wins(pairs(attempts), name), wins(in_task, name), wins(in_family, name)]
            for name in (WITH_OTHERS, *REWARDS)
        ],
    )
    lines = []
    for repo in sorted({task.repo for task in tasks.values()}):
        some = [attempt for attempt in attempts if tasks[attempt["instance_id"]].repo == repo]
        if any(pairs(some)):
            lines.append([repo, len(some), wins(pairs(some), "mendgym"), wins(pairs(some), "SWE-RL")])
    corpus.print_table(["Repository", "Patches", "mendgym", "SWE-RL"], lines)
    agreeing = sum(abs(attempt["SWE-RL"] - attempt["swe_rl"]) < 1e-5 for attempt in attempts)
    print(
        f"The swe-rl baseline gives the corpus's recorded SWE-RL reward on {agreeing:,} of {len(attempts):,} patches."
    )


if __name__ == "__main__":
    main()
