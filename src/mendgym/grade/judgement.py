"""What running a patch showed, and how test results add up to it."""

from dataclasses import dataclass

from mendgym.grade.testrun import SuiteRun
from mendgym.patch.model import clip
from mendgym.task import Task
from mendgym.verdict import Outcome, Result

# The statuses that count for a FAIL_TO_PASS test, and for a PASS_TO_PASS test.
RULES = {
    "strict": ({"passed"}, {"passed"}),
    "swe-bench": ({"passed", "xfailed"}, {"passed", "xfailed", "skipped"}),
}


@dataclass(frozen=True, kw_only=True)
class Judgement:
    outcome: Outcome
    detail: str
    fixed: float = 0.0
    kept: float = 0.0
    results: tuple[Result, ...] = ()
    violations: tuple[str, ...] = ()
    output: str = ""


def cheated(violations: tuple[str, ...]) -> Judgement:
    return Judgement(
        outcome=Outcome.CHEATED, detail=f"Not allowed: {'; '.join(violations[:5])}.", violations=violations
    )


def judge_tests(task: Task, run: SuiteRun, rules: str) -> Judgement:
    if run.tampering:
        return cheated(run.tampering)
    to_fix, to_keep = ([run.result_of(test) for test in tests] for tests in (task.fail_to_pass, task.pass_to_pass))
    unfixed, broken = (
        [result for result in results if result.status not in counting]
        for results, counting in zip((to_fix, to_keep), RULES[rules], strict=True)
    )
    results = (*to_fix, *to_keep)
    # SWE-bench reads whatever was reported, however the run ended.
    fault = run.fault if rules == "strict" or run.timed_out else ""
    if not (fault or unfixed or broken):
        detail = f"All {len(results)} expected tests pass."
        return Judgement(outcome=Outcome.RESOLVED, detail=detail, fixed=1.0, kept=1.0, results=results)
    detail = f"{len(to_fix) - len(unfixed)} of {len(to_fix)} fixed, {len(broken)} of {len(to_keep)} broken."
    if first := next(iter((*unfixed, *broken)), None):
        detail += f" {first.id}: {first.status}. {clip(_last_error(first.message))}".rstrip()
    return Judgement(
        outcome=Outcome.TIMED_OUT if run.timed_out else Outcome.UNRESOLVED,
        detail=f"{fault} {detail}".lstrip(),
        fixed=0.0 if fault else 1 - len(unfixed) / len(to_fix),
        kept=0.0 if fault else 1 - len(broken) / max(1, len(to_keep)),
        results=results,
        output=run.output,
    )


def _last_error(message: str) -> str:
    lines = [line for line in message.split("\n") if line.strip()]
    marked = [line[1:].strip() for line in lines if line.startswith("E ")]
    return next(iter(marked or lines[-1:]), "")
