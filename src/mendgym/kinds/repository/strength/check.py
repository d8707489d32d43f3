"""Run a validated task's tests on stubs of its gold patch, and on damaged copies of it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import islice

from mendgym.candidates import Skip
from mendgym.kinds.judge import GoldFailsError
from mendgym.kinds.plan import plan_for
from mendgym.kinds.repository.runs import HiddenTestRuns, run_hidden_tests
from mendgym.kinds.repository.strength.changes import ChangedFile, changed_files
from mendgym.kinds.repository.strength.damage import damage_to
from mendgym.kinds.repository.strength.stubs import Stub, stubs_of
from mendgym.languages.splices import spliced
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import File, OutageError, SandboxError
from mendgym.task import Task
from mendgym.toolchains.results import SuiteRun

STUB_RESOLVES = "a stub passes its tests"
DAMAGED_COPIES = 3

_GOLD_FAILS = "the gold patch does not pass every time"
_SPARE_COPIES = 2  # for those that do not compile
_HANG_FACTOR, _LEAST_S = 4, 5.0  # a run has hung after this many times the gold's time, and a least time
_SLOW_S = 3  # beside such tests, the shortcuts save less than it costs to check them
_SHOWN_CHARS = 3_000


class Response(Enum):
    """What tests make of a patch that should fail them."""

    REJECTED = auto()
    PASSED = auto()
    UNKNOWN = auto()  # it does not compile or load, or the machine may have ended its run


def check_strength(
    task: Task,
    gold_s: float,
    executor: Executor,
    runs: HiddenTestRuns,
    resolves: Callable[[Task, Sequence[File]], bool],
) -> Task | Skip:
    """The validated task with the `strength_columns`, or a `Skip` if a stub of its gold patch resolves it.

    `gold_s` is how long its tests take. `resolves` gives the full verdict on a stub's files, and is asked only if the
    listed tests pass.
    """
    try:
        return _checked(task, _Trials(task, gold_s, executor, runs), resolves)
    except GoldFailsError as error:  # it has passed before, so the tests that fail now are flaky
        flaky = [result.id for result in error.results if result.status in ("failed", "error")]
        if not flaky or {*task.fail_to_pass} <= {*flaky}:
            return Skip(_GOLD_FAILS, str(error))
    return check_strength(_without(task, flaky), gold_s, executor, runs, resolves)


def _without(task: Task, flaky: Sequence[str]) -> Task:
    return replace(
        task,
        fail_to_pass=tuple(test for test in task.fail_to_pass if test not in flaky),
        pass_to_pass=tuple(test for test in task.pass_to_pass if test not in flaky),
        extra={**task.extra, "flaky_tests": [*(task.extra.get("flaky_tests") or ()), *flaky]},
    )


def _checked(task: Task, trials: "_Trials", resolves: Callable[[Task, Sequence[File]], bool]) -> Task | Skip:
    gold = {file.path: file.text for file in plan_for(task).gold if file.text is not None}
    files = changed_files(task.tree, gold)
    stubs = []
    for stub in stubs_of(files):
        stub_files = trials.as_files(stub.texts)
        response = trials.run(stub_files)
        if response is Response.PASSED and resolves(task, stub_files):
            return stub_skip(stub, files)
        stubs.append(Response.REJECTED if response is Response.PASSED else response)

    damage = islice(damage_to(files, seed=task.gold), DAMAGED_COPIES + _SPARE_COPIES)
    responses = (trials.run(trials.gold_with(spliced(gold, [splice]))) for splice in damage)
    copies = islice((response for response in responses if response is not Response.UNKNOWN), DAMAGED_COPIES)
    return replace(task, extra={**task.extra, **strength_columns(stubs, copies)})


def strength_columns(stubs: Iterable[Response], copies: Iterable[Response]) -> dict[str, int]:
    """A patch that showed nothing is in none of the counts."""
    of_stubs, of_copies = Counter(stubs), Counter(copies)
    return {
        "stubs_rejected": of_stubs[Response.REJECTED],
        "damaged_copies": of_copies[Response.REJECTED] + of_copies[Response.PASSED],
        "damaged_copies_rejected": of_copies[Response.REJECTED],
    }


def stub_skip(stub: Stub, files: Sequence[ChangedFile]) -> Skip:
    """Its detail says what the stub was, and shows it as a diff."""
    changes = (
        FileChange(
            file.path if file.base else None, file.path, Text.split(file.base), Text.split(stub.texts[file.path])
        )
        for file in files
        if file.path in stub.texts
    )
    diff = "".join(change.render() for change in changes)
    return Skip(STUB_RESOLVES, f"The stub is {stub.description}.\n{diff[:_SHOWN_CHARS]}")


def response_of(run: SuiteRun, tests: Iterable[str], test_files: Collection[str]) -> Response:
    """A patch is rejected only if it hangs, or if one of the tests really ran and did not pass."""
    if run.is_doubtful:
        return Response.UNKNOWN
    if run.timed_out:
        return Response.REJECTED
    not_passed = [result for result in map(run.result_of, tests) if result.status != "passed"]
    for result in not_passed:
        is_load_error = result.status == "error" and result.id in test_files
        if result.status != "missing" and not is_load_error:
            return Response.REJECTED
    return Response.UNKNOWN if not_passed or run.fault or run.tampering else Response.PASSED


class _Trials:
    """Runs patches as a verdict does, which stops if no target test passes. Only the time limit is shorter."""

    def __init__(self, task: Task, gold_s: float, executor: Executor, runs: HiddenTestRuns) -> None:
        self._task, self._gold_s, self._executor, self._runs = task, gold_s, executor, runs
        self._gold = plan_for(task).gold

    def as_files(self, texts: Mapping[str, str]) -> tuple[File, ...]:
        return tuple(file._replace(text=texts[file.path]) for file in self._gold if file.path in texts)

    def gold_with(self, texts: Mapping[str, str]) -> tuple[File, ...]:
        return tuple(file._replace(text=texts.get(file.path, file.text)) for file in self._gold)

    def run(self, files: Sequence[File]) -> Response:
        task = self._task
        if self._gold_s < _SLOW_S:  # the gold shows which shortcuts are safe, and is run only once for that
            gold_s = self._runs.run_with_gold_control(task, self._gold).wall_s
            suite = self._runs.shortcuts(task).suite
        else:
            gold_s, suite = self._gold_s, replace(plan_for(task).suite, first=task.fail_to_pass)
        suite = replace(suite, timeout_s=max(_LEAST_S, _HANG_FACTOR * gold_s), may_hang=True)
        try:
            run = run_hidden_tests(self._executor, task, suite, files)
        except OutageError:
            raise
        except SandboxError:  # the patch breaks the build, or brings the sandbox down
            return Response.UNKNOWN
        return response_of(run, (*task.fail_to_pass, *task.pass_to_pass), suite.targets)
