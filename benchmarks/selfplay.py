"""Does self-play learn? Two seeds, without and with gold patches, a shuffled-reward control, and SFT alone.

Each run takes one core. The same command resumes, and once the runs are done it only prints the tables.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from corpus import print_table

from mendgym.train.config import load_config
from mendgym.train.log import read_log

RECIPE = Path(__file__).parent.parent / "examples/selfplay-cpu.toml"
GOLD = ["repair.gold_when_stuck=true", "rounds=50"]
PLAYED = {
    "seed-0": [],
    "seed-1": ["seed=1"],
    "gold-0": GOLD,
    "gold-1": ["seed=1", *GOLD],
    "shuffled": ["seed=1", "shuffle_rewards=true"],
}
STAGES = ("generating", "grading", "updating")
# glibc otherwise hands each large tensor back to the kernel, and faults it in again.
ONE_CORE = {"OMP_NUM_THREADS": "1", "MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_MMAP_THRESHOLD_": "1000000000"}
SMOOTHING = 5


def train(folder, *arguments):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "console.txt").open("a") as console:
        command = [sys.executable, "-m", "mendgym", "train", RECIPE, "-o", folder, *arguments]
        if subprocess.run(command, env=os.environ | ONE_CORE, stdout=console, stderr=console).returncode:
            sys.exit(f"The run failed. See {console.name}.")


def start(output, name, settings):
    if not (output / name / "tasks").exists():
        shutil.copytree(output / "shared/tasks", output / name / "tasks")
    train(output / name, "-j1", *(f"--set={setting}" for setting in settings))


def events(folder, kind):
    log = folder / "log.jsonl"
    return [event for event in read_log(log) if event["kind"] == kind] if log.exists() else []


def seconds(folder, stage):
    return sum(event["metrics"].get(f"seconds/{stage}", 0) for event in events(folder, "round"))


def equal_compute(folder):
    """Settings under which SFT of the repair agent alone takes as long as that run's rounds did."""
    config = load_config(RECIPE)
    steps = [e["metrics"] for e in events(folder, "warm_start") if "warm_start/repair/loss" in e["metrics"]]
    each = fmean(step["seconds/updating"] for step in steps) / config.warm_start.batch_size
    examples = sum(seconds(folder, stage) for stage in STAGES) / each
    epochs = math.ceil(examples / config.drift.seeded_tasks)
    sizes = [f"warm_start.repair={round(examples / epochs)}", f"warm_start.epochs={epochs}", "warm_start.drift=0"]
    return ["rounds=0", "evaluation.proposals=0", *sizes]


def print_results(output):
    shares = ("seeded/applied", "seeded/resolved", "real/applied", "real/resolved")
    shares += ("proposals/valid", "proposals/distinct", "proposals/commonest")
    lines = [
        [name, event["stage"], event["round"]]
        + [f"{event['metrics'][key]:.0%}" if key in event["metrics"] else "" for key in shares]
        for name in (*PLAYED, "sft")
        for event in events(output / name, "evaluation")
    ]
    print_table(["Run", "Stage", "Round", *shares], lines)
    lines = []
    for name in PLAYED:
        spent = [seconds(output / name, stage) for stage in STAGES]
        if total := sum(spent):
            lines.append([name, f"{total / 60:.0f}", *(f"{part / total:.0%}" for part in spent)])
    print_table(["Run", "Minutes in rounds", *STAGES], lines)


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
            points = [(e["round"], 100 * e["metrics"][held_out]) for e in events(output / name, "evaluation")]
            panel.plot(*zip(*points, strict=True), "o", color=line.get_color())
        panel.set(title=title, xlabel="Round", ylim=(0, 100))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("%")
    panels[0].legend(
        frameon=False, title=f"Lines: training, mean of {SMOOTHING} rounds. Dots: held out.", alignment="left"
    )
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a folder for the runs")
    parser.add_argument("--runs", nargs="*", choices=[*PLAYED, "sft"], default=[*PLAYED, "sft"])
    parser.add_argument("--figure", type=Path, help="draw the learning curves here (needs matplotlib)")
    options = parser.parse_args()
    output = options.output
    if not (output / "shared/done").exists():
        train(output / "shared", "--dry-run")
        (output / "shared/done").touch()

    def play(name):
        if name == "sft":  # the base model is the same for every run, so only this one measures it
            first.result()
            return start(output, name, equal_compute(output / "seed-0"))
        return start(output, name, [*PLAYED[name], "evaluation.base=false"])

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        first = pool.submit(play, "seed-0") if "seed-0" in options.runs else pool.submit(int)
        for future in [first, *(pool.submit(play, name) for name in options.runs if name != "seed-0")]:
            future.result()
    print_results(output)
    if options.figure:
        draw_curves(output, [name for name in options.runs or PLAYED if name in PLAYED], options.figure)
