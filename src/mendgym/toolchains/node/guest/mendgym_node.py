"""Run vitest, Jest, Mocha or Node's own runner, and report each test."""

import json
import os
import re
import shutil
import sys
import tempfile
import time
from typing import Any, Dict, List, Sequence, Set, Tuple

from mendgym_external import JOBS, Runner, read, set_defaults
from mendgym_node_coverage import lines_in, start_measuring

_GUEST = os.path.dirname(os.path.abspath(__file__))
_FIRST_WITH_MOCHARC, _FIRST_WITH_PARALLEL = 6, 8
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_RUNNERS_FRAME = re.compile(r"(?m)^\s+at .*(node_modules/|node:|<anonymous>\)).*\n?")


def activate() -> None:
    set_defaults(CI="true", NO_COLOR="1", npm_config_update_notifier="false")  # in CI, no snapshot is written
    set_defaults(VITEST_MAX_THREADS=JOBS, VITEST_MAX_FORKS=JOBS, VITEST_MIN_THREADS="1", VITEST_MIN_FORKS="1")
    set_defaults(VITEST_MAX_WORKERS="1")  # vitest 4 reads only this, and puts it above `fileParallelism: false`
    os.environ["PATH"] = os.path.abspath("node_modules/.bin") + os.pathsep + os.environ["PATH"]


class Node(Runner):
    warm_files = r"(.*/)?node_modules/(?!\.cache/)"

    def __init__(self) -> None:
        super().__init__()
        activate()

    def warm(self) -> None:
        """Run the packages' install scripts. Those that only download something fail, and are seldom missed."""
        os.environ.pop("NODE_OPTIONS", None)  # it may load a file of the project, which is not here
        headers = os.path.dirname(os.path.dirname(os.path.realpath(shutil.which("node") or "")))
        for name in sorted(_with_install_scripts()):
            print(self.call(["npm", "rebuild", "--offline", f"--nodedir={headers}", name]).stdout)

    def units(self) -> List[str]:
        return [os.path.normpath(target) for target in self.job["targets"]]

    def run(self, units: List[str]) -> None:
        # Under Mocha, one file that does not load stops all. Node's runner does not say which file a test is from.
        if self.job["runner"] == "node" or not self._run_together(units):
            for file in units:
                self._run_together([file])

    def measure(self, units: List[str]) -> None:
        for file in units:
            with tempfile.TemporaryDirectory() as folder:
                started = time.monotonic()
                self._run_together([file], start_measuring(self.job["runner"], folder))
                lines = lines_in(folder)
            if lines:
                self.reach(file, lines, started)

    def _run_together(self, files: List[str], coverage: Sequence[str] = ()) -> bool:
        """Returns whether every file has been accounted for. `coverage` has the options that switch it on."""
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "report.json")
            os.environ["MENDGYM_REPORT"] = path  # for our own reporters
            done = self.call(self._command(path, files, coverage))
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
            aliases = " > ".join([file, *titles]), " > ".join(titles), " ".join(titles), case["title"], file
            self.result(file, " > ".join(titles), status, message, aliases)
        if suite.get("status") == "failed" and not any(case["status"] == "failed" for case in cases):
            self.result(file, "", "error", _tidy(suite.get("message") or printed))

    def _command(self, report: str, files: List[str], coverage: Sequence[str]) -> List[str]:
        """With the options that undo a project's settings for coverage, and for stopping at the first failure."""
        runner, paths = self.job["runner"], ["./" + file for file in files]
        if runner == "node":
            return ["node", *self.job["command"], "--test", f"--test-reporter={_GUEST}/mendgym_node_test.mjs", *paths]
        program, options = _program_and_options(runner, self.job["command"])
        if runner == "vitest":
            plain = [
                *(coverage or ["--coverage.enabled=false"]),
                *(["--bail=0"] if _major_version(runner) >= 1 else []),
            ]
            return [*program, "run", *options, *plain, "--reporter=json", "--outputFile=" + report, *paths]
        if runner == "jest":
            plain = [*(coverage or ["--coverage=false"]), "--bail=0", "--watchman=false", "--runInBand", "--forceExit"]
            return [*program, *options, *plain, "--json", "--outputFile=" + report, "--runTestsByPath", *paths]
        reporter = ["--reporter", _GUEST + "/mendgym_mocha.cjs"]
        return [*program, *options, *self._against_mocharc(files), "--exit", *reporter, *paths]

    def _against_mocharc(self, files: List[str]) -> List[str]:
        """Mocha's options to run once, in one process, and without the other units that a `spec` setting adds."""
        version = _major_version("mocha")
        if version < _FIRST_WITH_MOCHARC:
            return []
        ignored = [f"--ignore={start}{unit}" for unit in self.units() if unit not in files for start in ("", "./")]
        return ["--no-watch", *(["--no-parallel"] if version >= _FIRST_WITH_PARALLEL else []), *ignored]


def _program_and_options(runner: str, command: List[str]) -> Tuple[List[str], List[str]]:
    """A command may start with "node", Node's options and the runner's name, as a test script does."""
    if command[:1] != ["node"] or runner not in command:
        return [runner], command
    at = command.index(runner)
    programs = _manifest_of(runner).get("bin")
    script = programs.get(runner) if isinstance(programs, dict) else programs
    # What pnpm puts on PATH is a shell script, which Node cannot run.
    path = f"node_modules/{runner}/{script}" if script else shutil.which(runner) or runner
    return [*command[:at], path], command[at + 1 :]


def _manifest_of(package: str) -> Dict[str, Any]:
    return dict(json.loads(read(f"node_modules/{package}/package.json") or "{}"))


def _major_version(package: str) -> int:
    """0 if it is not among the project's own packages."""
    return int(_manifest_of(package).get("version", "0").partition(".")[0])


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
        if not (package and "package.json" in names):
            continue
        if "binding.gyp" in names or re.search(r'"(pre|post)?install"\s*:', read(above + "/package.json")):
            found.add(package.group(1))
    return found


if __name__ == "__main__":
    sys.exit(Node().main())
