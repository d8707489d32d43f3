"""Run `go test` and report each test."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from typing import Any, Dict, List, Set

from mendgym_external import JOBS, Runner, folder_with, read_job, set_defaults

_NEEDS_NEWER = r"is not in (GOROOT|std)|requires [Gg]o|invalid go version"
_TOO_OLD = "\nThe project may need a newer Go. Put one first on PATH."
_STATUSES = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_CACHE, _MODULES = ".mendgym/go/cache", ".mendgym/go/modules"
_NEVER_STALE = 4_000_000_000  # Go touches the cached files that look old, which an overlay would have to copy
_OF_OTHERS = "{{if or .Standard (and .Module (not .Module.Main) (not .Module.Replace))}}{{.ImportPath}}{{end}}"


def activate(warming: bool = False) -> None:
    set_defaults(GOPROXY="off", GOSUMDB="off", GOTOOLCHAIN="local", GOMAXPROCS=JOBS)
    if warming or os.path.isdir(_CACHE):  # an image has caches of its own
        set_defaults(GOCACHE=os.path.abspath(_CACHE), GOMODCACHE=os.path.abspath(_MODULES))
    if not (os.path.exists("go.work") or os.path.exists("vendor/modules.txt")):
        set_defaults(GOFLAGS="-mod=mod")


class Go(Runner):
    warm_files = re.escape(_CACHE)

    def __init__(self, job: Dict[str, Any]) -> None:
        super().__init__(job)
        self._folders: Dict[str, str] = {}
        activate(warming="warm" in job)

    def warm(self) -> None:
        options = [option for option in self.job["command"] if option.startswith(("-race", "-tags="))]
        for module in {folder_with("go.mod", target) for target in self.job["targets"] or ["."]}:
            listed = self.call(["go", "list", "-e", "-deps", "-test", *options, "-f", _OF_OTHERS, "./..."], module)
            packages = [line for line in listed.stdout.split("\n") if line and " " not in line]
            print(self.call(["go", "list", "-e", "-export", "-deps", *options, "testing", *packages], module).stdout)
        for above, _, names in os.walk(_CACHE):
            for name in names:
                os.utime(os.path.join(above, name), (_NEVER_STALE, _NEVER_STALE))
        self.status = 0  # what did not build will show in the tests

    def units(self) -> List[str]:
        for target in self.job["targets"]:
            if target.startswith(".") and not target.endswith("..."):
                self._folders[_import_path(target)] = target
                continue
            listed = subprocess.check_output(["go", "list", "-e", "-f", "{{.ImportPath}} {{.Dir}}", target])
            for package, _, folder in (line.partition(" ") for line in os.fsdecode(listed).splitlines()):
                self._folders[package] = os.path.relpath(folder or ".")
        return list(self._folders)

    def run(self, units: List[str]) -> None:
        for package in units:
            started = self._test(package)
            # A panic ends the whole program, so the tests after it get another.
            while started and self._crashed:
                listed = self.call(
                    ["go", "test", "-vet=off", *self.job["command"], "-list", "."], self._folders[package]
                )
                rest = set(re.findall(r"(?m)^(?:Test|Example|Fuzz)\w*$", listed.stdout)) - started
                more = self._test(package, "-run", "^({})$".format("|".join(sorted(rest)))) if rest else set()
                if more <= started:
                    break
                started |= more

    def _test(self, package: str, *options: str) -> Set[str]:
        """Returns the names of the tests that started."""
        command = ["go", "test", "-json", "-vet=off", "-count=1", *self.job["command"], *options]
        done = self.call(command, self._folders[package])
        printed: Dict[str, str] = defaultdict(str)
        ended: Dict[str, str] = {}
        for line in done.stdout.split("\n"):
            event = _event(line)
            name = event.get("Test", "")
            printed[name] += re.sub(r"(?m)^(=== |\s*--- (PASS|FAIL|SKIP): ).*\n", "", event.get("Output", ""))
            if name and event.get("Action") in _STATUSES and ended.get(name) != "failed":
                ended[name] = _STATUSES[event["Action"]]
        started = set(printed) - {""}
        for name in filter(None, printed):
            status = ended.get(name, "failed")
            self.result(package, name, status, "" if status == "passed" else printed[name].rstrip())
        if done.returncode and not any(ended.get(name, "failed") == "failed" for name in started):
            message = re.sub(r"(?m)^FAIL\b.*\n?", "", printed[""]).strip()
            self.result(package, "", "error", message + _TOO_OLD * bool(re.search(_NEEDS_NEWER, message)))
        print(printed[""].strip())
        self._crashed = bool(done.returncode) and (started != set(ended) or "panic: " in done.stdout)
        return started


def _event(line: str) -> Dict[str, str]:
    """The compiler's own lines, and one that another process has cut into, are only output."""
    try:
        return {key: str(value) for key, value in json.loads(line).items()}
    except (ValueError, AttributeError, RecursionError):
        return {"Output": line + "\n"}


def _import_path(folder: str) -> str:
    module = folder_with("go.mod", folder)
    with open(os.path.join(module, "go.mod"), encoding="utf-8") as file:
        named = re.search(r'(?m)^\s*module\s+"?([^\s"]+)', file.read())
    return os.path.normpath(os.path.join(named.group(1) if named else "", os.path.relpath(folder, module)))


if __name__ == "__main__":
    sys.exit(Go(read_job()).main())
