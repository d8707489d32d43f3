"""Run vitest, Jest, Mocha or Node's own runner, and report each test."""

import json
import os
import re
import shutil
import sys
import tempfile
from typing import Any, Dict, List, Set

from mendgym_external import JOBS, Runner, read_job, set_defaults

_GUEST = os.path.dirname(os.path.abspath(__file__))
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_RUNNERS_FRAME = re.compile(r"(?m)^\s+at .*(node_modules/|node:|<anonymous>\)).*\n?")


def activate() -> None:
    set_defaults(CI="true", NO_COLOR="1", npm_config_update_notifier="false")  # in CI, no snapshot is written
    set_defaults(VITEST_MAX_THREADS=JOBS, VITEST_MAX_FORKS=JOBS, VITEST_MIN_THREADS="1", VITEST_MIN_FORKS="1")
    os.environ["PATH"] = os.path.abspath("node_modules/.bin") + os.pathsep + os.environ["PATH"]


class Node(Runner):
    warm_files = r"(.*/)?node_modules/(?!\.cache/)"

    def __init__(self, job: Dict[str, Any]) -> None:
        super().__init__(job)
        activate()

    def warm(self) -> None:
        """Run the packages' install scripts. Those that only download something fail, and are seldom missed."""
        headers = os.path.dirname(os.path.dirname(os.path.realpath(shutil.which("node") or "")))
        for name in sorted(_with_install_scripts()):
            print(self.call(["npm", "rebuild", "--offline", f"--nodedir={headers}", name]).stdout)
        self.status = 0

    def units(self) -> List[str]:
        return [os.path.normpath(target) for target in self.job["targets"]]

    def run(self, units: List[str]) -> None:
        # Under Mocha, one file that does not load stops all. Node's runner does not say which file a test is from.
        if self.job["runner"] == "node" or not self._run_together(units):
            for file in units:
                self._run_together([file])

    def _run_together(self, files: List[str]) -> bool:
        """Returns whether every file has been accounted for."""
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "report.json")
            done = self.call([*self._command(path), *("./" + file for file in files)])
            print(done.stdout)
            suites = _read_report(path)
        if not suites and len(files) > 1:
            return False
        if not suites and done.returncode:
            self.result(files[0], "", "error", _tidy(done.stdout))
        for suite in suites:
            try:
                self._report_file(os.path.relpath(suite["name"] or files[0]), suite, done.stdout)
            except (LookupError, TypeError, AttributeError, ValueError):
                sys.exit("The runner's report is not in Jest's format.")
        return True

    def _report_file(self, file: str, suite: Dict[str, Any], printed: str) -> None:
        cases = suite["assertionResults"]
        for case in cases:
            titles = [title for title in (*case["ancestorTitles"], case["title"]) if title]
            status = case["status"] if case["status"] in ("passed", "failed") else "skipped"
            message = _tidy("\n".join(map(str, case.get("failureMessages") or ())))
            aliases = " > ".join([file, *titles]), " > ".join(titles), " ".join(titles), case["title"]
            self.result(file, " > ".join(titles), status, message, aliases)
        if suite.get("status") == "failed" and not any(case["status"] == "failed" for case in cases):
            self.result(file, "", "error", _tidy(suite.get("message") or printed))

    def _command(self, report: str) -> List[str]:
        runner, options = self.job["runner"], self.job["command"]
        if runner == "vitest":
            return ["vitest", "run", *options, "--coverage.enabled=false", "--reporter=json", "--outputFile=" + report]
        if runner == "jest":
            quiet = ["--coverage=false", "--watchman=false", "--runInBand", "--forceExit"]
            return ["jest", *options, *quiet, "--json", "--outputFile=" + report, "--runTestsByPath"]
        if runner == "mocha":
            reporter = ["--reporter", _GUEST + "/mendgym_mocha.cjs", "--reporter-options", "output=" + report]
            return ["mocha", *options, "--exit", *reporter]
        reporter = [f"--test-reporter={_GUEST}/mendgym_node_test.mjs", "--test-reporter-destination=" + report]
        return ["node", *options, "--test", *reporter]


def _read_report(path: str) -> List[Dict[str, Any]]:
    """Jest's format, which the other runners are made to write too."""
    try:
        with open(path, encoding="utf-8") as file:
            return list(json.load(file)["testResults"])
    except (OSError, ValueError, LookupError, TypeError, RecursionError):  # the runner died
        return []


def _tidy(message: str) -> str:
    return _RUNNERS_FRAME.sub("", _COLOUR.sub("", message)).strip()


def _with_install_scripts() -> Set[str]:
    found = set()
    for above, _, names in os.walk("."):
        package = re.search(r"/node_modules/((@[^/]+/)?[^/.@][^/]*)$", above)
        if package and "package.json" in names:
            with open(above + "/package.json", "rb") as file:
                if "binding.gyp" in names or re.search(rb'"(pre|post)?install"\s*:', file.read()):
                    found.add(package.group(1))
    return found


if __name__ == "__main__":
    sys.exit(Node(read_job()).main())
