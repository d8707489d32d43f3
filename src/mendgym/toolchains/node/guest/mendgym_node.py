"""Run vitest, Jest, Mocha, Node's own runner or one that prints TAP, and report each test."""

import json
import os
import re
import shutil
import sys
import tempfile
import time
from typing import Any, Dict, Iterable, List, Sequence, Set, Tuple

import mendgym_tap
from mendgym_external import JOBS, Runner, read, set_defaults, without_colours
from mendgym_links import installed_at, package_folders
from mendgym_node_coverage import lines_in, start_measuring

MANAGER = ".mendgym/manager"

_GUEST = os.path.dirname(os.path.abspath(__file__))
_FIRST_WITH_MOCHARC, _FIRST_WITH_PARALLEL = 6, 8
_RUNNERS_FRAME = re.compile(r"(?m)^\s+at .*(node_modules/|node:|<anonymous>\)).*\n?")


def activate() -> None:
    set_defaults(CI="true", NO_COLOR="1", npm_config_update_notifier="false")  # in CI, no snapshot is written
    set_defaults(VITEST_MAX_THREADS=JOBS, VITEST_MAX_FORKS=JOBS, VITEST_MIN_THREADS="1", VITEST_MIN_FORKS="1")
    set_defaults(VITEST_MAX_WORKERS="1")  # vitest 4 reads only this, and puts it above `fileParallelism: false`
    # pnpm and Yarn must neither fetch another version of themselves nor install again.
    for setting in (
        "manage_package_manager_versions",
        "package_manager_strict",
        "verify_deps_before_run",
        "engine_strict",
    ):
        set_defaults(**{prefix + setting: "false" for prefix in ("pnpm_config_", "npm_config_")})
    set_defaults(YARN_NODE_LINKER="node-modules", YARN_ENABLE_TELEMETRY="0", SKIP_YARN_COREPACK_CHECK="1")
    set_defaults(npm_config_loglevel="error")  # npm would warn of each of those
    _put_on_path(["node_modules/.bin", MANAGER + "/bin"])


def _put_on_path(folders: Iterable[str]) -> None:
    os.environ["PATH"] = os.pathsep.join([*map(os.path.abspath, folders), os.environ["PATH"]])


class Node(Runner):
    warm_files = r"(.*/)?node_modules/(?!\.cache/)"

    def __init__(self) -> None:
        super().__init__()
        activate()
        _put_on_path(folder + "/.bin" for folder in package_folders(self.root))

    def warm(self) -> None:
        """Run the packages' install scripts. Those that only download something fail, and are seldom missed."""
        os.environ.pop("NODE_OPTIONS", None)  # it may load a file of the project, which is not here
        headers = os.path.dirname(os.path.dirname(os.path.realpath(shutil.which("node") or "")))
        for folder, name in sorted(_with_install_scripts()):
            print(self.call(["npm", "rebuild", "--offline", f"--nodedir={headers}", name], folder).stdout)

    def units(self) -> List[str]:
        return [os.path.normpath(target) for target in self.job["targets"]]

    def run(self, units: List[str]) -> None:
        # Under Mocha, one file that does not load stops all. Node's runner and TAP do not name a test's file.
        if self.job["runner"] in ("node", "tap") or not self._run_together(units):
            for file in units:
                self._run_together([file])

    def measure(self, units: List[str]) -> None:
        for file in units:
            with tempfile.TemporaryDirectory() as folder:
                started = time.monotonic()
                self._run_together([file], start_measuring(self.job["runner"], folder, self.root))
                lines = lines_in(folder)
            if lines:
                self.reach(file, lines, started)

    def _run_together(self, files: List[str], coverage: Sequence[str] = ()) -> bool:
        """Returns whether every file has been accounted for. `coverage` has the options that switch it on."""
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "report.json")
            os.environ["MENDGYM_REPORT"] = path  # for our own reporters
            done = self.call(self._command(path, files, coverage), self.root)
            print(done.stdout)
            is_tap = self.job["runner"] == "tap"
            suites = mendgym_tap.suites_in(done.stdout, self._tap_program()) if is_tap else _read_report(path)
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
        runner, paths = self.job["runner"], ["./" + os.path.relpath(file, self.root) for file in files]
        if runner == "node":
            return ["node", *self.job["command"], "--test", f"--test-reporter={_GUEST}/mendgym_node_test.mjs", *paths]
        if runner == "tap":
            return self._tap_command(paths[0])
        program, options = _program_and_options(runner, self.job["command"], self.root)
        if runner == "vitest":
            plain = [
                *(coverage or ["--coverage.enabled=false"]),
                *(["--bail=0"] if _major_version(runner, self.root) >= 1 else []),
            ]
            return [*program, "run", *options, *plain, "--reporter=json", "--outputFile=" + report, *paths]
        if runner == "jest":
            plain = [*(coverage or ["--coverage=false"]), "--bail=0", "--watchman=false", "--runInBand", "--forceExit"]
            return [*program, *options, *plain, "--json", "--outputFile=" + report, "--runTestsByPath", *paths]
        reporter = ["--reporter", _GUEST + "/mendgym_mocha.cjs"]
        return [*program, *options, *self._against_mocharc(files), "--exit", *reporter, *paths]

    def _tap_program(self) -> str:
        """Empty for one that we do not know."""
        return next((word for word in self.job["command"] if word in mendgym_tap.PROGRAMS), "")

    def _tap_command(self, path: str) -> List[str]:
        name = self._tap_program()
        command = mendgym_tap.with_hooks(name, self.job["command"] or ["node"])
        if name and command[0] == "node":
            program, options = _program_and_options(name, command, self.root)
            command = [*program, *options]
        return [*command, *mendgym_tap.arguments_for(name, _major_version(name, self.root) if name else 0, path)]

    def _against_mocharc(self, files: List[str]) -> List[str]:
        """Mocha's options to run once, in one process, and without the other units that a `spec` setting adds."""
        version = _major_version("mocha", self.root)
        if version < _FIRST_WITH_MOCHARC:
            return []
        others = (os.path.relpath(unit, self.root) for unit in self.units() if unit not in files)
        ignored = [f"--ignore={start}{unit}" for unit in others for start in ("", "./")]
        return ["--no-watch", *(["--no-parallel"] if version >= _FIRST_WITH_PARALLEL else []), *ignored]


def _program_and_options(runner: str, command: List[str], root: str) -> Tuple[List[str], List[str]]:
    """A command may start with "node", Node's options and the runner's name, as a test script does."""
    if command[:1] != ["node"] or runner not in command:
        return [runner], command
    at = command.index(runner)
    programs = _manifest_of(runner, root).get("bin")
    script = programs.get(runner) if isinstance(programs, dict) else programs
    # What pnpm puts on PATH is a shell script, which Node cannot run.
    path = os.path.abspath(f"{installed_at(runner, root)}/{script}") if script else shutil.which(runner) or runner
    return [*command[:at], path], command[at + 1 :]


def _manifest_of(package: str, root: str) -> Dict[str, Any]:
    folder = installed_at(package, root)
    return dict(json.loads(read(folder + "/package.json") or "{}")) if folder else {}


def _major_version(package: str, root: str) -> int:
    """0 if it is not among the project's own packages."""
    return int(_manifest_of(package, root).get("version", "0").partition(".")[0])


def _read_report(path: str) -> List[Dict[str, Any]]:
    """Jest's format, which the other runners are made to write too."""
    try:
        with open(path, encoding="utf-8") as file:
            return list(json.load(file)["testResults"])
    except (OSError, ValueError, LookupError, TypeError, RecursionError):  # the runner died
        return []


def _tidy(message: str) -> str:
    return _RUNNERS_FRAME.sub("", without_colours(message)).strip()


def _with_install_scripts() -> Set[Tuple[str, str]]:
    """The name of each such package, with the folder that it was installed for."""
    found = set()
    for above, _, names in os.walk("."):
        package = re.search(r"/node_modules/((@[^/]+/)?[^/.@][^/]*)$", above)
        if not (package and "package.json" in names) or above.startswith("./.mendgym"):
            continue
        if "binding.gyp" in names or re.search(r'"(pre|post)?install"\s*:', read(above + "/package.json")):
            found.add((above.partition("/node_modules/")[0], package.group(1)))
    return found


if __name__ == "__main__":
    sys.exit(Node().main())
