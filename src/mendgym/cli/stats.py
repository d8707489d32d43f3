"""mendgym stats"""

import argparse
import json
from collections import Counter, defaultdict
from contextlib import nullcontext
from statistics import median
from typing import Any

from mendgym.cli import display, flags
from mendgym.errors import DataError
from mendgym.filekinds import is_source
from mendgym.languages import syntax_of
from mendgym.mining.statements import flagged
from mendgym.runs.output import whole_rows
from mendgym.sources.sketch import Known, Sketch, changed_lines
from mendgym.sources.taskfile import BadTask, read_tasks, task_to_row
from mendgym.task import Task

_FLAGS = (
    *("needs_interface", "spells_out_fix", "unfair_tests", "added_to_statement", "waived_tests"),
    *("similarity_only", "flaky_tests", "unpassable_tests"),
)
_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tasks", metavar="TASKS", nargs="+", help="the first is checked for overlap with the others")
    flags.add_clones(parser)
    flags.add_flag(parser, "--json", "print all of it as JSON")
    flags.add_output(parser, required=False, resumable=False, shown="WITHOUT_OVERLAP.jsonl")


class _Description:
    def __init__(self, name: str) -> None:
        self.name, self._known = name, Known()
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.sizes: dict[str, list[int]] = defaultdict(list)
        self.duplicates: list[list[str]] = []

    def add(self, task: Task, sketch: Sketch) -> None:
        lines = [path for path, _ in changed_lines(task.gold)]
        languages = Counter(syntax_of(path).name for path in lines if is_source(path))
        extra = task.extra if "spells_out_fix" in task.extra else flagged(task).extra
        self.counts["repositories"][task.repo or "unknown"] += 1
        self.counts["languages"][next((name for name, _ in languages.most_common(1)), "other")] += 1
        if source := task.extra.get("bug_source"):
            self.counts["bug sources"][str(source)] += 1
        self.counts["flags"].update(flag for flag in _FLAGS if extra.get(flag))
        lacks = {"no statement": task.statement.strip(), "no tests": task.fail_to_pass}
        self.counts["flags"].update(flag for flag, found in lacks.items() if not found)
        sizes = {"changed files": set(lines), "changed lines": lines, "words in the statement": task.statement.split()}
        for name, items in (
            sizes | {"FAIL_TO_PASS tests": task.fail_to_pass, "PASS_TO_PASS tests": task.pass_to_pass}
        ).items():
            self.sizes[name].append(len(items))
        if twin := self._known.duplicate_of(sketch):
            self.duplicates.append([task.id, twin])
        self._known.add(sketch)

    def as_json(self) -> dict[str, Any]:
        counts = {name: dict(self.counts[name].most_common()) for name in ("repositories", "languages", "flags")}
        if self.counts["bug sources"]:
            counts["bug sources"] = dict(self.counts["bug sources"].most_common())
        sizes = {name: {"least": min(v), "median": median(v), "most": max(v)} for name, v in self.sizes.items()}
        about = {"file": self.name, "tasks": self.counts["repositories"].total()}
        return about | counts | {"sizes": sizes, "duplicates": self.duplicates}


def run(options: argparse.Namespace) -> int:
    if options.output and len(options.tasks) < 2:
        raise DataError("-o writes the first file without what the others hold, so it needs a second file.")
    first, *others = described = [_Description(name) for name in options.tasks]
    held, problems, overlap = Known(), display.Problems(), []
    output = options.output and whole_rows(flags.output_path(options, *options.tasks), options.if_exists)
    with output or nullcontext(str) as write:
        for description in (*others, first):
            for task in display.with_progress(read_tasks(description.name, options.clones), "tasks"):
                if isinstance(task, BadTask):
                    problems.report(task.message)
                    continue
                description.add(task, sketch := Sketch.of(task))
                if description is not first:
                    held.add(sketch)
                elif twins := held.twins(sketch):
                    overlap.append({"instance_id": task.id, **twins})
                elif output:
                    write(task_to_row(task))
    if options.json:
        print(json.dumps({"files": [description.as_json() for description in described], "overlap": overlap}))
    else:
        for description in described:
            _show(description.as_json())
        if others:
            _show_overlap(first.name, overlap)
    return 2 if problems.count else 0


def _show(found: dict[str, Any]) -> None:
    display.stdout.print(display.plain(f"{found['file']}: {found['tasks']:,} tasks"), style="bold")
    for name in filter(found.__contains__, ("repositories", "languages", "bug sources", "flags")):
        rows = [(key, f"{count:,}") for key, count in found[name].items()]
        rest = [(f"{len(rows) - _SHOWN:,} more", "")] if rows[_SHOWN:] else []
        display.table((name, "tasks"), rows[:_SHOWN] + rest or [("none", "")])
    sizes = ((name, *(f"{value:,.0f}" for value in size.values())) for name, size in found["sizes"].items())
    display.table(("size", "least", "median", "most"), sizes)
    print(f"Duplicates: {len(found['duplicates']):,}.")
    for one, other in found["duplicates"][:_SHOWN]:
        print(display.plain(f"  {one} repeats {other}"))
    print()


def _show_overlap(name: str, overlap: list[dict[str, str]]) -> None:
    ways = ", ".join(f"{sum(way in twins for twins in overlap):,} by {way}" for way in ("id", "commit", "change"))
    print(display.plain(f"Overlap: {len(overlap):,} tasks of {name} are also in the others ({ways})."))
    for twins in overlap[:_SHOWN]:
        same = ", ".join(f"the {way} of {twin}" for way, twin in twins.items() if way != "instance_id")
        print(display.plain(f"  {twins['instance_id']} has {same}"))
