"""prime-rl's git-diff rows, whose prompt holds the issue and the files."""

import re
from typing import Any

from mendgym.sources import columns
from mendgym.sources.layouts.parts import Row, has, without

_FILE_HEADER = re.compile(r"^Path: `(.+)`\r?\nContent:\r?\n```.*\n", re.M)
_NUMBERED = re.compile(r" *(\d+)(?: (.*))?")


def in_our_columns(row: Row) -> Row:
    gold = columns.text(row, "patch", "golden_diff")
    if not gold and isinstance(info := columns.decoded(row, "verification_info"), dict):
        gold = columns.text(info, "golden_diff")
    found: dict[str, Any] = {"patch": gold}
    used = {"golden_diff"}
    if gold and has(row, "prompt"):
        statement, files = columns.text(row, "problem_statement"), columns.files(row)
        if not (statement and files):
            issue, shown = _parse_prompt(columns.message_text(row, "prompt", "user"))
            found |= {"problem_statement": statement or issue, "files": files or shown}
            used |= {"prompt", "verification_info"}
    return without(row, *used) | found


def _parse_prompt(prompt: str) -> tuple[str, dict[str, str]]:
    """The issue and the files. Raises `ValueError` with the cause if the layout is off."""
    if prompt.count("\r\n") == prompt.count("\n"):
        prompt = prompt.replace("\r\n", "\n")
    # File lines are numbered, so a marker at the start of a line can be quoted only by the issue, which comes first.
    head, begins, rest = prompt.rpartition("\n--- BEGIN FILES ---")
    body, ends, _ = rest.partition("\n--- END FILES ---")
    if begins and not ends:
        raise ValueError("the prompt has '--- BEGIN FILES ---' without '--- END FILES ---'")
    issue = (head or prompt).partition("--- BEGIN ISSUE ---")[2].rpartition("--- END ISSUE ---")[0]
    pieces = _FILE_HEADER.split(body) if begins else []
    return issue.strip() or (head or prompt), {
        path: _unnumbered(path, text) for path, text in zip(pieces[1::2], pieces[2::2], strict=True)
    }


def _unnumbered(path: str, text: str) -> str:
    body, fence, _ = ("\n" + text).rpartition("\n```")
    if not fence:
        raise ValueError(f"the code fence of {path} in the prompt is not closed")
    lines = []
    for expected, line in enumerate(body.rstrip("\n").split("\n")[1:], 1):
        numbered = _NUMBERED.fullmatch(line)
        if not numbered or int(numbered[1]) != expected:
            raise ValueError(f"line {expected} of {path} in the prompt does not start with its number: {line[:60]!r}")
        lines.append(numbered[2] or "")
    return "\n".join(lines)
