"""Multi-SWE-bench. `title` and `body` are the pull request's and describe the fix, so the issues are the statement."""

from mendgym.sources import columns
from mendgym.sources.layouts.parts import Row, has, unless_runnable, without

_COME_TO_PASS = ("f2p_tests", "s2p_tests", "n2p_tests")
_RAW_RESULTS = ("fixed_tests", "run_result", "test_patch_result", "fix_patch_result")


def fits(row: Row) -> bool:
    return has(row, "org", "number", "fix_patch")


def id_of(row: Row) -> str:
    return columns.identifier(row) or f"{row['org']}__{row.get('repo')}-{str(row['number']).removesuffix('.0')}"


def in_our_columns(row: Row) -> Row:
    issues, base = columns.decoded(row, "resolved_issues"), columns.decoded(row, "base")
    if isinstance(issues, dict):  # a table's way to hold a list of records
        issues = [dict(zip(issues, values, strict=True)) for values in zip(*issues.values(), strict=True)]
    if not (isinstance(issues, list) and issues and all(isinstance(issue, dict) for issue in issues)):
        raise ValueError("'resolved_issues' lists no issue, and 'title' and 'body' would give the fix away")
    if not (isinstance(base, dict) and base.get("sha")):
        raise ValueError("'base' must be an object with the commit's 'sha'")
    to_fix = [test for group in _COME_TO_PASS for test in _tests(row, group)]
    return without(row, "fix_patch", "p2p_tests", *_COME_TO_PASS, *_RAW_RESULTS) | {
        "instance_id": id_of(row),
        "repo": f"{row['org']}/{row.get('repo')}",
        "base_commit": base["sha"],
        "problem_statement": "\n\n".join(f"{i.get('title') or ''}\n\n{i.get('body') or ''}".strip() for i in issues),
        "patch": row["fix_patch"],
        "FAIL_TO_PASS": to_fix,
        "PASS_TO_PASS": _tests(row, "p2p_tests"),
        **unless_runnable(row, to_fix),
    }


def _tests(row: Row, group: str) -> list[str]:
    found = columns.decoded(row, group) or {}
    if not isinstance(found, dict):
        raise ValueError(f"'{group}' must map each test to its statuses")
    return [test for test, statuses in found.items() if statuses]  # a table gives each row the keys of all
