"""What a model is asked about a broken script. Every token costs time in each rollout."""

import ast
import json
import re
from collections.abc import Mapping
from typing import NamedTuple, Self

from mendgym.kinds.script.staging import SCRIPT
from mendgym.kinds.script.traces import FRAME, message_of, without_middle_frames
from mendgym.patch.text import Text, as_unicode
from mendgym.similarity.syntax import parse_python
from mendgym.task import Task
from mendgym.toolchains.evidence import Evidence

NEW_RELEASE = "The libraries are newer than any that you know, so go by what they show, not by what you remember."
SEVERAL_TURNS = (
    "Several things broke, and a run shows only the first that is left, so the repair may take several turns. "
    "A diff that rightly mends some of them is progress."
)
_SEVERAL_TURNS_IN_SHORT = "More faults follow. "
_REPAIR = """\
train.py broke after an upgrade to {versions}.{hint}

{listing}
{statement}{evidence}

Reply with only a unified diff against train.py: the smallest change that keeps the training as it was meant.
No bare except, monkey-patch or sys.exit. If it cannot be fixed, reply with an empty diff.
"""
_WORD = re.compile(r"[A-Za-z_][\w-]+")
_CLUE_LINES, _COMPACT_LINES, _COMPACT_ERROR_CHARS = 3, 14, 200


class Failure(NamedTuple):
    """What a script task's further columns say of its failure. Those that it lacks are empty."""

    category: str
    versions: Mapping[str, str]
    evidence: Evidence
    changes: int
    """How many changes the generator made to break it."""
    needs_several_turns: bool
    """Whether a run shows only the first of its faults, and no release notes tell of the others."""
    release_notes: str

    @classmethod
    def of(cls, task: Task) -> Self:
        get = task.extra.get
        changes = str(get("proposal") or "").strip().count("\n") + 1  # a line for each
        notes = found if isinstance(found := get("release_notes"), str) else ""
        return cls(
            category=str(get("category") or ""),
            versions=json.loads(get("versions") or "{}"),
            evidence=Evidence.read(get("evidence")),
            changes=changes,
            needs_several_turns=bool(get("needs_several_turns")) or (changes > 1 and not notes),
            release_notes=notes,
        )


def repair_prompt(task: Task, *, hint: bool = False, compact: bool = False, evidence: bool = True) -> str:
    """`hint` names the category. `compact` gives small models just the lines around the failure and the trace's end.

    `evidence` adds what the failing process showed of the names that really exist.
    """
    script, failure = task.files[SCRIPT], Failure.of(task)
    lines, category = Text.of(script).lines, failure.category if hint else ""
    found = failure.evidence if evidence else None
    if compact:
        several, told = failure.needs_several_turns, failure.release_notes
        return compact_repair_prompt(script, task.statement, found, category, several=several, release_notes=told)
    notes = [f"The cause is {category}."] if category else []
    if task.runtime.release:
        notes.append(NEW_RELEASE)
    if failure.needs_several_turns:
        notes.append(SEVERAL_TURNS)
    prompt = _REPAIR.format(
        versions=named_versions(failure.versions, script) or "newer libraries",
        hint="".join(f" {note}" for note in notes),
        evidence="".join(f"\n\n{text}" for text in (found and found.text, failure.release_notes) if text),
        listing=_listing(lines, range(1, len(lines) + 1)),
        statement=without_middle_frames(task.statement, task.files),
    )
    return as_unicode(prompt)


def compact_repair_prompt(
    script: str,
    trace: str,
    evidence: Evidence | None,
    category: str = "",
    *,
    several: bool = False,
    release_notes: str = "",
) -> str:
    """`several` says that the trace shows only the first of the script's faults. Release notes may bear on any line."""
    numbers = _lines_with_text(script) if release_notes else lines_in_question(script, trace, evidence)
    shown = _listing(Text.of(script).lines, numbers)
    told = "\n".join(filter(None, [error_of(trace)[:_COMPACT_ERROR_CHARS], evidence and evidence.brief, release_notes]))
    lead = (_SEVERAL_TURNS_IN_SHORT if several else "") + (f"{category} " if category else "")
    return as_unicode(f"{shown}{told}\n{lead}Diff for train.py:\n")


def lines_in_question(script: str, trace: str, evidence: Evidence | None) -> list[int]:
    named = [number for number in evidence.lines if 0 < number <= len(Text.of(script).lines)] if evidence else []
    return named or _suspect_lines(script, trace, error_of(trace))


def named_versions(versions: Mapping[str, str], script: str) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items() if name in script)


def _listing(lines: list[str], numbers: range | list[int]) -> str:
    return "".join(f"{number} | {lines[number - 1]}".rstrip() + "\n" for number in numbers)


def error_of(trace: str) -> str:
    error = " ".join(message_of(trace).split())
    return re.sub(r"^[\w.]+: Validation error for field '\w+': ", "", error)  # the inner error says it all again


def _suspect_lines(script: str, trace: str, error: str) -> list[int]:
    """The lines that hold what the error quotes, else the failing statement. The gold patch plays no part."""
    lines = Text.of(script).lines
    frames = [int(frame[2]) for frame in FRAME.finditer(trace) if frame[1] == SCRIPT and int(frame[2]) <= len(lines)]
    if not frames:  # a silent change points nowhere
        return _lines_with_text(script)
    failing = _statement_at(script, frames[-1])
    message = re.sub(r"\[.*?\]|\(\S+\.py\)", "", error.partition(": ")[2])  # lists name what would have been right
    message = re.sub(r".*\bhas no attribute", "", message)  # what lacks it is seldom what is wrong
    clues = []
    for word in dict.fromkeys(_WORD.findall(message)):
        holding = [n for n, line in enumerate(lines[1:], 2) if re.search(rf"(?<![\w-]){word}(?![\w-])", line)]
        is_code = "_" in word or not word.islower() or re.search(rf"['\"`]{word}['\"`]|^{word} is not", message)
        if holding and (is_code or any(f'"{word}"' in lines[n - 1] for n in holding)):
            inside = [number for number in holding if number in failing]
            clues.append(holding if len(holding) <= _CLUE_LINES and "import" in message else inside or holding[:1])
    if shown := {number for holding in sorted(filter(None, clues), key=len)[:2] for number in holding[:_CLUE_LINES]}:
        # A small model edits the first line that it sees, and the one that opens a long call is seldom at fault.
        return sorted(shown if shown.intersection(failing) and "import" not in message else {*shown, frames[-1]})
    return sorted(sorted(failing, key=lambda number: abs(number - frames[-1]))[:_COMPACT_LINES])


def _lines_with_text(script: str) -> list[int]:
    return [number for number, line in enumerate(Text.of(script).lines, 1) if line.strip()]


def _statement_at(script: str, line: int) -> range:
    tree = parse_python(script)
    statements = (node for node in (ast.walk(tree) if tree else ()) if isinstance(node, ast.stmt))
    simple = (node for node in statements if not hasattr(node, "body"))
    spans = (range(node.lineno, (node.end_lineno or node.lineno) + 1) for node in simple)
    return next((span for span in spans if line in span), range(line, line + 1))
