"""Run tests with one input replaced, and read what their assertions saw."""

import json
import secrets
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from mendgym.filekinds import is_source
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File, SandboxError
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Suite
from mendgym.toolchains.results import events
from mendgym.toolchains.running import environment_for, job_for, limits_for

_END = "the test's end"  # a site that every test has
_PROBE_S = 2.0  # of CPU time


Function = tuple[str, str]  # a path and a name


class Probe(NamedTuple):
    """One run of a test, with the word or number `old` replaced by `new`. Without them, the test runs as written."""

    test: str
    old: str = ""
    new: str = ""
    inside: tuple[Function, ...] = ()
    """If there are any, the input is replaced only where these functions are given it. Probes of one run share them."""

    @property
    def as_written(self) -> "Probe":
        return Probe(self.test, inside=self.inside)


class Answer(NamedTuple):
    text: str
    """A value, or how an assertion or the test ended, such as "raises KeyError"."""
    shape: str
    """What stays the same while the code behaves in the same way: the type and punctuation, or the whole ending."""


class Use(NamedTuple):
    """A place where a test handles an input."""

    text: str
    checks_before: int
    role: str
    """It is "argument" if passed to a call, "reached" if the watched code got it, and else "literal"."""


@dataclass(frozen=True)
class Observation:
    """What one probe saw."""

    answers: Mapping[str, Answer]
    """By site. "a.py:5 2" is how the assertion in that line ended the second time, and "a.py:5 2 0" an operand."""
    ending: Answer
    checks: tuple[str, ...]
    """The sites of the assertions, in order."""
    uses: tuple[Use, ...]
    """Only for a test that ran as written."""
    ran_watched: bool
    seconds: float

    @property
    def inputs(self) -> set[str]:
        """Those that a probe can replace."""
        return {use.text for use in self.uses if use.role != "reached"}

    @property
    def sites(self) -> list[str]:
        return [*self.answers, _END]

    def at(self, site: str) -> Answer:
        """A site that the test did not reach gets the test's ending."""
        return self.answers.get(site, self.ending)


Observations = Mapping[Probe, Observation]
Lines = Mapping[str, Sequence[int]]  # by path


def run_probes(
    executor: Executor,
    suite: Suite,
    files: Sequence[File],
    probes: Sequence[Probe],
    watched: Lines | None = None,
) -> dict[Probe, Observation]:
    """Run the probes on the code with `files` written over it. One that hangs, crashes or cannot load is left out.

    Each observation says whether any of the `watched` lines ran, and which inputs reached their functions.
    Raises `SandboxError` if the machine may have ended the run, so that nothing of it is remembered.
    """
    if not probes:
        return {}
    runtime, secret = suite.project.runtime, secrets.token_hex(16)
    suite = _narrowed(suite, [probe.test for probe in probes])
    modules = {*suite.named_modules, *suite.dotted_modules, *(file.path for file in suite.tests)}
    job = job_for(suite, files) | {
        "secret": secret,
        "probes": [(probe.test, probe.old, probe.new, bool(probe.inside)) for probe in probes],
        "functions": probes[0].inside,
        "probe_s": _PROBE_S,
        "modules": sorted(path for path in modules if path.endswith(".py") and not is_source(path)),
        "watched": watched or {},
    }
    argv = ["python", toolchain_for(runtime).probe_program(runtime)]
    limits = limits_for(executor, runtime, suite.timeout_s)
    done = executor.run(environment_for(executor, suite, files), argv, json.dumps(job), limits)
    if done.is_doubtful:
        raise SandboxError("The machine may have ended the probes.")
    found = {}
    for event in events(done, secret):
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            found[probes[int(str(event["probe"]))]] = _observation(event["seen"])
    return found


class Reference:
    """The gold or the unfixed code of one task. Thread-safe, and each probe is run once."""

    def __init__(self, executor: Executor, files: Sequence[File]) -> None:
        self._executor, self.files = executor, files
        self._lock = threading.Lock()
        self._tried: set[Probe] = set()
        self._seen: dict[Probe, Observation] = {}

    def observe(self, suite: Suite, probes: Iterable[Probe], watched: Lines | None = None) -> Observations:
        """Run those of the probes that are new, and return all that has been observed so far."""
        with self._lock:
            new = [probe for probe in dict.fromkeys(probes) if probe not in self._tried]
            self._seen = self._seen | run_probes(self._executor, suite, self.files, new, watched)
            self._tried.update(new)
            return self._seen


def _narrowed(suite: Suite, tests: Sequence[str]) -> Suite:
    """Loading other test modules would take longer than the probes themselves."""
    runtime = suite.project.runtime
    needed = toolchain_for(runtime).targets(runtime, (), tests)
    are_known = all(toolchain_for(runtime).targets(runtime, (), [test]) for test in tests)
    targets = needed if are_known and {*needed} <= {*suite.targets} else suite.targets
    return replace(suite, targets=targets, listed=tuple(dict.fromkeys(tests)), first=())


def _observation(seen: Any) -> Observation:
    return Observation(
        answers={str(site): Answer(str(text), str(shape)) for site, (text, shape) in seen["answers"].items()},
        ending=Answer(str(seen["ending"]), str(seen["ending"])),
        checks=tuple(map(str, seen["checks"])),
        uses=tuple(Use(str(text), int(before), str(role)) for text, before, role in seen["inputs"]),
        ran_watched=bool(seen["ran_watched"]),
        seconds=float(seen["seconds"]),
    )
