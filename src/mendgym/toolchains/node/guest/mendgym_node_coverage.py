"""Measure which lines a file of tests reaches: by Jest's or vitest's own coverage, or else by V8's."""

import glob
import json
import os
from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate
from typing import Any, Dict, List, Set
from urllib.parse import unquote

from mendgym_external import read
from mendgym_links import installed_at

_ISTANBUL = "report/coverage-final.json"


def start_measuring(runner: str, folder: str, root: str) -> List[str]:
    """Have the next run write its coverage into the folder. Returns the options that the runner needs for that."""
    if runner == "jest":
        return ["--coverage", "--coverageReporters=json", f"--coverageDirectory={folder}/report"]
    if runner == "vitest":
        installed = [name for name in ("v8", "istanbul") if installed_at(f"@vitest/coverage-{name}", root)]
        settings = ["enabled=true", "reporter=json", f"reportsDirectory={folder}/report"]
        return [f"--coverage.{setting}" for name in installed[:1] for setting in (f"provider={name}", *settings)]
    os.environ["NODE_V8_COVERAGE"] = folder
    return []


def lines_in(folder: str) -> Dict[str, Set[int]]:
    """By file, the lines that ran. Empty if nothing was measured."""
    lines: Dict[str, Set[int]] = defaultdict(set)
    for path, counts in json.loads(read(f"{folder}/{_ISTANBUL}") or "{}").items():
        lines[path] = _from_istanbul(counts)
    for report in glob.glob(f"{folder}/coverage-*.json"):
        for script in json.loads(read(report))["result"]:
            path = unquote(script["url"].partition("file://")[2])
            if os.path.isfile(path) and "/node_modules/" not in path:
                lines[path] |= _from_v8(script["functions"], path)
    return lines


def _from_istanbul(counts: Dict[str, Any]) -> Set[int]:
    """A line counts as its innermost statement does. One that several statements start on counts if any of them ran."""
    spans = [(at["start"]["line"], at["end"]["line"], counts["s"][key]) for key, at in counts["statementMap"].items()]
    ran: Dict[int, int] = {}
    for first, last, count in sorted(spans, key=lambda span: span[0] - span[1]):
        ran.update(dict.fromkeys(range(first, last + 1), count))
    return {line for line, count in ran.items() if count} | {first for first, _, count in spans if count}


def _from_v8(functions: List[Dict[str, Any]], path: str) -> Set[int]:
    """A line counts as the innermost range that holds its start does. V8 counts in units of UTF-16."""
    with open(path, encoding="utf-8", errors="replace", newline="\n") as file:
        lines = file.readlines()
    offsets = [0, *accumulate(len(line.encode("utf-16-le")) // 2 for line in lines)]
    starts = [offset + len(line) - len(line.lstrip()) for offset, line in zip(offsets, lines)]
    ranges = [found for function in functions for found in function["ranges"]]
    if max(found["endOffset"] for found in ranges) != offsets[-1]:  # a loader compiled it, so any line may have run
        return set(range(1, len(lines) + 1))
    ran: Dict[int, int] = {}
    for found in sorted(ranges, key=lambda found: found["startOffset"] - found["endOffset"]):
        inside = range(bisect_left(starts, found["startOffset"]) + 1, bisect_left(starts, found["endOffset"]) + 1)
        ran.update(dict.fromkeys(inside, found["count"]))
    return {line for line, count in ran.items() if count}
