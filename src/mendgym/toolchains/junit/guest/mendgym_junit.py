"""Run any command that writes JUnit XML, and report each test in it."""

import glob
import os
import subprocess
import sys
import tempfile
from typing import List, Tuple
from xml.etree import ElementTree

import mendgym_report

_STATUSES = {"error": "error", "failure": "failed", "skipped": "skipped"}


def _result(case: ElementTree.Element) -> Tuple[str, str, str, List[str]]:
    owner, name = case.get("classname", ""), case.get("name", "")
    test_id = "::".join(filter(None, [owner.strip(), name.strip()]))
    aliases = [f"{owner}.{name}", f"{owner}::{name}" if owner else name]
    problem = next((child for tag in _STATUSES for child in case.findall(tag)), None)
    if problem is None:
        return test_id, "skipped" if case.get("status") == "notrun" else "passed", "", aliases
    return test_id, _STATUSES[problem.tag], "\n".join(filter(None, [problem.get("message"), problem.text])), aliases


def read_results(paths: List[str], status: int) -> List[Tuple[str, str, str, List[str]]]:
    try:
        return [_result(case) for path in paths for case in ElementTree.parse(path).iter("testcase")]
    except (ElementTree.ParseError, ValueError, LookupError) as error:  # the last two are for its encoding
        sys.exit(f"The command's report is not valid XML ({error}). Its exit code was {status}.")


def main() -> int:
    job, report = mendgym_report.start()
    pattern = job["report"] or os.path.join(tempfile.mkdtemp(), "report.xml")
    for stale in glob.glob(pattern, recursive=True):  # the patch may have brought a report along
        os.unlink(stale)
    status = subprocess.call([part.replace("{report}", pattern) for part in job["command"]] + job["targets"])
    paths = sorted(glob.glob(pattern, recursive=True))
    results = read_results(paths, status)
    ran = {test_id for test_id, outcome, _, _ in results if outcome != "skipped"}
    for test_id, outcome, message, aliases in results:
        if outcome != "skipped" or test_id not in ran:  # ids may lack the file, so another file may skip a namesake
            report.result(test_id, outcome, message, aliases)
    report.send(finished=bool(paths))
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
