"""Compile what has changed, run JUnit, and report each test. A unit is a test's source file."""

import json
import os
import re
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import Dict, Iterator, List, Optional, Set

import mendgym_buildtools as tools
import mendgym_javaplan
from mendgym_external import Runner, read
from mendgym_javac import Compilation
from mendgym_javaplan import Json, package_of, step_for

_HOLDS_TESTS = re.compile(r"@\w*(Test|RunWith|Theory)\w*\b|\bextends [\w.]*Test|\bimplements [^{]*Test")
_FRAMEWORKS_FRAME = re.compile(
    r"(?m)^\s+(at (\S+/)?(org\.junit|junit|org\.opentest4j|org\.assertj|org\.hamcrest|java|jdk|sun|Mendgym\w*)[.$].*"
    r"|\.\.\. \d+ more)\n?"
)
# The wrappers would download a build tool. To bash, a function's name can be a path.
_WRAPPERS = 'function ./mvnw { mvn "$@"; }\nfunction ./gradlew { gradle "$@"; }\n'


def activate() -> None:
    wrappers = Path(tools.put_on_path(), "wrappers.sh")
    wrappers.write_text(_WRAPPERS)
    os.environ["BASH_ENV"] = str(wrappers)


class Java(Runner):
    warm_files = ""

    def __init__(self) -> None:
        super().__init__()
        self._plan = mendgym_javaplan.load()
        self._errors: Dict[str, str] = {}

    def warm(self) -> None:
        """The recorded build has done that."""

    def units(self) -> List[str]:
        """The targets that can be run, and for any other the tests that name it."""
        found: List[str] = []
        for target in self.job["targets"]:
            found += [target] if _is_runnable(target) else self._users_of(target)
        units = list(dict.fromkeys(found))
        if not units:
            print("No JUnit test in Java is among these files, or names one of them:", *self.job["targets"])
            return []
        compilation = Compilation(self._plan)
        compilation.bring_up_to_date(units)
        self._errors = compilation.errors
        return units

    def _users_of(self, path: str) -> List[str]:
        """A file of data that no test names is taken to be read with the others in its folder."""
        outputs = {tests["class_path"][0] for tests in self._plan["tests"]}
        sources = (source for step in self._plan["steps"] if step["output"] in outputs for source in step["sources"])
        texts = {source: read(source) for source in sorted(sources) if _is_runnable(source)}
        if os.path.isdir(path):
            return [source for source in texts if mendgym_javaplan.is_under(source, os.path.normpath(path))]
        for name in (Path(path).stem, Path(path).parent.name):
            users = [source for source, text in texts.items() if re.search(rf"\b{re.escape(name)}\b", text)]
            if users:
                return users
        return []

    def run(self, units: List[str]) -> None:
        self._run(units, [])

    def measure(self, units: List[str]) -> None:
        packages = {".".join(package_of(read(path)).split(".")[:2]) + "*" for path in self.job["measured"]}
        jars, options = self._plan["jacoco"], []
        if len(jars) == 2:
            agent = f"-javaagent:{jars[0]}=output=none,includes={':'.join(sorted(packages))}"
            options = [agent, "-Dmendgym.measures=true"]
        self._run(units, options)

    def _run(self, units: List[str], options: List[str]) -> None:
        waiting = []
        for unit in units:
            error = self._errors.get("") or self._errors.get(unit)
            if error or not self._tests_for(unit):
                self._report(unit, "", "error", error or "The build does not run the tests in its folder.")
            else:
                waiting.append(unit)
        while waiting:  # a test that ends the JVM takes only its own file with it
            tests = self._tests_for(waiting[0]) or {}
            started = self._run_together([unit for unit in waiting if self._tests_for(unit) is tests], tests, options)
            waiting = [unit for unit in waiting if unit not in started]

    def _tests_for(self, unit: str) -> Optional[Json]:
        output = (step_for(unit, self._plan) or {}).get("output")
        return next((tests for tests in self._plan["tests"] if tests["class_path"][0] == output), None)

    def _run_together(self, units: List[str], tests: Json, options: List[str]) -> Set[str]:
        """Run them in one JVM. Returns those that were started."""
        by_class = {".".join(filter(None, [package_of(read(unit)), Path(unit).stem])): unit for unit in units}
        requests = ["\t".join([name, *self._chosen_methods(unit)]) for name, unit in by_class.items()]
        class_path = [*tests["class_path"], *(self._plan["jacoco"][1:] if options else [])]
        folders = tools.own_folders(os.environ["HOME"], os.environ["TMPDIR"])
        command = ["java", "-Xmx2g", "-Xshare:auto", "-ea", *folders, *tests["options"], *options]
        printed: List[str] = []
        unit, has_ended, started, since = units[0], False, {units[0]}, time.monotonic()
        for event, *fields in _events([*command, tests["runner"]], tests, class_path, requests, printed):
            if event == "started":
                unit, has_ended, since = by_class[fields[0]], False, time.monotonic()
                started.add(unit)
            elif event == "result":
                self._report(unit, *fields)
            elif event == "reached":
                self.reach(unit, self._lines_in(fields[0]), since)
            has_ended = event == "ended"
        if not has_ended:
            self._report(unit, "", "error", "The JVM ended during these tests.\n" + "".join(printed[-20:]))
        return started

    def _chosen_methods(self, unit: str) -> List[str]:
        return sorted({name.partition("[")[0].rpartition(".")[2] for name in self.chosen_in(unit)})

    def _report(self, unit: str, name: str, status: str, message: str) -> None:
        self.status = self.status or int(status in ("failed", "error"))
        self.result(unit, name, status, _FRAMEWORKS_FRAME.sub("", message).strip())

    def _lines_in(self, told: str) -> Dict[str, List[int]]:
        """JaCoCo knows a file by its path in its package."""
        reached = {name: [*map(int, lines)] for name, *lines in map(str.split, told.splitlines())}
        names = {os.path.basename(name) for name in reached}
        paths = (path for path in self.job["measured"] if os.path.basename(path) in names)
        return {path: lines for path in paths for name, lines in reached.items() if f"/{path}".endswith(f"/{name}")}


def _is_runnable(path: str) -> bool:
    source = read(path) if path.endswith(".java") else ""
    is_concrete = re.search(rf"(?m)^(?:(?!\babstract\b)[^/*\n])*\bclass {re.escape(Path(path).stem)}\b", source)
    return bool(is_concrete and _HOLDS_TESTS.search(source))


def _events(
    command: List[str], tests: Json, class_path: List[str], requests: List[str], printed: List[str]
) -> Iterator[List[str]]:
    """What our runner tells, as it does so. The tests' own output is passed on, and added to `printed`."""
    mark, pipe = uuid.uuid4().hex, subprocess.PIPE
    variables = {**os.environ, **tests["variables"], "CLASSPATH": os.pathsep.join(class_path)}
    os.makedirs(tests["folder"], exist_ok=True)
    with subprocess.Popen(
        command, cwd=tests["folder"], env=variables, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT
    ) as jvm:
        assert jvm.stdin
        assert jvm.stdout
        jvm.stdin.write("\n".join([mark, *requests, ""]).encode())
        jvm.stdin.close()
        for line in (data.decode("utf-8", "replace") for data in jvm.stdout):
            if line.startswith(mark):
                yield [json.loads(f'"{field}"') for field in line.rstrip("\n").split("\t")[1:]]
            elif line.strip():
                printed.append(line)
                sys.stdout.write(line)


if __name__ == "__main__":
    sys.exit(Java().main())
