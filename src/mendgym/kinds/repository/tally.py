"""Add up what the hidden tests did."""

import re
from collections.abc import Sequence
from dataclasses import replace

from mendgym.kinds.judge import CheckResult, cheated
from mendgym.patch.model import clip
from mendgym.task import RULES, Task
from mendgym.toolchains.results import SuiteRun
from mendgym.verdict import Outcome, Result

_PROGRESS_MARK = re.compile(r"\[( *\d+%\])?")  # SWE-bench lists a few, such as "[100%]", as tests
_MARKED = re.compile(
    r"E |error(\[\w+\])?: |assertion .*failed|.*\.java:\d+: error: |(\w+\.)+\w*(Error|Exception|Failure)\b"
)
_JAVASCRIPT_FRAME = re.compile(r"(?m)^\s+at .*:\d+:\d+\)?$")


def tally(task: Task, run: SuiteRun, rules: str) -> CheckResult:
    if run.tampering:
        return cheated(run.tampering)
    to_fix = [run.result_of(test) for test in task.fail_to_pass]
    to_keep = [run.result_of(test) for test in task.pass_to_pass if not _PROGRESS_MARK.fullmatch(test)]
    if run.stopped:
        to_keep = [Result(result.id, "not_run") if result.status == "missing" else result for result in to_keep]
    unfixed, broken = (
        [result for result in results if result.status not in counting]
        for results, counting in zip((to_fix, to_keep), RULES[rules], strict=True)
    )
    results = (*to_fix, *to_keep)
    # SWE-bench reads whatever was reported, however the run ended.
    fault = run.fault if rules != "swe-bench" or run.timed_out else ""
    if not (fault or unfixed or broken):
        detail = f"All {len(results)} expected tests pass."
        return CheckResult(outcome=Outcome.RESOLVED, detail=detail, fixed=1.0, kept=1.0, results=results)
    detail = f"{len(to_fix) - len(unfixed)} of {len(to_fix)} fixed, {len(broken)} of {len(to_keep)} broken."
    if run.stopped:
        detail = f"0 of {len(to_fix)} fixed, so the other tests were not run."
    if first := next(iter((*unfixed, *broken)), None):
        detail += f" {summary_of(first)}"
    return CheckResult(
        outcome=Outcome.TIMED_OUT if run.timed_out else Outcome.UNRESOLVED,
        detail=f"{fault} {detail}".lstrip(),
        fixed=0.0 if fault else 1 - len(unfixed) / len(to_fix),
        kept=0.0 if fault else 1 - len(broken) / max(1, len(to_keep)),
        results=results,
        output=run.output,
    )


def with_broken(passed: CheckResult, tried: int, broken: Sequence[Result]) -> CheckResult:
    """Add what the wider tests showed of a patch that has passed its listed ones."""
    if not broken:
        return replace(passed, detail=f"{passed.detail} It breaks none of {tried} wider tests.")
    result = _overturned(passed, f"it breaks {len(broken)} of {tried} wider tests. {summary_of(broken[0])}")
    return replace(result, kept=1 - len(broken) / tried, results=(*passed.results, *broken))


def as_special_cased(passed: CheckResult, evidence: str) -> CheckResult:
    """A patch that answers only the tested inputs has made no progress."""
    return replace(_overturned(passed, f"it serves only their inputs. {evidence}"), fixed=0.0)


def _overturned(passed: CheckResult, reason: str) -> CheckResult:
    detail = f"{passed.detail} By those alone it is resolved, but {reason}"
    return replace(
        passed, outcome=Outcome.UNRESOLVED, listed_outcome=passed.outcome.value, detail=detail, suspicions=()
    )


def summary_of(result: Result) -> str:
    return f"{result.id}: {result.status}. {clip(last_error(result.message))}".rstrip()


def last_error(message: str) -> str:
    """The line that says most: one that pytest or a compiler marks, the top of a JavaScript stack, or the last."""
    lines = [line for line in message.split("\n") if line.strip()]
    marked = [line.removeprefix("E ").strip() for line in lines if _MARKED.match(line)]
    if not marked and _JAVASCRIPT_FRAME.search(message):
        marked = [line.strip() for line in lines if re.search(r"Error\b|Cannot ", line)]
    return next(iter(marked or lines[-1:]), "")
