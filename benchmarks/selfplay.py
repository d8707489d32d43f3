"""Does self-play earn its cost? From one warm start, the recipe's rounds against more SFT for as long, in two seeds.

Each run takes one core, which must be otherwise idle, since its time sets SFT's. The same command resumes, and once the
runs are done it only prints the table.
"""

import math
from statistics import fmean

from corpus import print_table
from training import (
    SELF_PLAY,
    arguments,
    events,
    last_replies,
    on_all_cores,
    paired,
    repaired,
    seconds,
    seeded_tasks,
    train,
    with_interval,
)

from mendgym.train.config import load_config

SEEDS = ("0", "1")
WAYS = ("start", "self-play", "sft")


def as_long_as_self_play(options, seed):
    """Settings under which SFT of the repair agent, on the fixed set, takes as long as this seed's rounds did."""
    config = load_config(SELF_PLAY, options.set)
    steps = (event["metrics"] for event in events(options.output / f"start-{seed}", "warm_start"))
    seconds_a_step = fmean(step["seconds/updating"] for step in steps if "warm_start/repair/loss" in step)
    examples = seconds(options.output / f"self-play-{seed}") / seconds_a_step * config.warm_start.batch_size
    passes = examples / config.drift.seeded_tasks
    return f"warm_start.repair_share={passes / math.ceil(passes):.3f}", f"warm_start.epochs={math.ceil(passes)}"


def play(options, seed):
    common = f"seed={seed}", "evaluation.proposals=0"
    train(options, f"start-{seed}", SELF_PLAY, *common, "rounds=0")
    from_start = *common, f"warm_start.adapters={options.output / f'start-{seed}/adapters'}", "warm_start.drift=0"
    train(options, f"self-play-{seed}", SELF_PLAY, *from_start, "warm_start.repair_share=0")
    train(options, f"sft-{seed}", SELF_PLAY, *from_start, "rounds=0", *as_long_as_self_play(options, seed))


def print_results(output, seeds):
    lines = []
    for seed in seeds:
        replies = {way: last_replies(output / f"{way}-{seed}", "seeded") for way in WAYS}
        for way, own in replies.items():
            folder = output / f"{way}-{seed}"
            real = last_replies(folder, "real")
            lines.append(
                [
                    *(seed, way, f"{seconds(folder) / 60:.1f}", with_interval(len(repaired(own)) / len(own), len(own))),
                    paired(own, replies["start"]) if way != "start" else "",
                    paired(own, replies["sft"]) if way == "self-play" else "",
                    f"{len(repaired(real))} of {len(real)}",
                ]
            )
    print_table(["Seed", "Run", "Minutes", "Repaired", "Against the start", "Against SFT", "Real drift"], lines)


if __name__ == "__main__":
    options = arguments(__doc__, SEEDS).parse_args()
    seeded_tasks(options.output)
    on_all_cores(lambda seed: play(options, seed), options.runs)
    print_results(options.output, [seed for seed in SEEDS if (options.output / f"sft-{seed}.done").exists()])
