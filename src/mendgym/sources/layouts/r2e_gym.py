"""R2E-Gym, whose rows hold each changed file before and after the fixing commit."""

import re

from mendgym.filekinds import Kind, kind_of
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.sources import columns
from mendgym.sources.layouts.parts import Row, has, without
from mendgym.trees.readers import Readers

_ISSUE = re.compile(r"\[ISSUE\](.*?)(?:\[/ISSUE\]|\Z)", re.S)
_ONLY_IN_ITS_IMAGE = "R2E-Gym keeps its tests in its images, and grades by a map of statuses in which some must fail"


def fits(row: Row) -> bool:
    return has(row, "parsed_commit_content")


def in_our_columns(row: Row) -> Row:
    commit = columns.decoded(row, "parsed_commit_content")
    try:
        changes = [_change(entry) for entry in commit["file_diffs"] if not entry.get("is_binary_file")]
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"'parsed_commit_content' lacks a file's path or its two versions ({error!r})") from error
    fix = [change for change in changes if change.blocks and kind_of(change.path) is not Kind.TEST]
    fix = _without_test_data(fix, changes)
    if not fix:
        raise ValueError("'parsed_commit_content' changes nothing but tests, so it shows no fix")
    statement, repo, fixing = (columns.text(row, name) for name in ("problem_statement", "repo_name", "commit_hash"))
    image = columns.text(row, "docker_image")
    # `prompt` asked a model for the statement, and shows it the fix.
    return without(row, "parsed_commit_content", "prompt") | {
        "instance_id": columns.identifier(row) or f"{repo}-{fixing[:12]}",
        "repo": repo,
        "base_commit": str(commit.get("old_commit_hash") or ""),
        "commit": fixing,
        "problem_statement": (issue[1] if (issue := _ISSUE.search(statement)) else statement).strip(),
        "patch": "".join(change.render() for change in fix),
        "test_patch": "".join(change.render() for change in changes if change.blocks and change not in fix),
        "files": {change.path: change.before.joined for change in fix if change.source},
        "test_runtime": {"image": image, "workdir": "/testbed"} if image else None,
        "similarity_only": _ONLY_IN_ITS_IMAGE,
    }


def _without_test_data(fix: list[FileChange], changes: list[FileChange]) -> list[FileChange]:
    tests = "\n".join(change.after.joined for change in changes if change not in fix)
    data = Readers({}, {change.path: change.after.joined for change in fix}, tests).tests_in_fix()
    return [change for change in fix if change.path not in data]


def _change(entry: Row) -> FileChange:
    path, old, new = entry["header"]["file"]["path"], entry["old_file_content"] or "", entry["new_file_content"] or ""
    return FileChange(path if old else None, path if new else None, Text.split(old), Text.split(new))
