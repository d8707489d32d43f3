"""The folder of real patches that the benchmarks read. benchmarks/README.md describes it."""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import mendgym


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpus", type=Path, help="a folder with tasks.jsonl, attempts.jsonl and raw.jsonl")
    return parser


def tasks(folder, **options):
    return {task.id: task for task in mendgym.load_tasks(folder / "tasks.jsonl", **options)}


def rows(folder, name):
    with open(folder / f"{name}.jsonl", encoding="utf-8") as file:
        return sorted(map(json.loads, file), key=lambda row: row["instance_id"])


def by_task(attempts):
    groups = defaultdict(list)
    for attempt in attempts:
        groups[attempt["instance_id"]].append(attempt)
    return list(groups.values())


def print_table(headers, lines):
    for line in (headers, ["---"] * len(headers), *lines):
        print("| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in line) + " |")
    print()
