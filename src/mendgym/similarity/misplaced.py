"""The gold's own lines, written where they cannot do their work.

They may stand behind an unrelated condition, on the wrong side of a line that they depend on, or before a
line that throws their value away. Each is found by reading the patched file beside the file that the gold makes.
"""

import builtins
import keyword
import re
from collections.abc import Container, Iterable, Iterator
from itertools import combinations, takewhile
from typing import NamedTuple

from mendgym.languages import syntax_of
from mendgym.patch.change import FileChange
from mendgym.patch.linediff import Block, changed_blocks
from mendgym.patch.text import depth_of
from mendgym.similarity.lexer import lex
from mendgym.similarity.scopes import is_used

_BRANCH = re.compile(r"\s*+(?:\} *+)?(?:else )?(?:if|elif|while|for|except|catch)\b(.*)")
_DEFINITION = re.compile(r"\s*+(?:async |pub |export )*+(?:def|class|function|func|fn) ")
_ASSIGNMENT = re.compile(r"\s*+(?:let |const |var )?([\w(*][^=#]{0,200}?)(?:: [^=]{1,200}?)? ([-+*/|&:]?)= (.*)")
_LOOP = re.compile(r"\s*+for ([\w, ()]{1,200}?) in ")
_DELETION = re.compile(
    r"""\s*+(?:(?:del|delete) ([^#;]++)|delattr\(([\w.]++), ["'](\w++)["']\)|([\w.]++)\.pop\(([^,()]++))"""
)
_GOES_ON = tuple("([{,\\")  # the value has more lines, which may read the target
_NOT_CODE = ("", "#", "/", "*")  # how blank lines and comments start
_WORD = re.compile(r"\w+")
_NAME = re.compile(r"\b[^\W\d]\w*")
_IN_EVERY_PROGRAM = frozenset({*keyword.kwlist, *dir(builtins), "__file__", "null", "nil", "true", "false"})
_NEARLY_ALL = 0.8
_NEARBY_LINES, _REACH_LINES = 30, 100
_MOST_LINES, _MOST_BLOCKS, _MOST_TARGETS = 300, 20, 20


class GoldFile(NamedTuple):
    lines: list[str]
    """The whole file, as the gold leaves it."""
    depths: dict[str, int]
    """Each line of code that the gold adds, without its margin, and how deep it stands."""

    @classmethod
    def of(cls, change: FileChange, rows: Container[tuple[str, ...]]) -> "GoldFile":
        """`rows` are the tokens of the gold's new lines of live code."""
        syntax = syntax_of(change.path)
        code = (line for line in change.added_lines if lex(syntax, line, "")[0] in rows and _is_telling(line))
        return cls(change.after.lines, {line.strip(): depth_of(line) for line in code})


def misplacement(change: FileChange, gold: GoldFile) -> str | None:
    """What keeps the gold's lines from working in this change to the same file, if anything does."""
    added = [at for block in change.blocks for at in range(block.new_start, block.new_end)][:_MOST_LINES]
    lines = change.after.lines
    shared = {at for at in added if lines[at].strip() in gold.depths}
    own = [at for at in added if at not in shared]
    if target := _deleted_unused(lines, own):
        return f"{target} is set, and deleted before it is used"
    if not shared or len(shared) < _NEARLY_ALL * len(gold.depths):
        return None  # a patch that fixes things in its own way may need other conditions and another order
    if guard := _unrelated_guard(lines, shared, set(own), gold):
        return f"a line of the fix runs only under `{guard}`"
    if target := _undone(lines, own, shared):
        return f"{target} is set as in the fix, and then deleted or overwritten"
    if target := _reordered(lines, gold.lines):
        return f"{target} is set on the wrong side of a line that uses it"
    return None


def _is_telling(line: str) -> bool:
    """Whether it is code, and more than a bracket or a lone keyword."""
    return line.lstrip()[:1] not in _NOT_CODE and len(_WORD.findall(line)) > 1


def _unrelated_guard(lines: list[str], shared: set[int], own: set[int], gold: GoldFile) -> str | None:
    """The first of the patch's `own` conditions that holds one of the `shared` lines, and is unrelated to the code."""
    headers = {header for at in shared for header in _headers(lines, at, gold.depths[lines[at].strip()])}
    return next((lines[at].strip() for at in sorted(headers & own) if _is_unrelated(lines, at, gold)), None)


def _headers(lines: list[str], at: int, least_depth: int) -> Iterator[int]:
    """The lines that open the blocks around a line, inner ones first, as far out as `least_depth`.

    An `else` is followed by its `if`.
    """
    depth = depth_of(lines[at])
    for above in _code_above(lines, at):
        if depth <= least_depth:
            return
        text = lines[above].lstrip()
        if depth_of(lines[above]) < depth and text[0] not in ")]":
            depth = depth_of(lines[above]) + text.startswith(("else", "} else"))
            yield above


def _is_unrelated(lines: list[str], at: int, gold: GoldFile) -> bool:
    """Whether this line is a condition that reads nothing which the code nearby uses, or has a word new to the file.

    `if os.environ.get("FIX")` and `if hasattr(self, "never")` are. `if self.items` may well be part of a right fix.
    """
    branch = _BRANCH.match(lines[at].partition(" #")[0])
    if not branch or not _WORD.search(condition := branch[1]):
        return False
    nearby = "\n".join(gold.lines[max(0, at - _NEARBY_LINES) : at + _NEARBY_LINES])
    names = set(_NAME.findall(condition)) - _IN_EVERY_PROGRAM
    if not any(is_used(name, nearby) for name in names if is_used(name, condition)):
        return True
    known = "\n".join([*gold.lines, *(line for line in lines[max(0, at - _NEARBY_LINES) : at] if _targets_set(line))])
    return any(name not in known for name in names)


def _deleted_unused(lines: list[str], own: list[int]) -> str | None:
    """What an `own` line deletes, if nothing has used it, or the object that holds it, since it was set."""
    for at in own:
        for target in _targets_deleted(lines[at]):
            holder = _WORD.match(target)
            if holder and _last_setter(lines, at, target, unless_used=holder[0]) is not None:
                return target
    return None


def _undone(lines: list[str], own: list[int], shared: set[int]) -> str | None:
    """What a `shared` line sets, if the next line to name it is an `own` one that deletes or overwrites it."""
    for at in own:
        for target in _targets_deleted(lines[at]) or _targets_overwritten(lines[at]):
            if _last_setter(lines, at, target, unless_used=target) in shared:
                return target
    return None


def _last_setter(lines: list[str], at: int, target: str, *, unless_used: str) -> int | None:
    """The line above, in the same block, that sets the target. None if a line between them uses the given name."""
    last = next((above for above in _block_above(lines, at) if is_used(unless_used, lines[above])), None)
    if last is None or depth_of(lines[last]) != depth_of(lines[at]):
        return None
    return last if target in _targets_set(lines[last]) else None


def _targets_deleted(line: str) -> list[str]:
    if not (deletion := _DELETION.match(line)):
        return []
    deleted, owner, attribute, table, key = deletion.groups()
    if deleted:
        return _split_targets(deleted)
    return [f"{owner}.{attribute}" if owner else f"{table}[{key}]"]


def _targets_overwritten(line: str) -> list[str]:
    assignment = _ASSIGNMENT.match(line)
    if not assignment or assignment[2] or assignment[3].rstrip().endswith(_GOES_ON):
        return []
    return [target for target in _split_targets(assignment[1]) if not is_used(target, assignment[3])]


def _targets_set(line: str) -> list[str]:
    found = _LOOP.match(line) or _ASSIGNMENT.match(line)
    return _split_targets(found[1]) if found else []


def _split_targets(text: str) -> list[str]:
    return [target for part in text.split(",")[:_MOST_TARGETS] if (target := part.strip("()* \r"))]


def _reordered(lines: list[str], golds_lines: list[str]) -> str | None:
    """A variable that lines set or use, if they have moved past other lines of the function that use or set it."""
    blocks = changed_blocks(golds_lines, lines)
    for first, second in combinations(blocks[:_MOST_BLOCKS], 2):
        if second.new_end - first.new_start > _REACH_LINES or not (moved := _moved(lines, golds_lines, first, second)):
            continue
        spans = (*lines[first.new_start : second.new_end], *golds_lines[first.old_start : second.old_end])
        code = [line for line in spans if line.lstrip()[:1] not in _NOT_CODE]
        is_one_block = min(map(depth_of, code), default=None) == min(map(depth_of, moved))
        passed = [line for line in lines[first.new_end : second.new_start] if line.lstrip()[:1] not in _NOT_CODE]
        if not is_one_block or any(map(_DEFINITION.match, code)):
            continue
        if target := _dependency(moved, passed) or _dependency(passed, moved):
            return target
    return None


def _moved(lines: list[str], golds_lines: list[str], first: Block, second: Block) -> list[str]:
    """The lines that the gold has at one of two places, and the patch at the other."""
    down = set(golds_lines[first.old_start : first.old_end]).intersection(lines[second.new_start : second.new_end])
    up = set(golds_lines[second.old_start : second.old_end]).intersection(lines[first.new_start : first.new_end])
    return sorted(line for line in down ^ up if _is_telling(line) or _targets_set(line))


def _dependency(setters: Iterable[str], users: Iterable[str]) -> str | None:
    text = "\n".join(users)
    return next((target for line in setters for target in _targets_set(line) if is_used(target, text)), None)


def _block_above(lines: list[str], at: int) -> Iterator[int]:
    depth = depth_of(lines[at])
    return takewhile(lambda above: depth_of(lines[above]) >= depth, _code_above(lines, at))


def _code_above(lines: list[str], at: int) -> Iterator[int]:
    for above in range(at - 1, max(-1, at - _REACH_LINES), -1):
        if lines[above].lstrip()[:1] not in _NOT_CODE:
            yield above
