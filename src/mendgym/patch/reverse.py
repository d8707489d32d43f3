"""The diff that undoes a diff."""

import re

_HUNK = re.compile(r"@@ -(\d+(?:,(\d+))?) \+(\d+(?:,(\d+))?) @@(.*)", re.S)
_NAMES = re.compile(r'diff --git ("?)a/(.*) ("?)b/(.*)', re.S)
_OPPOSITES = {"new file mode": "deleted file mode", "old mode": "new mode", "rename from": "rename to"}
_OPPOSITES |= {after: before for before, after in _OPPOSITES.items()}


def reversed_diff(diff: str) -> str:
    """Raises `ValueError` at what cannot be undone from the diff alone."""
    lines, out = diff.removesuffix("\n").split("\n")[::-1], []
    while lines:
        line = lines.pop()
        if hunk := _HUNK.fullmatch(line):
            out.append(f"@@ -{hunk[3]} +{hunk[1]} @@{hunk[5]}")
            out += _reversed_body(lines, int(hunk[2] or 1), int(hunk[4] or 1))
        elif line.startswith("--- ") and lines and lines[-1].startswith("+++ "):
            out.append("--- " + re.sub(r'^("?)b/', r"\1a/", lines.pop().removeprefix("+++ ")))
            out.append("+++ " + re.sub(r'^("?)a/', r"\1b/", line.removeprefix("--- ")))
        elif names := _NAMES.fullmatch(line):
            out.append(f"diff --git {names[3]}a/{names[4]} {names[1]}b/{names[2]}")
        elif line.startswith(("GIT binary patch", "copy from ")):
            raise ValueError("its patch copies a file or changes a binary one, which cannot be reversed")
        elif lead := next((lead for lead in _OPPOSITES if line.startswith(lead)), ""):
            out.insert(len(out) - (lead in ("new mode", "rename to")), _OPPOSITES[lead] + line.removeprefix(lead))
        elif not line.startswith("index "):
            out.append(line)
    return "\n".join(out) + "\n"


def _reversed_body(lines: list[str], old: int, new: int) -> list[str]:
    """Takes the hunk's lines off the end of `lines`. In each run of changes, the removed lines come first."""
    out: list[str] = []
    added: list[str] = []
    while lines and (old > 0 or new > 0):
        line = lines.pop()
        if lines and lines[-1].startswith("\\"):
            line += f"\n{lines.pop()}"
        old, new = old - (line[:1] != "+"), new - (line[:1] != "-")
        if line.startswith("-"):
            added.append(f"+{line[1:]}")
        elif line.startswith("+"):
            out.append(f"-{line[1:]}")
        else:
            out += [*added, line]
            added = []
    return out + added
