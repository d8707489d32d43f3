"""Run `go test` and report each test."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from typing import Dict, List, Set, Tuple

from mendgym_external import JOBS, Runner, folder_with, read, set_defaults, source_files
from mendgym_goevents import Events
from mendgym_gomod import NOT_PACKAGES, amendment_to, complete_manifests, module_folders, module_path

_NEEDS_NEWER = r"is not in (GOROOT|std)|requires [Gg]o|invalid go version"
_IS_INCOMPLETE = r"updates to go\.mod needed|missing go\.sum entry|no required module provides|go mod (tidy|download)"
_TOO_OLD = "\nThe project may need a newer Go. Name one in `tools`, as go=1.25."
_CACHE, _MODULES = ".mendgym/go/cache", ".mendgym/go/modules"
_NEVER_STALE = 4_000_000_000  # Go touches the cached files that look old, which an overlay would have to copy
_WITH_TESTS = "{{if or .Error .TestGoFiles .XTestGoFiles}}{{.ImportPath}} {{.Dir}}{{end}}"
# A package, its module, that module's version unless it comes from the tree, and all that the package imports.
_WITH_ORIGIN = (
    "{{.ImportPath}}\t{{with .Module}}{{.Path}}{{end}}\t{{with .Module}}{{(or .Replace .).Version}}{{end}}"
    '\t{{join .Deps " "}}'
)
_MAJOR_VERSION = re.compile(r"[/.]v\d+$")

Results = Dict[str, Tuple[str, str]]
"""By a test's name, its status and its message."""


def activate() -> None:
    _set_variables(has_caches=os.path.isdir(_CACHE))  # an image has caches of its own
    complete_manifests(module_folders())


def _set_variables(*, has_caches: bool) -> None:
    set_defaults(GOPROXY="off", GOSUMDB="off", GOTOOLCHAIN="local", GOMAXPROCS=JOBS)
    set_defaults(CC="gcc", CXX="g++")  # conda-forge's Go would look for compilers of its own
    if has_caches:
        set_defaults(GOCACHE=os.path.abspath(_CACHE), GOMODCACHE=os.path.abspath(_MODULES))


class Go(Runner):
    warm_files = re.escape(_CACHE)
    restarts_quickly = True

    def __init__(self) -> None:
        super().__init__()
        self._folders: Dict[str, str] = {}
        self._unchecked = {folder_with("go.mod", target) for target in self.job.get("targets", ())}
        """The modules whose manifests may be incomplete. Finding out takes longer than most tests do."""
        _set_variables(has_caches="warm" in self.job or "precompile" in self.job or os.path.isdir(_CACHE))
        if "setup" in self.job:
            complete_manifests(module_folders())

    def warm(self) -> None:
        options = self.job["command"]
        modules = {folder_with("go.mod", target) for target in self.job["targets"] or [self.root]}
        cache = os.environ["GOCACHE"]
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["GOCACHE"] = scratch  # since listing stores an index of the project's files
            complete_manifests(modules)
            wanted = {module: self._foreign_packages(module, options) for module in modules}
        os.environ["GOCACHE"] = cache
        for module, packages in wanted.items():
            print(self.call(["go", "list", "-e", "-export", "-deps", *options, "testing", *packages], module).stdout)
        _keep_fresh()

    def precompile(self) -> None:
        for package in self.units():
            if os.path.isdir(self._folders[package]):  # or the fix adds it
                self._complete_manifests()
                command = ["go", "list", "-e", "-export", "-deps", "-test", *self._build_options()]
                print(self.call(command, self._folders[package]).stdout)
        _keep_fresh()

    def _build_options(self) -> List[str]:
        return [option for option in self.job["command"] if option.startswith(("-race", "-tags=", "-trimpath"))]

    def _complete_manifests(self) -> bool:
        """Returns whether that had not been done before."""
        modules, self._unchecked = self._unchecked, set()
        if modules:
            complete_manifests(modules)
        return bool(modules)

    def _foreign_packages(self, module: str, options: List[str]) -> List[str]:
        """What the module's tests import, but not the project in any copy or version, nor whatever imports it."""
        listed = self.call(["go", "list", "-e", "-deps", "-test", *options, "-f", _WITH_ORIGIN, "./..."], module)
        rows = [line.split("\t") for line in listed.stdout.split("\n") if line.count("\t") == 3]
        own_modules = {_MAJOR_VERSION.sub("", module_path(folder)) for folder in (module, *module_folders())}
        own = {
            package
            for package, path, version, _ in rows
            if path and (not version or _MAJOR_VERSION.sub("", path) in own_modules)
        }
        return [
            package for package, _, _, used in rows if " " not in package and own.isdisjoint([package, *used.split()])
        ]

    def units(self) -> List[str]:
        """Import paths: those of the targets, and of the other packages that hold a listed test."""
        names_folders = all(target.startswith(".") and not target.endswith("...") for target in self.job["targets"])
        if not names_folders or "measured" in self.job or any(map(_may_be_rewritten, self._unchecked)):
            self._complete_manifests()
        for target in self.job["targets"]:
            if target.startswith(".") and not target.endswith("..."):
                self._folders[_import_path(target)] = target
                continue
            listed = subprocess.check_output(["go", "list", "-e", "-f", _WITH_TESTS, target])
            for package, _, folder in (line.partition(" ") for line in os.fsdecode(listed).splitlines() if line):
                self._folders[package] = os.path.relpath(folder or ".")
        self._folders.update(_other_holders(self.job["listed"], self._folders))
        return list(self._folders)

    def run(self, units: List[str]) -> None:
        for package in units:
            chosen = sorted({name.partition("/")[0] for name in self.chosen_in(package)})
            self._report_all(package, self._test_package(package, chosen))

    def measure(self, units: List[str]) -> None:
        profile = os.path.join(tempfile.gettempdir(), "coverage.out")
        for package in units:
            module = folder_with("go.mod", self._folders[package])
            options = f"-coverpkg={module_path(module)}/...", f"-coverprofile={profile}"
            for name in self._tests_in(package):
                started = time.monotonic()
                self._report_all(package, _results(self._go_test(package, *options, "-run", _pattern_for([name]))[0]))
                if os.path.exists(profile):
                    self.reach(f"{package}::{name}", _lines_in(read(profile), module), started)
                    os.remove(profile)

    def _report_all(self, package: str, results: Results) -> None:
        for name, (status, message) in results.items():
            self.result(package, name, status, "" if status == "passed" else message)

    def _tests_in(self, package: str) -> List[str]:
        listed = self.call(["go", "test", "-vet=off", *self.job["command"], "-list", "."], self._folders[package])
        return re.findall(r"(?m)^(?:Test|Example|Fuzz)\w*$", listed.stdout)

    def _test_package(self, package: str, chosen: List[str]) -> Results:
        """Run the chosen tests, or else all. A panic ends the whole program, so those that had not ended run again."""
        events, has_failed = self._go_test(package, *(["-run", _pattern_for(chosen)] if chosen else []))
        results = _results(events)
        if has_failed and events.is_cut_short:
            results = self._after_crash(package, events, chosen or self._tests_in(package))
        if has_failed and not _any_failed(results):
            results[""] = _error(events)
        return results

    def _after_crash(self, package: str, first: Events, asked: List[str]) -> Results:
        """The package's results, with each test that the crash left open run until it ends or crashes alone."""
        results, settled = _results(first), set(first.ended)
        waiting = _batches(first, asked, settled)
        while waiting:
            batch = waiting.pop()
            events, has_failed = self._go_test(package, "-run", _pattern_for(batch))
            results.update({test: result for test, result in _results(events).items() if test not in settled})
            settled.update(events.ended)
            if len(batch) == 1 or not has_failed:
                settled.update(batch)
            elif settled.isdisjoint(batch):  # the same run again would end the same way
                waiting += [batch[:1], batch[1:]]
                continue
            waiting += _batches(events, batch, settled)
        # If no test crashes on its own, the crash counts against those that it cut off.
        return results if _any_failed(results) else {**results, **_results(first)}

    def _go_test(self, package: str, *options: str) -> Tuple[Events, bool]:
        """What it printed, and whether it failed."""
        command = ["go", "test", "-json", "-vet=off", "-count=1", *self.job["command"], *options]
        if "only" in self.job or "measured" in self.job:  # a program that is kept need not be linked again
            command += ["-o", os.path.join(tempfile.gettempdir(), "package.test")]
        status, done = self.status, self.call(command, self._folders[package])
        if done.returncode and re.search(_IS_INCOMPLETE, done.stdout) and self._complete_manifests():
            self.status = status
            done = self.call(command, self._folders[package])
        events = Events(done.stdout)
        print(events.printed_by("").strip())
        return events, done.returncode != 0


def _may_be_rewritten(module: str) -> bool:
    """Whether Go would change its go.mod unasked, or go by another than it should."""
    return bool(amendment_to(module)) or not re.search(r"(?m)^go 1\.(1[7-9]|[2-9]\d)", read(f"{module}/go.mod"))


def _keep_fresh() -> None:
    for path in (os.path.join(above, name) for above, _, names in os.walk(_CACHE) for name in names):
        if os.path.getmtime(path) != _NEVER_STALE:
            os.utime(path, (_NEVER_STALE, _NEVER_STALE))


def _results(events: Events) -> Results:
    """A test that did not end has failed."""
    return {test: (events.ended.get(test, "failed"), events.printed_by(test)) for test in events.started}


def _lines_in(profile: str, module: str) -> Dict[str, List[int]]:
    """The lines of the blocks that ran, by the path of their file."""
    lines: Dict[str, List[int]] = defaultdict(list)
    prefix = re.escape(module_path(module))
    for path, first, last in re.findall(rf"(?m)^{prefix}/(.+):(\d+)\.\d+,(\d+)\.\d+ \d+ [1-9]\d*$", profile):
        lines[os.path.join(module, path)] += range(int(first), int(last) + 1)
    return lines


def _any_failed(results: Results) -> bool:
    return any(status == "failed" for status, _ in results.values())


def _error(events: Events) -> Tuple[str, str]:
    """The result of a package that fails although none of its tests does."""
    message = re.sub(r"(?m)^FAIL\b.*\n?", "", events.printed_by("")).strip()
    return "error", message + _TOO_OLD if re.search(_NEEDS_NEWER, message) else message


def _batches(events: Events, asked: List[str], settled: Set[str]) -> List[List[str]]:
    """What to run after a crash: each test that was running on its own, and the others together with their siblings."""
    left = [test for test in dict.fromkeys([*events.started, *asked]) if test not in settled]
    running = set(events.started) - events.paused
    alone: List[List[str]] = []
    siblings: Dict[str, List[str]] = defaultdict(list)
    for test in left:
        parent = test.rpartition("/")[0]
        if parent in left:
            continue
        if test in running:
            alone.append([test])
        else:
            siblings[parent].append(test)
    return [*siblings.values(), *alone]


def _pattern_for(siblings: List[str]) -> str:
    """For `-run`, which matches each level of a name with a pattern of its own."""
    levels = zip(*(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", test).split("/") for test in siblings))
    return "/".join("^({})$".format("|".join(sorted(set(names)))) for names in levels)


def _other_holders(listed: List[str], known: Dict[str, str]) -> Dict[str, str]:
    """The folder of each package, by import path, with a listed test that the `known` packages lack."""
    named = (re.fullmatch(r"(?:([^\s:]+)::)?(\w+)(?:/.*)?", test) for test in listed)
    wanted = {(found.group(1), found.group(2)) for found in named if found and found.group(1) not in known}
    holders: Dict[str, Dict[str, str]] = defaultdict(dict)
    for path in source_files("_test.go", NOT_PACKAGES) if wanted else ():
        folder = os.path.dirname(path)
        package = _import_path(folder)
        for name in re.findall(r"(?m)^func (\w+)\(", read(path)):
            holders[name][package] = folder
    others: Dict[str, str] = {}
    for package, name in sorted(wanted, key=str):
        if package in holders[name]:
            others[package] = holders[name][package]
        elif not package and known.keys().isdisjoint(holders[name]):
            others.update(holders[name])
    return others


def _import_path(folder: str) -> str:
    module = folder_with("go.mod", folder)
    return os.path.normpath(os.path.join(module_path(module), os.path.relpath(folder, module)))


if __name__ == "__main__":
    sys.exit(Go().main())
