"""How does each way of shaping the reward change group advantages?

A group is all the patches for one task. Only groups with both test verdicts can show whether an advantage is right.
"""

import random
from statistics import correlation, fmean, pstdev

import corpus

import mendgym
from mendgym import Shaping

SHAPINGS = {
    "square root": Shaping(power=0.5),
    "linear": Shaping(),
    "squared": Shaping(power=2),
    "fourth power": Shaping(power=4),
    "2.0 for an exact match": Shaping(exact_bonus=1),
    "squared, and 2.0 for exact": Shaping(power=2, exact_bonus=1),
}
RAW_SHAPINGS = {
    "no penalty": Shaping(format_penalty=0),
    "format penalty 0.1": Shaping(format_penalty=0.1),
    "format penalty 1": Shaping(format_penalty=1),
    "format penalty 0.1, 0.05 a repair": Shaping(format_penalty=0.1, repair_cost=0.05),
}


def advantages(rewards, *, scaled):
    mean, spread = fmean(rewards), pstdev(rewards)
    return [(reward - mean) / (spread + 1e-4 if scaled else 1) for reward in rewards]


def agreement(groups, name, *, scaled):
    """The correlation with the advantages that the test verdicts themselves would give."""
    ours, truth = (
        [x for g in groups for x in advantages([a[key] for a in g], scaled=scaled)] for key in (name, "resolved")
    )
    return correlation(ours, truth)


def real_patches(tasks, attempts):
    for attempt in attempts:
        similarity = mendgym.score(tasks[attempt["instance_id"]], attempt["model_patch"]).similarity
        attempt |= {name: shaping.reward(similarity) for name, shaping in SHAPINGS.items()}
    groups = [group for group in corpus.by_task(attempts) if len({attempt["resolved"] for attempt in group}) == 2]
    rng = random.Random(0)
    samples = [rng.choices(groups, k=len(groups)) for _ in range(200)]
    linear = [agreement(sample, "linear", scaled=False) for sample in samples]
    lines = []
    for name in SHAPINGS:
        gains = sorted(
            agreement(sample, name, scaled=False) - base for sample, base in zip(samples, linear, strict=True)
        )
        signs = [
            x < 0
            for g in groups
            for a, x in zip(g, advantages([a[name] for a in g], scaled=False), strict=True)
            if a["resolved"]
        ]
        interval = f"{gains[5]:+.3f} to {gains[-6]:+.3f}"
        lines.append(
            [
                name,
                agreement(groups, name, scaled=False),
                interval,
                agreement(groups, name, scaled=True),
                f"{fmean(signs):.1%}",
            ]
        )
    print(f"{len(groups)} groups")
    corpus.print_table(
        ["Shaping", "Agreement", "Against linear (95%)", "Agreement, scaled", "Real fixes pushed down"], lines
    )


def raw_replies(tasks, replies):
    lines = []
    for name, shaping in RAW_SHAPINGS.items():
        groups = [
            [mendgym.score(tasks[r["instance_id"]], r["completion"], shaping=shaping) for r in g]
            for g in corpus.by_task(replies)
        ]
        groups = [group for group in groups if len(group) > 1]
        total = sum(len(group) * pstdev(verdict.reward for verdict in group) ** 2 for group in groups)
        kinds = [[v.reward for v in group if bool(v.patch) is applied] for group in groups for applied in (True, False)]
        within = sum(len(kind) * pstdev(kind) ** 2 for kind in kinds if kind)
        ties = sum(bool(a.patch) and not b.patch and a.reward <= b.reward for g in groups for a in g for b in g)
        lines.append([name, f"{1 - within / total:.0%}", ties])
    corpus.print_table(
        ["Shaping", "Advantage variance that is only about applying", "Applied, yet no better than refused"], lines
    )


if __name__ == "__main__":
    folder = corpus.arguments(__doc__).parse_args().corpus
    real_patches(corpus.tasks(folder), corpus.rows(folder, "attempts"))
    raw_replies(corpus.tasks(folder), corpus.rows(folder, "raw"))
