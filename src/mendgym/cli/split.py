"""mendgym split"""

import argparse
import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

from mendgym.cli import display, flags
from mendgym.errors import DataError
from mendgym.formats.digests import function_draw
from mendgym.runs.output import IfExists, whole_rows
from mendgym.sources import columns
from mendgym.sources.sketch import Known, Sketch
from mendgym.sources.taskfile import load_tasks, task_to_row
from mendgym.sources.taskstore import TaskStore
from mendgym.task import Task


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tasks", metavar="TASKS", nargs="+", help="task files")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="gets train.jsonl, test.jsonl")
    flags.add_flag(parser, "--overwrite", "replace the output")
    flags.add_flag(parser, "--drop-duplicates", "leave out a task that repeats a held-out one, or one on its own side")
    meaning = "what --test-share holds out (default: functions, if injected tasks of one repository are all there is)"
    parser.add_argument("--by", choices=("repository", "function"), help=meaning)
    rule = parser.add_mutually_exclusive_group(required=True)
    flags.add_list(rule, "--test-repo", "OWNER/NAME", "hold out this repository")
    rule.add_argument("--test-share", type=flags.amount, metavar="X", help="hold out about this share")
    rule.add_argument("--test-from", type=_moment, metavar="DATE", help="hold out the tasks from this date on")


def run(options: argparse.Namespace) -> int:
    paths = options.output / "train.jsonl", options.output / "test.jsonl"
    if {path.resolve() for path in paths} & {Path(name).resolve() for name in options.tasks}:
        raise DataError(f"{options.output} holds an input. Choose another folder.")
    if options.by and options.test_share is None:
        raise DataError("--by goes with --test-share.")
    if_exists: IfExists = "overwrite" if options.overwrite else "refuse"
    counts: Counter[bool] = Counter()
    known, notices = {True: Known(), False: Known()}, display.Problems()
    leaked, straddling, held_functions = 0, 0, set[tuple[str, str]]()
    with whole_rows(paths[0], if_exists) as train, whole_rows(paths[1], if_exists) as test, ExitStack() as stack:
        stores = [stack.enter_context(closing(TaskStore(load_tasks(name)))) for name in options.tasks]
        is_held_out = _rule(options, (task for store in stores for task in store.values()))
        for held_out, write in ((True, test), (False, train)):
            for task in (task for store in stores for name in store if is_held_out(task := store[name]) == held_out):
                if held_out:
                    held_functions.update(_functions(task))
                elif held_functions.intersection(_functions(task)):
                    straddling += 1
                    continue
                sketch = Sketch.of(task)
                leaks = "" if held_out else known[True].duplicate_of(sketch)
                if twin := f"the held-out {leaks}" if leaks else known[held_out].duplicate_of(sketch):
                    # A file with a repeated id cannot be read.
                    is_dropped = options.drop_duplicates or "id" in known[held_out].twins(sketch)
                    notices.report(f"{'Left out' if is_dropped else 'Kept'} {task.id}: it is a duplicate of {twin}.")
                    leaked += bool(leaks and not is_dropped)
                    if is_dropped:
                        continue
                known[held_out].add(sketch)
                write(task_to_row(task))
                counts[held_out] += 1
    if notices.count:
        print(f"Duplicates: {notices.count:,}.")
    if straddling:
        print(f"Left out of training, since they break a held-out function: {straddling:,}.")
    if leaked:
        print(f"warning: {leaked:,} held-out tasks have a duplicate in training. Pass --drop-duplicates.")
    print(f"{paths[0]} has {counts[False]:,} tasks, and {paths[1]} has {counts[True]:,}.")
    if len(counts) < 2:
        raise DataError("one side of the split is empty.")
    return 0


def _rule(options: argparse.Namespace, tasks: Iterable[Task]) -> Callable[[Task], bool]:
    if options.test_from:
        return lambda task: _created_at(task) >= options.test_from
    if options.test_repo:
        return lambda task: task.repo in options.test_repo
    if options.by == "function" or (not options.by and _are_bugs_of_one_repository(tasks)):
        return lambda task: all(function_draw(*one) < options.test_share for one in _functions(task) or [(task.id, "")])
    # By hash, so that a repository stays on its side when others are added.
    return lambda task: int.from_bytes(hashlib.sha256(task.repo.encode()).digest()[:4]) < options.test_share * 2**32


def _functions(task: Task) -> list[tuple[str, str]]:
    """Those that an injected bug was written into, each with its repository."""
    try:
        return [(task.repo, label) for label in columns.strings(task.extra, "bug_functions")]
    except ValueError as error:
        raise DataError(f"task {task.id}: {error}.") from error


def _are_bugs_of_one_repository(tasks: Iterable[Task]) -> bool:
    kinds = {(task.repo, bool(_functions(task))) for task in tasks}
    return len(kinds) == 1 and all(is_injected for _, is_injected in kinds)


def _created_at(task: Task) -> datetime:
    try:
        return _moment(str(task.extra.get("created_at")))
    except argparse.ArgumentTypeError as error:
        raise DataError(f"task {task.id}: 'created_at': {error}.") from error


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"expected a date such as 2024-01-31, found {text!r}") from error
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
