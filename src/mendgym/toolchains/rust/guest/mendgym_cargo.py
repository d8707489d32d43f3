"""Run `cargo test` and report each test. Doctests are left out, since a patch can rewrite them."""

import os
import re
import subprocess
import sys
import time
from typing import Dict, List, Optional, Set

from mendgym_crates import Target, blank_own_code, files_declaring, holders_of, offer_to_tests, tested_targets
from mendgym_external import JOBS, Runner, set_defaults
from mendgym_llvm import Profiler

_HOME, _TARGET, _WRAPPER = ".mendgym/cargo", ".mendgym/target", ".mendgym/rustc"
# A test that writes to the real standard output may leave its line unended, so a result need not start a line.
_RESULT = re.compile(r"test (\S+)( - should panic)? \.\.\. (ok|FAILED|ignored)(?:, .*| \(.*| <.*>)?$", re.M)
_MESSAGE = re.compile(r"^---- (\S+) stdout ----\n(.*?)(?=^---- \S+ stdout ----$|^failures:$)", re.M | re.S)
_STATUSES = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
_PROGRAM = re.compile(r"(?m)^ +Running .*\((.+)\)$")
_BARE_NAME = re.compile(r"([\w:#]+)(?: - should panic)?")


def activate() -> None:
    set_defaults(CARGO_NET_OFFLINE="true", CARGO_BUILD_JOBS=JOBS, CARGO_TERM_COLOR="never")
    if os.path.isdir(_HOME) or not (os.path.isdir("target") or "CARGO_HOME" in os.environ):  # not in an image
        set_defaults(CARGO_HOME=os.path.abspath(_HOME), CARGO_TARGET_DIR=os.path.abspath(_TARGET))
        set_defaults(CARGO_PROFILE_DEV_DEBUG="0", CARGO_PROFILE_TEST_DEBUG="0")
        _allow_all_lints()


def _allow_all_lints() -> None:
    """Old code denies the warnings that newer compilers added. RUSTFLAGS would displace the project's own flags."""
    os.makedirs(os.path.dirname(_WRAPPER), exist_ok=True)
    with open(_WRAPPER, "w") as file:
        file.write('#!/bin/sh\nexec "$@" --cap-lints=allow\n')
    os.chmod(_WRAPPER, 0o755)
    set_defaults(RUSTC_WRAPPER=os.path.abspath(_WRAPPER))


class Cargo(Runner):
    warm_files = re.escape(_TARGET)

    def __init__(self) -> None:
        super().__init__()
        command = self.job.get("command", [])
        split = command.index("--") if "--" in command else len(command)
        self._options: List[str] = command[:split]
        self._test_options: List[str] = command[split + 1 :]
        self._choices: Dict[str, List[str]] = {}
        activate()

    def warm(self) -> None:
        own = blank_own_code(self.root)
        everything = [] if self._given("--package", "-p") else ["--workspace"]
        print(self.call(["cargo", "test", "--no-run", *everything, *self._options], self.root).stdout)
        place = self._given("--profile", "--target") + [word for word in self._options if word in ("--release", "-r")]
        subprocess.check_call(["cargo", "clean", *place, *(f"--package={name}" for name in sorted(own))], cwd=self.root)

    def precompile(self) -> None:
        for root in self.units():
            print(self.call(["cargo", "test", "--no-run", *self._choices[root], *self._options], self.root).stdout)

    def units(self) -> List[str]:
        """Each target's root file."""
        targets, chosen = tested_targets(self.root), self._given("--test")
        holders = [holder for path in self.job["targets"] for holder in holders_of(path, targets)]
        for manifest in {holder.manifest for holder in holders}:
            offer_to_tests(self.job.get("added", ()), manifest)
        named = [target for target in (*holders, *targets) if [target.choice] == chosen]
        if named:  # which packages the command selects can decide their features, so it is left to select alone
            self._choices[named[0].root] = []
            return list(self._choices)
        for target in (*holders, *self._other_holders(holders, targets)):
            self._choices[target.root] = [target.package, target.choice]
        return list(self._choices)

    def _other_holders(self, holders: List[Target], targets: List[Target]) -> List[Target]:
        """The further targets that have the tests which are listed by their names alone."""
        missing = {found.group(1) for found in map(_BARE_NAME.fullmatch, self.job["listed"]) if found}
        if not missing:
            return []
        known = [self._tests_in([holder.package, holder.choice]) for holder in dict.fromkeys(holders)]
        missing = missing.difference(*filter(None, known))
        files = files_declaring({name.rpartition("::")[2] for name in missing}) if missing else ()
        likely = [holder for path in files for holder in holders_of(path, targets)]
        # Macros make tests that no file declares. But where a holder does not build, the rest are probably its own.
        unlikely = [] if None in known else targets
        others = []
        for target in dict.fromkeys([*likely, *unlikely]):
            if not missing or target in holders:
                continue
            tests = self._tests_in([target.package, target.choice])
            if tests is None and target in likely:
                others.append(target)
            elif tests and not tests.isdisjoint(missing):
                others.append(target)
                missing -= tests
        return others

    def run(self, units: List[str]) -> None:
        for root in units:
            for name in sorted(self._test_together(root)):
                self._test_alone(root, name)

    def measure(self, units: List[str]) -> None:
        profiler = Profiler.start()
        if not profiler:
            self.run(units)
            return
        for root in units:
            for name in sorted(self._tests_in(self._choices[root]) or ()):
                started = time.monotonic()
                profiler.forget()
                program = _PROGRAM.search(self._test_alone(root, name))
                lines = profiler.lines_of(os.path.join(self.root, program.group(1))) if program else None
                if lines is not None:
                    self.reach(f"{root}::{name}", lines, started)

    def _test_together(self, root: str) -> Set[str]:
        """Run a target's tests. Returns those with no result, since an abort ended the run or output cut into it."""
        # On one thread, a test's own output would come between its name and its result.
        threads = [] if any(word.startswith("--test-threads") for word in self._test_options) else ["--test-threads=2"]
        chosen = self.chosen_in(root)
        done = self._cargo(root, *threads, *self._test_options, *(["--exact", *chosen] if chosen else []))
        results, messages = _RESULT.findall(done.stdout), _messages(done.stdout)
        for name, suffix, word in results:
            self.result(root, name, _STATUSES[word], messages.get(name, ""), [name + suffix] if suffix else [])
        started = re.search(r"(?m)running (\d+) tests?$", done.stdout)
        if not started and done.returncode:
            self.result(root, "", "error", done.stdout.strip())
        reported = {name for name, _, _ in results}
        if not started or len(reported) >= int(started.group(1)):
            return set()
        return set(chosen or self._tests_in(self._choices[root]) or ()) - reported

    def _test_alone(self, root: str, name: str) -> str:
        """Report the test, and return what Cargo printed."""
        done = self._cargo(root, "--test-threads=2", "--exact", name)
        counts = re.findall(r"test result: ok\. (\d+) passed", done.stdout)
        if done.returncode or not counts:
            status, message = "failed", _messages(done.stdout).get(name) or done.stdout.strip()
        else:
            status, message = "passed" if int(counts[-1]) else "skipped", ""
        self.result(root, name, status, message, [f"{name} - should panic"])
        return done.stdout

    def _tests_in(self, choice: List[str]) -> Optional[Set[str]]:
        """The names of a target's tests, or None if it does not build."""
        status = self.status
        done = self.call(["cargo", "test", *choice, *self._options, "--", "--list", *self._test_options], self.root)
        self.status = status
        return None if done.returncode else set(re.findall(r"(?m)^(\S+): test$", done.stdout))

    def _cargo(self, root: str, *arguments: str) -> "subprocess.CompletedProcess[str]":
        done = self.call(["cargo", "test", *self._choices[root], *self._options, "--", *arguments], self.root)
        print(done.stdout)
        return done

    def _given(self, *names: str) -> List[str]:
        """Those of Cargo's options in the command that have one of these names, each as NAME=VALUE."""
        spaced = [f"{name}={value}" for name, value in zip(self._options, self._options[1:]) if name in names]
        return spaced + [word for word in self._options if "=" in word and word.partition("=")[0] in names]


def _messages(output: str) -> Dict[str, str]:
    """What each failed test printed."""
    return {name: re.sub(r"(?m)^note: run with .*", "", text).strip() for name, text in _MESSAGE.findall(output)}


if __name__ == "__main__":
    sys.exit(Cargo().main())
