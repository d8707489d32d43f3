"""What the drift generator and the repair agent are asked. Every token costs time in each rollout."""

import ast
import re
from collections.abc import Mapping

from mendgym.drift.origin import Origin
from mendgym.drift.primitives import primitives
from mendgym.drift.proposal import Proposal
from mendgym.kinds.script.staging import SCRIPT
from mendgym.kinds.script.traces import FRAME, message_of, without_middle_frames
from mendgym.patch.linediff import changed_blocks
from mendgym.patch.text import Text, as_unicode
from mendgym.similarity.syntax import parse_python
from mendgym.task import Task
from mendgym.toolchains.evidence import Evidence

_GENERATOR = """\
This training script works with {versions}.

```python
{script}```

{job} {count} {category} change{s} that can be repaired from the error trace.{meaning}
Reply with only {{"primitive_type": ..., "params": {{...}}}}{each}. Every parameter is a string.
{primitives}
"""
_JOBS = {"script": "Break it as a library release might, with", "library": "Design the libraries' next release, with"}
_LIBRARY_MEANING = """
The script stays as it is. "Old" is what it uses, and "new" is what the library will offer instead. A field that the \
script does not set gets a new default. A method whose replacement is empty is gone for good."""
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


def generator_prompt(
    script: str, category: str, versions: Mapping[str, str], *, side: str = "script", changes: int = 1
) -> str:
    """Only the primitives of `category` are listed."""
    offered = [primitive for primitive in primitives().values() if primitive.category == category]
    if not offered:
        raise ValueError(f"no primitive has the category {category!r}")
    listed = "\n".join(f"- {p.name}({', '.join(p.parameters)}): {p.effect}" for p in offered)
    shown = Text(Text.of(script).lines).joined
    several = {"count": f"up to {changes}", "s": "s", "each": " for each"}
    prompt = _GENERATOR.format(
        **(several if changes > 1 else {"count": "one", "s": "", "each": ""}),
        job=_JOBS[side],
        meaning=_LIBRARY_MEANING if side == "library" else "",
        versions=_versions(versions, script),
        script=shown,
        category=category,
        primitives=listed,
    )
    return as_unicode(prompt)


def compact_generator_prompt(script: str, site: Proposal) -> str:
    """For small models: one primitive, and the lines that it could act on. Only the place is taken from `site`."""
    primitive, lines = primitives()[site.primitive_type], Text.of(script).lines
    blocks = changed_blocks(lines, Text.of(primitive.edit(script, **site.params)).lines)
    shown = {
        min(block.old_start, len(lines) - 1) if block.old_end > block.old_start else block.old_start - 1
        for block in blocks[-1:]
    }
    subject = re.compile(rf"\b{re.escape(site.params[next(iter(primitive.parameters))])}\b")
    shown.update([at for at in range(max(shown, default=len(lines) - 1) + 1) if subject.search(lines[at])][-1:])
    listing = "".join(lines[at].strip() + "\n" for at in sorted(shown))
    return as_unicode(f"Break this with {primitive.name}({', '.join(primitive.parameters)}):\n{listing}JSON:\n")


def repair_prompt(task: Task, *, hint: bool = False, compact: bool = False, evidence: bool = True) -> str:
    """`hint` names the category. `compact` gives small models just the lines around the failure and the trace's end.

    `evidence` adds what the failing process showed of the names that really exist.
    """
    script, origin = task.files[SCRIPT], Origin.of(task)
    lines, category = Text.of(script).lines, origin.category if hint else ""
    found = origin.evidence if evidence else None
    if compact:
        return compact_repair_prompt(script, task.statement, found, category, several=origin.needs_several_turns)
    notes = [f"The cause is {category}."] if category else []
    if task.runtime.release:
        notes.append(NEW_RELEASE)
    if origin.needs_several_turns:
        notes.append(SEVERAL_TURNS)
    prompt = _REPAIR.format(
        versions=_versions(origin.versions, script) or "newer libraries",
        hint="".join(f" {note}" for note in notes),
        evidence=f"\n\n{found.text}" if found and found.text else "",
        listing=_listing(lines, range(1, len(lines) + 1)),
        statement=without_middle_frames(task.statement, task.files),
    )
    return as_unicode(prompt)


def compact_repair_prompt(
    script: str, trace: str, evidence: Evidence | None, category: str = "", *, several: bool = False
) -> str:
    """`several` says that the trace shows only the first of the script's faults."""
    shown = _listing(Text.of(script).lines, lines_in_question(script, trace, evidence))
    told = "\n".join(filter(None, [error_of(trace)[:_COMPACT_ERROR_CHARS], evidence and evidence.brief]))
    lead = (_SEVERAL_TURNS_IN_SHORT if several else "") + (f"{category} " if category else "")
    return as_unicode(f"{shown}{told}\n{lead}Diff for train.py:\n")


def lines_in_question(script: str, trace: str, evidence: Evidence | None) -> list[int]:
    named = [number for number in evidence.lines if 0 < number <= len(Text.of(script).lines)] if evidence else []
    return named or _suspect_lines(script, trace, error_of(trace))


def _versions(versions: Mapping[str, str], script: str) -> str:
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
        return [number for number, line in enumerate(lines, 1) if line.strip()]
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


def _statement_at(script: str, line: int) -> range:
    tree = parse_python(script)
    statements = (node for node in (ast.walk(tree) if tree else ()) if isinstance(node, ast.stmt))
    simple = (node for node in statements if not hasattr(node, "body"))
    spans = (range(node.lineno, (node.end_lineno or node.lineno) + 1) for node in simple)
    return next((span for span in spans if line in span), range(line, line + 1))
