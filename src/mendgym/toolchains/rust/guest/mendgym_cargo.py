"""Run `cargo test` and report each test. Doctests are left out, since a patch can rewrite them."""

import json
import os
import re
import subprocess
import sys
from typing import Any, Dict, List, Set

from mendgym_external import JOBS, Runner, folder_with, read_job, set_defaults

_HOME, _TARGET = ".mendgym/cargo", ".mendgym/target"
_RESULT = re.compile(r"^test (\S+)(?: - should panic)? \.\.\. (ok|FAILED|ignored)", re.M)
_MESSAGE = re.compile(r"^---- (\S+) stdout ----\n(.*?)(?=^---- \S+ stdout ----$|^failures:$)", re.M | re.S)
_STATUSES = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


def activate() -> None:
    set_defaults(CARGO_NET_OFFLINE="true", CARGO_BUILD_JOBS=JOBS, CARGO_TERM_COLOR="never")
    if os.path.isdir(_HOME) or not (os.path.isdir("target") or "CARGO_HOME" in os.environ):  # not in an image
        set_defaults(CARGO_HOME=os.path.abspath(_HOME), CARGO_TARGET_DIR=os.path.abspath(_TARGET))
        set_defaults(CARGO_INCREMENTAL="0", CARGO_PROFILE_DEV_DEBUG="0", CARGO_PROFILE_TEST_DEBUG="0")
        set_defaults(RUSTFLAGS="--cap-lints=allow")  # old code denies the warnings that newer compilers added


class Cargo(Runner):
    warm_files = re.escape(_TARGET)

    def __init__(self, job: Dict[str, Any]) -> None:
        super().__init__(job)
        self._options: Dict[str, List[str]] = {}
        activate()

    def warm(self) -> None:
        print(self.call(["cargo", "test", "--no-run", "--workspace", *self.job["command"]]).stdout)
        own = [package["name"] for package in _metadata()["packages"] if not package["source"]]
        subprocess.check_call(["cargo", "clean", *(f"--package={name}" for name in own)])
        self.status = 0  # what did not build will show in the tests

    def units(self) -> List[str]:
        """Each target's root file."""
        packages = {os.path.relpath(one["manifest_path"]): one for one in _metadata("--no-deps")["packages"]}
        for path in self.job["targets"]:
            manifest = os.path.normpath(os.path.join(folder_with("Cargo.toml", path), "Cargo.toml"))
            targets = {os.path.relpath(one["src_path"]): one for one in packages.get(manifest, {}).get("targets", ())}
            tested = {root: target for root, target in targets.items() if target["test"]}
            for root in _holders(path, list(tested)):
                kind, name = tested[root]["kind"][0], tested[root]["name"]
                choice = f"--{kind}={name}" if kind in ("test", "bin", "example", "bench") else "--lib"
                self._options[root] = [f"--package={packages[manifest]['name']}", choice]
        return list(self._options)

    def run(self, units: List[str]) -> None:
        for root in units:
            reported = self._test(root)
            if self._crashed:  # an abort ends the whole program, so each of the other tests gets its own
                listed = re.findall(r"(?m)^(\S+): test$", self._cargo(root, "--list").stdout)
                for name in sorted(set(listed) - reported):
                    self._test(root, name)

    def _test(self, root: str, only: str = "") -> Set[str]:
        # On one thread, a test's own output could come between its name and its result.
        done = self._cargo(root, "--test-threads=2", *(["--exact", only] if only else []))
        results, messages = _RESULT.findall(done.stdout), dict(_MESSAGE.findall(done.stdout))
        for name, word in results:
            self.result(
                root, name, _STATUSES[word], re.sub(r"(?m)^note: run with .*", "", messages.get(name, "")).strip()
            )
        started = bool(re.search(r"(?m)^running \d+ tests?$", done.stdout))
        self._crashed = started and not re.search(r"(?m)^test result: ", done.stdout)
        if only and not results:
            self.result(root, only, "failed", done.stdout.strip())
        elif done.returncode and not started:
            self.result(root, "", "error", done.stdout.strip())
        print(done.stdout)
        return {name for name, _ in results}

    def _cargo(self, root: str, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return self.call(["cargo", "test", *self._options[root], *self.job["command"], "--", *arguments])


def _holders(path: str, roots: List[str]) -> List[str]:
    """The targets that a file is, or may be part of: those whose folders hold it most closely."""
    if path in roots:
        return [path]
    around = [root for root in roots if path.startswith(os.path.join(os.path.dirname(root), ""))]
    deepest = max((os.path.dirname(root) for root in around), key=len, default=None)
    return [root for root in around if os.path.dirname(root) == deepest] or roots


def _metadata(*options: str) -> Any:
    done = subprocess.run(["cargo", "metadata", "--format-version=1", *options], stdout=subprocess.PIPE)
    return json.loads(done.stdout) if done.returncode == 0 else sys.exit("Cargo cannot read the project.")


if __name__ == "__main__":
    sys.exit(Cargo(read_job()).main())
