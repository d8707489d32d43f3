"""Run any command that writes JUnit XML, and report each test in it."""

import glob
import os
import subprocess
import sys
import tempfile
from xml.etree import ElementTree

import mendgym_report

_STATUSES = {"error": "error", "failure": "failed", "skipped": "skipped"}


def main() -> int:
    job, report = mendgym_report.start()
    pattern = job["report"] or os.path.join(tempfile.mkdtemp(), "report.xml")
    for stale in glob.glob(pattern, recursive=True):  # the patch may have brought a report along
        os.unlink(stale)
    status = subprocess.call([part.replace("{report}", pattern) for part in job["command"]] + job["targets"])
    paths = sorted(glob.glob(pattern, recursive=True))
    for path in paths:
        for case in ElementTree.parse(path).iter("testcase"):
            owner, name = case.get("classname", ""), case.get("name", "")
            test_id = f"{owner}::{name}" if owner else name
            problem = next((child for tag in _STATUSES for child in case.findall(tag)), None)
            if problem is not None:
                message = "\n".join(filter(None, [problem.get("message"), problem.text]))
                report.result(test_id, _STATUSES[problem.tag], message, [f"{owner}.{name}"])
            else:
                report.result(
                    test_id, "skipped" if case.get("status") == "notrun" else "passed", "", [f"{owner}.{name}"]
                )
    report.send(finished=bool(paths))
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
