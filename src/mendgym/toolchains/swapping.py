"""Try many versions of some functions in one run, which loads the tests once and forks for each version.

That takes milliseconds where a run of its own takes a good part of a second. It is not quite the same as changing the
files, so whoever relies on a result confirms it with `run_suite`.
"""

import json
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from mendgym.sandbox.executor import Executor
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Suite
from mendgym.toolchains.results import SuiteRun, events
from mendgym.toolchains.running import environment_for, job_for, limits_for
from mendgym.verdict import Result


class NewFunction(NamedTuple):
    path: str
    name: str
    owner: str
    """The class that holds it, if any."""
    first_line: int
    last_line: int
    """Of the old one, counted from 1."""
    source: str


class Swap(NamedTuple):
    functions: tuple[NewFunction, ...]
    tests: tuple[str, ...]
    timeout_s: float
    enough: int
    """After this many failures, the other tests are left out."""


def run_swaps(executor: Executor, suite: Suite, swaps: Sequence[Swap]) -> list[SuiteRun | None]:
    """Run each swap's tests. None stands for a swap that could not be made, which says nothing of its functions."""
    runtime, secret = suite.project.runtime, secrets.token_hex(16)
    toolchain = toolchain_for(runtime)
    runs: list[SuiteRun | None] = [None] * len(swaps)
    if not (swaps and (program := toolchain.swap_program(runtime))):
        return runs
    tests = tuple(dict.fromkeys(test for swap in swaps for test in swap.tests))
    suite = replace(suite, targets=toolchain.targets(runtime, (), tests), only=tests)
    job = job_for(suite, ()) | {"secret": secret, "swaps": swaps}
    limits = limits_for(executor, runtime)
    limits = replace(limits, timeout_s=limits.timeout_s + sum(swap.timeout_s for swap in swaps))
    done = executor.run(environment_for(executor, suite, ()), ["python", program], json.dumps(job), limits)
    for event in events(done, secret):
        if isinstance(number := event.get("swap"), int) and 0 <= number < len(swaps):
            runs[number] = _run_of(event)
    return runs


def _run_of(event: dict[str, Any]) -> SuiteRun:
    results = {test: Result(test, status, message) for test, status, message in event["results"] or ()}
    fault = "The tests stopped early." if event["results"] is None else ""
    return SuiteRun(results, aliases={}, tampering=(), fault=fault, timed_out=event["timed_out"], output="")
