"""What a test run reported."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from mendgym.sandbox.model import RunResult
from mendgym.toolchains.evidence import Evidence
from mendgym.verdict import Result

_BEST_FIRST = ("passed", "xfailed", "skipped", "failed", "error")
_OUTPUT_CHARS = 4_000


class Reach(NamedTuple):
    """The source lines that ran during a test, or during all the tests of a file."""

    name: str
    """The id of the test or the file. Empty for what ran outside any test, as imports do."""
    lines: Mapping[str, int]
    """By path, a number whose bit N is set if line N ran. The first line is 1."""
    seconds: float
    calls: int = 0
    """Of the source's functions, if they were counted. Unlike the time, that is the same in every run."""


@dataclass(frozen=True)
class SuiteRun:
    results: dict[str, Result]
    """By id. If a test reported several times, as with subtests, its worst result."""
    aliases: dict[str, list[str]] = field(repr=False)
    tampering: tuple[str, ...]
    fault: str
    """Why no result of this run can be trusted, if so."""
    timed_out: bool
    output: str
    wall_s: float = 0.0
    cpu_s: float = 0.0
    exit_code: int = 0
    stopped: bool = False
    """Whether it ended after its first tests, since none of them passed."""
    loaded: Mapping[str, list[str]] = field(default_factory=dict, repr=False)
    """What it says that it loaded: `files`, and the names of `dependencies`."""
    is_doubtful: bool = False
    lacked: frozenset[str] = frozenset()
    """What it asked for, and this sandbox cannot give."""
    evidence: Evidence = field(default_factory=Evidence)
    reached: tuple[int, ...] = ()
    """For a script that fails: more the further it got."""
    coverage: tuple[Reach, ...] = field(default=(), repr=False)
    """If the suite asked for it, and the tools could measure it."""
    again: "SuiteRun | None" = field(default=None, repr=False)
    """A second round in the same run, as `Suite.then` asks for."""

    @property
    def calm_s(self) -> float:
        """How long it took, by a measure that a busy machine does not stretch."""
        return min(self.wall_s, self.cpu_s)

    @classmethod
    def read(cls, run: RunResult, secret: str) -> "SuiteRun":
        results: dict[str, Result] = {}
        aliases: dict[str, list[str]] = {}
        tampering, finished, stopped, loaded = [], False, False, {}
        coverage: list[Reach] = []
        for event in events(run, secret):
            finished = finished or bool(event.get("finished"))
            stopped = stopped or bool(event.get("stopped"))
            if isinstance(names := event.get("names"), list):
                loaded[str(event.get("loaded"))] = [*map(str, names)]
            elif "reach" in event:
                with suppress(LookupError, TypeError, ValueError, AttributeError):
                    coverage.append(_reach(event))
            elif "tampered" in event:
                tampering.append(str(event["tampered"]))
            elif event.get("status") in _BEST_FIRST and isinstance(names := event.get("aliases"), list):
                result = Result(str(event.get("id")), str(event["status"]), str(event.get("message")))
                results[result.id] = _worst([results.get(result.id, result), result])
                for alias in names:
                    aliases.setdefault(str(alias), []).append(result.id)
        has_failures = any(result.status in ("failed", "error") for result in results.values())
        fault = ""
        if run.timed_out:
            fault = "The tests ran out of time."
        elif not finished:
            fault = f"The tests stopped early, with exit code {run.exit_code}."
        elif run.exit_code and not (stopped or has_failures):
            fault = f"No test failed, yet the runner's exit code is {run.exit_code}."
        return cls(
            results=results,
            aliases=aliases,
            tampering=tuple(dict.fromkeys(tampering)),
            fault=fault,
            timed_out=run.timed_out,
            output=run.output[-_OUTPUT_CHARS:],
            wall_s=run.wall_s,
            cpu_s=run.cpu_s,
            exit_code=run.exit_code,
            stopped=stopped,
            loaded=loaded,
            is_doubtful=run.is_doubtful,
            lacked=frozenset(run.lacked),
            coverage=tuple(coverage),
        )

    @classmethod
    def read_with_repeat(cls, run: RunResult, secret: str) -> "SuiteRun":
        first, is_repeated, again = run.report.partition(f'{secret} {{"again": true}}\n')
        found = cls.read(replace(run, report=first), secret)
        return replace(found, again=cls.read(replace(run, report=again), secret)) if is_repeated else found

    @classmethod
    def of_one(cls, name: str, failure: str, tampering: tuple[str, ...] = ()) -> "SuiteRun":
        """For a command that passes or fails as a whole."""
        result = Result(name, "error", failure.strip()) if failure else Result(name, "passed")
        return cls({name: result}, {}, tampering, "", False, "")

    def result_of(self, test_id: str) -> Result:
        """An id that several tests answer to passes only if they all do."""
        ids = [test_id] if test_id in self.results else self.aliases.get(test_id, [])
        if not ids and test_id.count("[") > test_id.count("]"):  # SWE-bench cut some ids inside their parameters
            ids = [other for other in self.results if other.startswith(test_id)]
        if ids:
            return _worst([self.results[other] for other in ids])._replace(id=test_id)
        return Result(test_id, "missing", self._why_missing(test_id))

    def result_within(self, module_id: str) -> Result | None:
        """For the id under which a module once failed to load: how its tests do now that it loads."""
        if "_FailedTest." not in module_id and (not module_id.endswith(".py") or "::" in module_id):
            return None
        held = [r for r in self.results.values() if r.id.startswith(module_id.rpartition("_FailedTest.")[2])]
        failing = [result for result in held if result.status not in ("passed", "xfailed")]
        return next(iter(failing or held), Result(module_id, "missing", self._why_missing(module_id)))

    def _why_missing(self, test_id: str) -> str:
        """The error of the file, module or class that should have held the test."""
        for result in self.results.values():
            if result.status != "passed":
                holder = result.id.rpartition("_FailedTest.")[2].rpartition("(")[2].removesuffix(")")
                if holder and (f"{holder}::" in test_id or f"{holder}." in test_id or f"{holder})" in test_id):
                    return result.message
        return ""


def events(run: RunResult, secret: str) -> list[dict[str, object]]:
    """The report's lines. The code under test can write there too, so nothing about them is taken on trust."""
    found: list[dict[str, object]] = []
    for line in run.report.split("\n")[:-1]:
        sender, _, text = line.partition(" ")
        try:
            event = json.loads(text) if sender == secret else None
        except (ValueError, RecursionError):
            event = None
        found.append(event if isinstance(event, dict) else {"tampered": "something else wrote to the report"})
    return found


def _reach(event: Mapping[str, Any]) -> Reach:
    lines = {path: int(bits, 16) for path, bits in event["lines"].items()}
    return Reach(str(event["reach"]), lines, float(event["seconds"]), int(event["calls"]))


def _worst(results: list[Result]) -> Result:
    return max(results, key=lambda result: _BEST_FIRST.index(result.status))
