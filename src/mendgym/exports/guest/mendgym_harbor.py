"""The verifier of a task exported to Harbor: run the hidden tests in the working folder, and print 1 or 0.

A failure that is not the patch's is raised, so that nothing is printed and Harbor records an error.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Dict, Iterator, List, Tuple

from mendgym_doctests import restore_files
from mendgym_launch import REPORT_FD, write_files

HERE = os.path.dirname(os.path.abspath(__file__))


def run_tests(task: Dict[str, Any]) -> bool:
    if not _restore_doctests(task["doctests"]):
        return False
    write_files(os.getcwd(), {"files": [*_data_of_tests(), *task["files"]]})
    secret = secrets.token_hex(16)
    roots = os.pathsep.join(os.path.abspath(root) for root in task["import_roots"])
    with tempfile.TemporaryFile("w+") as report, tempfile.TemporaryFile("w+") as job:
        json.dump(dict(task["job"], secret=secret), job)
        job.seek(0)
        status = subprocess.call(
            [sys.executable, os.path.join(HERE, task["program"])],
            stdin=job,
            stdout=sys.stderr,
            env=dict(os.environ, PYTHONPATH=roots, **task["env"]),
            close_fds=False,
            preexec_fn=lambda: _hand_over(report.fileno()),
        )
        report.seek(0)
        lines = [line.partition(" ") for line in report]
    if any(sender != secret for sender, _, _ in lines):
        return False
    return is_resolved([json.loads(text) for _, _, text in lines], task["expected"], status)


def _restore_doctests(doctests: Dict[str, List[Any]]) -> bool:
    """Put the doctests back. False if the patch has blocked a file's place, or left text that cannot be tokenized."""
    try:
        restore_files(doctests)
    except (OSError, UnicodeError, SystemError) as error:  # the last two are the tokenizer's, from Python 3.12 on
        with tempfile.TemporaryFile(dir=".") as control:  # this raises if the disk is full or read-only
            control.write(b"\n")
        print(f"The task's doctests cannot be put back: {error}", file=sys.stderr)
        return False
    return True


def _data_of_tests() -> Iterator[Tuple[str, str, bool]]:
    """As the base has it."""
    root = Path(HERE, "data")
    for path in filter(Path.is_file, root.rglob("*")):
        yield str(path.relative_to(root)), path.read_bytes().decode("latin-1"), bool(path.stat().st_mode & 0o100)


def _hand_over(descriptor: int) -> None:
    os.dup2(descriptor, REPORT_FD)
    os.set_inheritable(REPORT_FD, True)


def is_resolved(events: List[Dict[str, Any]], expected: List[str], exit_code: int) -> bool:
    statuses: Dict[str, List[str]] = {}
    for event in events:
        for name in [event["id"], *event["aliases"]] if "id" in event else []:
            statuses.setdefault(name, []).append(event["status"])
    failed = any(event.get("status") in ("failed", "error") for event in events)
    is_sound = any(event.get("finished") for event in events) and (failed or not exit_code)
    if not is_sound or any("tampered" in event for event in events):
        return False

    def passes(test: str) -> bool:
        is_cut = test not in statuses and test.count("[") > test.count("]")
        names = [name for name in statuses if name.startswith(test)] if is_cut else [test]
        return {status for name in names for status in statuses.get(name, [])} == {"passed"}

    return all(map(passes, expected))


if __name__ == "__main__":
    with open(os.path.join(HERE, "task.json"), encoding="utf-8") as file:
        print(int(run_tests(json.load(file))))
