"""Start the runners that print TAP, each for one file of tests, and put what they print into Jest's format."""

import os
import re
from typing import Any, Dict, Iterator, List, NamedTuple

PROGRAMS = ("ava", "jasmine", "qunit", "tap", "tape", "uvu")

_GUEST = os.path.dirname(os.path.abspath(__file__))
_FIRST_TAP_WITH_PLUGINS = 18
# The code under test may have left a line unended, so a point need not start one.
_POINT = re.compile(r"(?P<failed>not )?ok (?P<number>\d+)\b(?: -)? ?(?P<title>.*?)(?: # time=\S*)?$")
_NOT_RUN = re.compile(r"(?i)(?<!\\)# (skip|todo)\b")
_PLAN = re.compile(r"(?m)^1\.\.(\d+)")
_CRASHED = re.compile(r"(?m)^(Bail out!|not ok \d+ - (\S+ exited (with|due to)|No tests found|Exited because))")


class _Point(NamedTuple):
    heading: str
    """The last comment before it."""
    title: str
    status: str
    details: List[str]


def with_hooks(program: str, command: List[str]) -> List[str]:
    """uvu's own `-r` would make it load the tests as CommonJS."""
    if program != "uvu":
        return command
    return ["node", "--require", _GUEST + "/mendgym_uvu.cjs", *command[command[0] == "node" :]]


def arguments_for(program: str, version: int, path: str) -> List[str]:
    """To run every test of the file, without coverage. Any other program is given just the path."""
    if program == "uvu":
        return [os.path.dirname(path), f"^{re.escape(os.path.basename(path))}$"]
    has_plugins = version >= _FIRST_TAP_WITH_PLUGINS
    uncovered = ["--disable-coverage", "--allow-empty-coverage"] if has_plugins else ["--no-coverage"]
    options = {
        "ava": ["--tap", "--no-fail-fast"],
        "jasmine": ["--random=false", f"--reporter={_GUEST}/mendgym_jasmine.cjs"],
        "tap": ["--reporter=tap", "--no-bail", *uncovered],
    }
    return [*options.get(program, ()), path]


def suites_in(printed: str, program: str) -> List[Dict[str, Any]]:
    """One with the file's tests, and a failed one too if the file did not run to its end."""
    text = "".join(re.findall(r"(?m)^    (.*\n)", printed)) if program == "tap" else printed  # a file is a subtest
    points, plan = list(_points_in(text)), _PLAN.search(text)
    has_ended = bool(plan and int(plan.group(1)) == len(points) > 0 and not _CRASHED.search(text))
    if program == "tape":  # its points are assertions, under their test's title
        cut_short = points[-1].heading if points and not has_ended else None
        points = [point._replace(title=point.heading) for point in points if point.heading != cut_short]
    cases = [
        {"ancestorTitles": [], "title": title, "status": status, "failureMessages": details}
        for _, title, status, details in points
        if title and (has_ended or status != "failed" or program == "tape")  # others report a crash as a test
    ]
    unended = {"name": "", "status": "failed", "assertionResults": []}
    return [{"name": "", "assertionResults": cases}, *([] if has_ended else [unended])]


def _points_in(text: str) -> Iterator[_Point]:
    """Only the next number makes a line a point. A failure's details are its subtests and the block below it."""
    heading, count = "", 0
    details: List[str] = []
    starting_a_line = {int(number) for number in re.findall(r"(?m)^(?:not )?ok (\d+)\b", text)}
    for line in text.split("\n"):
        find = _POINT.match if count + 1 in starting_a_line or line.startswith((" ", "#")) else _POINT.search
        found = find(line)
        if found and int(found.group("number")) == count + 1:
            count += 1
            status = "skipped" if _NOT_RUN.search(line) else "failed" if found.group("failed") else "passed"
            subtests = re.findall(r"(?ms)^ {4}not ok .*?^ +\.\.\.$", "\n".join(details))
            details = [found.group("title"), *subtests]
            yield _Point(heading, found.group("title"), status, details if status == "failed" else [])
        elif line.startswith(" "):
            details.append(line)
        elif "# " in line:
            heading, details = line.partition("# ")[2], []
