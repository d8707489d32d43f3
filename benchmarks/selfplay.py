"""Does self-play learn? Two seeds, a control with shuffled rewards, and SFT for as long as the first seed's rounds.

Each run takes one core. The same command resumes, and once the runs are done it only prints the table.
"""

import math
from pathlib import Path
from statistics import fmean

from corpus import print_table
from training import (
    SELF_PLAY,
    arguments,
    events,
    last_replies,
    library_tasks,
    on_all_cores,
    repaired,
    seeded_tasks,
    train,
    warm_start,
    with_interval,
)

from mendgym.runs.comparison import sign_test
from mendgym.train.config import load_config

SEEDS = {"seed-0": 0, "seed-1": 1, "shuffled": 0, "sft": 0}
STAGES = ("generating", "grading", "updating")
CONTROL = ["shuffle_rewards=true", "rounds=10"]
SMOOTHING = 5


def seconds(folder):
    return sum(event["metrics"].get(f"seconds/{stage}", 0) for event in events(folder, "round") for stage in STAGES)


def equal_compute(output):
    """Settings under which SFT of the repair agent takes as long as the first seed's rounds did."""
    config = load_config(SELF_PLAY)
    steps = [e["metrics"] for e in events(output / "warm-0", "warm_start") if "warm_start/repair/loss" in e["metrics"]]
    examples = seconds(output / "seed-0") / fmean(step["seconds/updating"] for step in steps)
    examples *= config.warm_start.batch_size
    epochs = math.ceil(examples / config.drift.seeded_tasks)
    sizes = [f"warm_start.repair={round(examples / epochs)}", f"warm_start.epochs={epochs}"]
    return ["rounds=0", "evaluation.proposals=0", *sizes]


def play(options, name):
    held_out = f"evaluation.tasks=[{str(library_tasks(options.output))!r}]"
    start = [f"seed={SEEDS[name]}", warm_start(options, SEEDS[name]), "warm_start.drift=0", held_out]
    own = equal_compute(options.output) if name == "sft" else ["warm_start.repair=0", *CONTROL * (name == "shuffled")]
    train(options, name, SELF_PLAY, *start, *own)


def evaluations(output, name):
    return [*events(output / f"warm-{SEEDS[name]}", "evaluation"), *events(output / name, "evaluation")]


def print_results(output):
    lines = []
    for name in ("warm-0", "warm-1", *SEEDS):
        for last in events(output / name, "evaluation")[-1:]:
            replies, figures = last_replies(output / name, "seeded"), last["metrics"]
            now, was = repaired(replies), repaired(last_replies(output / f"warm-{SEEDS.get(name, name[-1])}", "seeded"))
            gained, lost = len(now - was), len(was - now)
            shares = (figures.get(key) for key in ("library/resolved", "real/resolved", "proposals/valid"))
            lines.append(
                [
                    *(name, last["round"], f"{seconds(output / name) / 60:.0f}"),
                    with_interval(len(now) / len(replies), len(replies)),
                    f"+{gained}, -{lost} (p = {sign_test(gained, lost):.1g})",
                    *("" if share is None else f"{share:.0%}" for share in shares),
                ]
            )
    print_table(["Run", "Rounds", "Minutes", "Repaired", "Against its start", "Library", "Real", "Valid"], lines)


def draw_curves(output, names, path):
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(1, 2, figsize=(9, 3.2), layout="constrained", sharey=True)
    curves = [
        ("Repair rate", "repair/resolved/tasks", "seeded/resolved"),
        ("Valid proposals", "drift/valid", "proposals/valid"),
    ]
    for panel, (title, trained, held_out) in zip(panels, curves, strict=True):
        for name in names:
            values = [100 * event["metrics"][trained] for event in events(output / name, "round")]
            means = [fmean(values[max(0, at - SMOOTHING) : at]) for at in range(1, len(values) + 1)]
            (line,) = panel.plot(range(1, len(means) + 1), means, label=name, linewidth=1.2)
            points = [(e["round"], 100 * e["metrics"][held_out]) for e in evaluations(output, name)]
            panel.plot(*zip(*points, strict=True), "o", color=line.get_color())
        panel.set(title=title, xlabel="Round", ylim=(0, 100))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("%")
    panels[0].legend(
        frameon=False, title=f"Lines: training, mean of {SMOOTHING} rounds. Dots: held out.", alignment="left"
    )
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = arguments(__doc__, [*SEEDS])
    parser.add_argument("--figure", type=Path, help="draw the learning curves here (needs matplotlib)")
    options = parser.parse_args()
    seeded_tasks(options.output)
    library_tasks(options.output)
    for stage in (["seed-0", "seed-1"], ["shuffled", "sft"]):
        on_all_cores(lambda name: play(options, name), [name for name in stage if name in options.runs])
    print_results(options.output)
    if options.figure:
        draw_curves(options.output, ["seed-0", "seed-1", "shuffled"], options.figure)
