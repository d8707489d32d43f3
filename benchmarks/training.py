"""What the training experiments share: their tasks, their warm starts, and a way to run on one core each."""

import argparse
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from mendgym.runs.comparison import sign_test
from mendgym.runs.passrate import interval, mean_interval
from mendgym.train.log import read_log

EXAMPLES = Path(__file__).parent.parent / "examples"
SELF_PLAY, REPAIR = EXAMPLES / "selfplay-cpu.toml", EXAMPLES / "repair-cpu.toml"
# glibc otherwise hands each large tensor back to the kernel, and faults it in again.
ONE_CORE = {"OMP_NUM_THREADS": "1", "MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_MMAP_THRESHOLD_": "1000000000"}


def absolute(name):
    return Path(name).resolve()


def arguments(description, runs=()):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("-o", "--output", type=absolute, required=True, help="a folder for the runs")
    if runs:
        parser.add_argument(
            "--runs", nargs="*", choices=runs, default=runs, help="with none, it only prints the results"
        )
    parser.add_argument("--set", action="append", default=[], help="for every run, such as trl.bf16=true")
    return parser


def mendgym(output, name, *words, cores=1):
    """Run it, unless it has run to its end with these words."""
    output.mkdir(parents=True, exist_ok=True)
    done, command = output / f"{name}.done", [sys.executable, "-m", "mendgym", *map(str, words), f"-j{cores}"]
    env = os.environ | ONE_CORE | {"OMP_NUM_THREADS": str(cores)}
    if not (done.exists() and done.read_text() == repr(command[1:])):
        with (output / f"{name}.txt").open("a") as console:
            if subprocess.run(command, env=env, stdout=console, stderr=console).returncode:
                sys.exit(f"{name} failed. See {console.name}.")
        done.write_text(repr(command[1:]))


def generated(output, name, *words):
    mendgym(output, name, "drift", "generate", *words, "--resume", "-o", output / f"{name}.jsonl")
    return output / f"{name}.jsonl"


def seeded_tasks(output):
    """The folder with those that self-play trains on and holds out."""
    mendgym(output, "shared", "train", SELF_PLAY, "--dry-run", "-o", output / "shared")
    return output / "shared/tasks"


def train(options, name, recipe, *settings):
    folder = options.output / name
    if recipe == SELF_PLAY and not (folder / "tasks").exists():
        shutil.copytree(seeded_tasks(options.output), folder / "tasks")
    mendgym(options.output, name, "train", recipe, "-o", folder, *(f"--set={one}" for one in (*settings, *options.set)))


def small_warm_start(options):
    """The setting with which a run begins from 96 gold patches, which leave it much to learn."""
    sizes = "warm_start.repair_share=0", "warm_start.repair=96", "warm_start.epochs=1", "warm_start.drift=0"
    train(options, "warm", SELF_PLAY, "rounds=0", "evaluation.proposals=0", *sizes)
    return f"warm_start.adapters={options.output / 'warm/adapters'}"


def on_all_cores(work, items):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(work, items))


def events(folder, kind):
    log = folder / "log.jsonl"
    return [event for event in read_log(log) if event["kind"] == kind] if log.exists() else []


def last_replies(folder, source):
    """By task, the sample of the run's last evaluation."""
    groups = (group for group in events(folder, "group") if group["stage"] != "training" and group["source"] == source)
    return {group["instance_id"]: group["samples"][0] for group in groups}


def repaired(replies):
    return {task for task, reply in replies.items() if reply["outcome"] == "resolved"}


def seconds(folder):
    """Spent on training, without the evaluations and the checkpoints."""
    steps = (event["metrics"] for kind in ("warm_start", "round") for event in events(folder, kind))
    return sum(value for metrics in steps for name, value in metrics.items() if name.startswith("seconds/"))


def paired(replies, others):
    """The gain in points over the tasks that both have a verdict for, with its interval and a sign test."""
    scored = [task for task in replies if None not in (replies[task]["reward"], others[task]["reward"])]
    gaps = [(replies[task]["outcome"] == "resolved") - (others[task]["outcome"] == "resolved") for task in scored]
    low, high = mean_interval(gaps, ends=(-1, 1), limits=(-1, 1))
    gained, lost = gaps.count(1), gaps.count(-1)
    gain = f"{100 * fmean(gaps):+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"
    return f"{gain}; {gained} gained, {lost} lost, p = {sign_test(gained, lost):.1g}"


def with_interval(rate, count):
    return "{:.0%} ({:.0%} to {:.0%})".format(rate, *interval(rate, count))
